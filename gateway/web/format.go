package web

import (
	"fmt"
	"html/template"
	"net/url"
	"path"
	"reflect"
	"time"

	"github.com/dustin/go-humanize"

	"gridms/etc"
	"gridms/gateway/archive"
)

// formats are the functions that the templates call. html/template escapes HTML. Strings from users or
// other systems must also go through "text", which escapes characters that would reorder or hide text.
var formats = template.FuncMap{
	"text":      etc.Printable,
	"bytes":     etc.FormatBytes,
	"rate":      perSecond,
	"since":     etc.FormatAge,
	"duration":  etc.FormatDuration,
	"moment":    moment,
	"count":     count,
	"plural":    plural,
	"percent":   percent,
	"split":     split,
	"condition": archive.ConditionOf,
	"details":   details,
}

func perSecond(n int64) string { return etc.FormatBytes(n) + "/s" }

func moment(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

// count writes an int or an int64 with commas.
func count(n any) string { return humanize.Comma(reflect.ValueOf(n).Int()) }

// plural returns "1 job" or "2,000 jobs".
func plural(n any, noun string) string {
	if count(n) == "1" {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}

// percent returns part/whole as an SVG length, from "0.0%" to "100.0%".
func percent(part, whole int64) string {
	return fmt.Sprintf("%.1f%%", 100*min(1, float64(max(part, 0))/float64(max(whole, 1))))
}

// split divides a path so that the page can set its name off from its directory.
func split(p string) (parts struct{ Dir, Name string }) {
	parts.Dir, parts.Name = path.Split(etc.Printable(p))
	return parts
}

// link returns the URL of a page with one parameter.
func link(page, key, value string) string { return page + "?" + key + "=" + url.QueryEscape(value) }

// details returns the URL of the page that says more about a problem, or "".
func details(p archive.Problem) string {
	switch p.Kind {
	case archive.FESUnreachable, archive.FESFailing, archive.FESFull, archive.FESRefused:
		if p.Subject == "" {
			return "pools"
		}
		return link("pool", "name", p.Subject)
	case archive.FESRemoved:
		return "pools"
	case archive.DamagedFile:
		return "damaged"
	case archive.BadVolume:
		return "tapes"
	case archive.NearQuota, archive.QuotaNotCounted:
		return "groups"
	default:
		return ""
	}
}
