package site

import (
	"fmt"
	"slices"
	"strings"

	"gridms/test/testutil"
)

// Health returns the verdict of "status --json", and then each problem as KIND or KIND:SUBJECT, with spaces between.
func (c Client) Health() string {
	c.site.t.Helper()
	type status struct {
		Health struct {
			Verdict  string
			Problems []struct{ Kind, Subject string }
		}
	}
	health := JSON[status](c.Run("status", "--json").Want(0))[0].Health
	words := []string{health.Verdict}
	for _, p := range health.Problems {
		words = append(words, strings.TrimSuffix(p.Kind+":"+p.Subject, ":"))
	}
	return strings.Join(words, " ")
}

// AwaitHealth waits until the admin's Health on each of dms is want, and the metrics there agree.
func AwaitHealth(want string, dms ...*DM) {
	t := dms[0].site.t
	t.Helper()
	verdict, problems, _ := strings.Cut(want, " ")
	var kinds []string
	for problem := range strings.FieldsSeq(problems) {
		kind, _, _ := strings.Cut(problem, ":")
		kinds = append(kinds, kind)
	}
	slices.Sort(kinds)
	kinds = slices.Compact(kinds)
	for _, dm := range dms {
		var last string
		testutil.Until(t, fmt.Sprintf("the health on %s is %q", dm.Name, want), func() bool {
			if got := dm.site.As("ops").On(dm).Health(); got != last {
				t.Logf("the health on %s is %q", dm.Name, got)
				last = got
			}
			metrics := dm.Metrics()
			return last == want && metrics[`gridms_dm_health{verdict="`+verdict+`"}`] == 1 && slices.Equal(raisedKinds(metrics), kinds)
		})
	}
}

// raisedKinds returns the kinds of problem whose metric is 1, sorted.
func raisedKinds(metrics map[string]float64) (kinds []string) {
	for name, value := range metrics {
		if labels, found := strings.CutPrefix(name, `gridms_cluster_problem{kind="`); found && value == 1 {
			kind, _, _ := strings.Cut(labels, `"`)
			kinds = append(kinds, kind)
		}
	}
	slices.Sort(kinds)
	return kinds
}
