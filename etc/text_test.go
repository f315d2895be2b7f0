package etc

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// encodings returns text as each kind of editor saves it.
func encodings(text string) map[string]string {
	marked := "\ufeff" + text
	little, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(marked)))
	big, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(marked)))
	return map[string]string{"UTF-8": text, "BOM": marked, "UTF-16LE": string(little), "UTF-16BE": string(big)}
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "site.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryEncodingReadsAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := strings.TrimLeft(rapid.String().Draw(t, "text"), "\ufeff")
		for name, saved := range encodings(want) {
			got, err := io.ReadAll(Text(iotest.OneByteReader(strings.NewReader(saved))))
			if string(got) != want || err != nil {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
	})
}

func TestInvalidUTF8IsLeftForTheReaderToRefuse(t *testing.T) {
	for saved, want := range map[string]string{"caf\xe9": "caf\xe9", "\xff": "\xff", "\ufeffcaf\xe9": "caf\xe9"} {
		if got, err := io.ReadAll(Text(strings.NewReader(saved))); string(got) != want || err != nil {
			t.Errorf("%q reads as %q, %v", saved, got, err)
		}
	}
}

func TestAnEndlessFileIsRefused(t *testing.T) {
	_, err := ReadText("/dev/zero")
	wantError(t, "/dev/zero", err, "larger than 16 MiB")
}

func TestPrintableTextCannotDriveATerminal(t *testing.T) {
	if got, want := Printable("é \"x\"\x1b[2J\n\xff\u202e"), `é "x"\x1b[2J\n\xff\u202e`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	rapid.Check(t, func(t *rapid.T) {
		got := Printable(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text"))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || Printable(got) != got {
			t.Errorf("got %q", got)
		}
	})
}

func TestNearestFindsWhatWasMeant(t *testing.T) {
	known := []string{"store", "restore", "stage", "status", "keep_free", "stall_timeout", "ssh"}
	for word, want := range map[string]string{
		"stroe": "store", "restor": "restore", "STATUS": "status", "keep-free": "keep_free",
		"timeout": "stall_timeout", "shh": "ssh", "banana": "", "": "", "ls": "",
	} {
		if got := Nearest(word, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
