package tool

import (
	"bytes"
	"crypto"
	"encoding/hex"
	goflag "flag"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	md5Algorithm = algorithm{crypto.MD5, []string{"MD5"}}

	// awkwardText is made of what means something in a checksum list.
	awkwardText = rapid.Map(
		rapid.SliceOfN(rapid.SampledFrom([]string{
			"a", "n", "r", " ", "\t", "*", "#", `\`, "\n", "\r", "(", ")", " = ", "MD5", "\xe9", "é", "\ufeff", strings.Repeat("aB", 16),
		}), 1, 8),
		func(parts []string) string { return strings.Join(parts, "") })
)

func TestMain(m *testing.M) {
	goflag.Set("rapid.seed", "1") // -rapid.seed gives another
	m.Run()
}

func TestAChecksumListIsReadAsItWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parser := listParser{algorithm: md5Algorithm}
		for range 30 {
			name, checksum := awkwardText.Draw(t, "name"), rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "checksum")
			style := flags{given: []flag{{name: rapid.SampledFrom([]string{"t", "b", "tag"}).Draw(t, "style")}}}
			line := rapid.SampledFrom([]string{"", " ", "\ufeff"}).Draw(t, "start") +
				strings.TrimSuffix(md5Algorithm.line(style, name, checksum), "\n") + rapid.SampledFrom([]string{"", "\r"}).Draw(t, "end")
			got, ok := parser.parse(trimListLine(line))
			if !ok || got.name != name || !bytes.Equal(got.checksum, checksum) || strings.Contains(line, "\n") {
				t.Fatalf("%q was read as %q and %x", line, got.name, got.checksum)
			}
		}
	})
}

func TestALineThatIsAcceptedHoldsAWholeChecksumAndItsName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parser := listParser{algorithm: md5Algorithm}
		for range 30 {
			digits := rapid.StringMatching(`[0-9a-fA-F]{31}[0-9a-g]{0,2}`).Draw(t, "digits")
			text := awkwardText.Draw(t, "text")
			line := rapid.SampledFrom([]string{digits + text, digits + " " + text, text + digits, "MD5 (" + text + ") = " + digits}).Draw(t, "line")
			got, ok := parser.parse(line)
			if !ok {
				continue
			}
			spelt := strings.Contains(line, got.name) || strings.HasPrefix(strings.TrimLeft(line, " \t"), `\`)
			if len(got.checksum) != 16 || !strings.Contains(strings.ToLower(line), hex.EncodeToString(got.checksum)) || got.name == "" || !spelt {
				t.Fatalf("%q was read as %q and %x", line, got.name, got.checksum)
			}
		}
	})
}
