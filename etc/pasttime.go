package etc

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// pastTimeForm splits a time, in lower case, into its day, its time of day and its zone. Each may be absent.
var pastTimeForm = regexp.MustCompile(`^(\d{4}-\d\d-\d\d|[a-z]+)?(?:(?:^|t| | at )(\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?))? ?(z|utc|[+-]\d\d:?\d\d)?$`)

// ParsePastTime reads a point in time that is not after now:
//
//   - a time ago, as ParseDuration reads it: "12h", "2 days ago";
//   - the start of a day, month or year: "today", "yesterday", "friday", "2026-03-28", "2026-03", "2026";
//   - a time of day, which is the last such time: "18:00", "06:30:00", "6pm";
//   - a day and a time of day: "yesterday 18:00", "2026-03-28T14:00:00Z".
//
// A time without a zone is in now's.
func ParsePastTime(text string, now time.Time) (time.Time, error) {
	t, ok := parsePastTime(strings.Join(strings.Fields(text), " "), now)
	switch {
	case !ok:
		return t, fmt.Errorf(`%.40q is not a time; write 12h, 18:00, "yesterday 18:00", friday, 2026-03-28 or 2026-03-28T14:00:00Z`, text)
	case t.Unix() <= 0 || t.After(now):
		return t, fmt.Errorf("%.40q is not between 1970 and now", text)
	}
	return t, nil
}

func parsePastTime(text string, now time.Time) (time.Time, bool) {
	// "1:30:00" is a length of time, and "01:30:00" a time of day.
	_, notClock := time.Parse(time.TimeOnly, text)
	if notClock != nil || len(text) < len(time.TimeOnly) {
		if ago, err := ParseDuration(strings.TrimSuffix(text, " ago")); err == nil {
			return now.Add(-ago), true
		}
	}
	for _, layout := range []string{"2006", "2006-01"} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, true
		}
	}
	parts := pastTimeForm.FindStringSubmatch(strings.ToLower(text))
	if parts == nil || parts[1]+parts[2] == "" {
		return time.Time{}, false
	}
	zone, zoneOK := parseZone(parts[3], now.Location())
	clock, clockOK := parseClock(parts[2])
	day, period, dayOK := parseDay(parts[1], now.In(zone))
	at := func(daysBack int) time.Time {
		return time.Date(day.Year(), day.Month(), day.Day()-daysBack, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), zone)
	}
	if at(0).After(now) {
		return at(period), zoneOK && clockOK && dayOK
	}
	return at(0), zoneOK && clockOK && dayOK
}

// parseDay returns the latest day that word may mean, and after how many days that word recurs, if it does.
func parseDay(word string, now time.Time) (day time.Time, period int, ok bool) {
	switch word {
	case "":
		return now, 1, true
	case "today":
		return now, 0, true
	case "yesterday":
		return now.AddDate(0, 0, -1), 0, true
	}
	for back := range 7 {
		day := now.AddDate(0, 0, -back)
		if name := strings.ToLower(day.Weekday().String()); word == name || word == name[:3] {
			return day, 7, true
		}
	}
	day, err := time.Parse(time.DateOnly, word)
	return day, 0, err == nil
}

// parseClock reads a time of day. An empty word is midnight.
func parseClock(word string) (time.Time, bool) {
	for _, layout := range []string{"", "15:04", time.TimeOnly, "3pm", "3:04pm"} {
		if clock, err := time.Parse(layout, strings.ReplaceAll(word, " ", "")); err == nil {
			return clock, true
		}
	}
	return time.Time{}, false
}

// parseZone reads "z", "utc", "+02:00" or "+0200". An empty word stands for local.
func parseZone(word string, local *time.Location) (*time.Location, bool) {
	switch word {
	case "":
		return local, true
	case "z", "utc":
		return time.UTC, true
	}
	t, err := time.Parse("-0700", strings.Replace(word, ":", "", 1))
	_, offset := t.Zone()
	return time.FixedZone(word, offset), err == nil
}
