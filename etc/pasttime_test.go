package etc

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// A Thursday morning, two hours east of Greenwich.
var thursday = time.Date(2026, 4, 2, 9, 15, 0, 0, time.FixedZone("", 2*3600))

func TestAPastTimeIsReadAsPeopleTypeIt(t *testing.T) {
	for want, texts := range map[string][]string{
		"04-01 21:15": {"12h", "12 hours", "12 hours ago", " 12h  ago"},
		"04-02 07:45": {"1:30:00", "7:45", "07:45:00", "7:45 AM", "today 7:45", "05:45Z", "thu 7:45"},
		"04-01 18:00": {"18:00", "6pm", "yesterday 18:00", "Yesterday at 6 pm", "wed 18:00", "2026-04-01 18:00", "2026-04-01T18:00:00"},
		"04-01 16:00": {"2026-04-01T14:00:00Z", "2026-04-01 14:00 UTC", "2026-04-01 09:00:00 -0500", "2026-04-01T16:00:00.000+02:00"},
		"04-02 00:00": {"today", "thursday", "12am", "2026-04-02"},
		"04-01 00:00": {"yesterday", "2026-04"},
		"03-27 00:00": {"friday", "Fri"},
		"03-26 18:00": {"thursday 18:00"},
		"01-01 00:00": {"2026"},
	} {
		for _, text := range texts {
			if got, err := ParsePastTime(text, thursday); err != nil || got.In(thursday.Location()).Format("01-02 15:04") != want {
				t.Errorf("%q gives %v (%v), want %s", text, got, err, want)
			}
		}
	}
	for want, texts := range map[string][]string{
		"is not a time":        {"", "12", "soon", "3M", "25:00", "13pm", "2026-02-30", "01/04/2026", "utc", "18:00 CET", "18:00 +9900", "today 18"},
		"between 1970 and now": {"today 18:00", "2027", "1800", "2026-04-03", "9999w"},
	} {
		for _, text := range texts {
			if got, err := ParsePastTime(text, thursday); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q gives %v (%v), want %q", text, got, err, want)
			}
		}
	}
}

func TestAPastTimeComesBackAsItWasPrinted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := time.Unix(rapid.Int64Range(1, thursday.Unix()).Draw(t, "time"), 0).In(thursday.Location())
		elsewhere := want.In(time.FixedZone("", 900*rapid.IntRange(-48, 56).Draw(t, "zone")))
		for _, text := range []string{want.Format(time.DateTime), elsewhere.Format(time.RFC3339)} {
			if got, err := ParsePastTime(text, thursday); err != nil || !got.Equal(want) {
				t.Fatalf("%q gives %v (%v)", text, got, err)
			}
		}
		text := rapid.StringMatching(`(today|fri|2026-04-0)?[0-9: tapmz+-]{0,10}`).Draw(t, "text")
		if got, err := ParsePastTime(text, thursday); err == nil && got.After(thursday) {
			t.Fatalf("%q gives %v, which is to come", text, got)
		}
	})
}
