package gridftp

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestCommandsKeepTheirArgumentsAsSent(t *testing.T) {
	r := NewReader(strings.NewReader("stor  two words \r\nPASV\n\xff\xf4\xff\xf2ABOR\r\n\r\nſtor a\r\n"))
	for _, want := range []Command{{"STOR", " two words "}, {"PASV", ""}, {"ABOR", ""}, {}, {"ſTOR", "a"}} {
		if got, err := r.Command(); got != want || err != nil {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	if _, err := r.Command(); !errors.Is(err, io.EOF) {
		t.Fatalf("the end gave %v", err)
	}
}

func TestALineThatWasCutOffIsNoCommand(t *testing.T) {
	if got, err := NewReader(strings.NewReader("DELE /archive/run_1")).Command(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestLinesHaveALimit(t *testing.T) {
	line := strings.Repeat("A", MaxLine-2) + "\r\n"
	if _, err := NewReader(strings.NewReader(line)).Command(); err != nil {
		t.Fatal(err)
	}
	if _, err := NewReader(strings.NewReader("A" + line)).Command(); !errors.Is(err, ErrLongLine) {
		t.Fatalf("a byte more gave %v", err)
	}
}

func TestNoTextPassesForAnotherReply(t *testing.T) {
	text := rapid.OneOf(rapid.StringN(0, 40, -1), rapid.SampledFrom([]string{"x\r\n226 Done", "226 Done", "\n", "550 End."}))
	rapid.Check(t, func(t *rapid.T) {
		sent := Reply{rapid.SampledFrom([]int{112, 226, 550}).Draw(t, "code"), text.Draw(t, "text"), rapid.SliceOfN(text, 0, 4).Draw(t, "body")}
		r := NewReader(bytes.NewReader(sent.Bytes()))
		got, err := r.Reply()
		if err != nil || got.Code != sent.Code || len(got.Body) != len(sent.Body) {
			t.Fatalf("%q was read as %#v, %v", sent.Bytes(), got, err)
		}
		if more, err := r.Reply(); !errors.Is(err, io.EOF) {
			t.Fatalf("%q also holds %#v, %v", sent.Bytes(), more, err)
		}
	})
}

func TestRepliesOfOtherServersAreRead(t *testing.T) {
	got, err := NewReader(strings.NewReader("553-Cannot\r\n553-Errno: 17\r\n indented\r\n226 other\r\n553 End.\r\n")).Reply()
	if want := (Reply{553, "Cannot", []string{"Errno: 17", "indented", "226 other"}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, %v", got, err)
	}
	for _, bad := range []string{"\n", "22\n", "Welcome\n", "+22 x\n", "226x\n", "211-cut\n", "211-\n" + strings.Repeat(" x\n", maxReplyLines) + "211 End\n"} {
		if got, err := NewReader(strings.NewReader(bad)).Reply(); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("%.20q gave %#v, %v", bad, got, err)
		}
	}
}

func TestAddresses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := netip.AddrPortFrom(netip.AddrFrom4([4]byte(rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "ip"))), rapid.Uint16().Draw(t, "port"))
		if got, err := ParseAddress(FormatAddress(want)); got != want || err != nil {
			t.Fatalf("%v came back as %v, %v", want, got, err)
		}
		if got, err := ParseExtendedAddress(FormatExtendedAddress(want)); got != want || err != nil {
			t.Fatalf("%v came back from the extended form as %v, %v", want, got, err)
		}
	})
	for text, want := range map[string]string{"|1|192.0.2.1|5000|": "192.0.2.1:5000", "!2!::1!5000!": "[::1]:5000", "|2|::ffff:192.0.2.1|1|": "192.0.2.1:1"} {
		if got, err := ParseExtendedAddress(text); got.String() != want || err != nil {
			t.Errorf("%s gave %v, %v", text, got, err)
		}
	}
	for _, bad := range []string{"", "1,2,3,4,5", "1,2,3,4,5,256", "1,2,3,4,5,6,7", "1,2,3,4,-5,6", "|1|::1|5|", "|2|::1|65536|", "|2|::1|5", "|1|pool01|5|"} {
		_, err1 := ParseAddress(bad)
		if _, err2 := ParseExtendedAddress(bad); err1 == nil || err2 == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func FuzzControl(f *testing.F) {
	for _, seed := range []string{"STOR /a b\r\n", "PORT 127,0,0,1,4,1\r\nEPRT |2|::1|5|\n", "\xff\xf4ABOR\r\n", "211-x\r\n y\r\n211 End\r\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		lines := strings.Count(input, "\n")
		for r := NewReader(strings.NewReader(input)); ; lines-- {
			c, err := r.Command()
			if err != nil {
				if lines != 0 && !errors.Is(err, ErrLongLine) {
					t.Fatalf("%v with %d lines left", err, lines)
				}
				break
			}
			if strings.Contains(c.Verb+c.Arg, "\n") || strings.Contains(c.Verb, " ") || !strings.Contains(input, c.Arg) {
				t.Fatalf("read %q", c)
			}
			for _, parse := range []func(string) (netip.AddrPort, error){ParseAddress, ParseExtendedAddress} {
				if a, err := parse(c.Arg); a.IsValid() != (err == nil) {
					t.Fatalf("%q gave %v, %v", c.Arg, a, err)
				}
			}
		}
		if reply, err := NewReader(strings.NewReader(input)).Reply(); err == nil && (reply.Code < 100 || reply.Code > 999) {
			t.Fatalf("read the code %d", reply.Code)
		}
	})
}
