package command

import (
	"cmp"
	"context"
	"strings"

	"gridms/gateway/archive"
)

type reload struct{}

type reloadJSON struct {
	Node     string   `json:"node"`
	Reloaded bool     `json:"reloaded"`
	Digest   string   `json:"config_digest,omitempty"`
	Restart  []string `json:"restart_needed_for,omitempty"`
	Warning  string   `json:"reload_warning,omitempty"`
	Error    string   `json:"reload_error,omitempty"`
}

func (*reload) run(ctx context.Context, s *session) error {
	outcomes, err := s.caller.Administration().Reload(ctx)
	firstWith := map[string]string{} // the first DM with each error or warning
	for _, r := range outcomes {
		if s.json {
			s.emit(reloadJSON{r.Node, r.Error == "", r.Digest, r.Pending, r.Warning, r.Error})
			continue
		}
		if r.Error == "" {
			s.printf("%s", describeReload(r))
		}
		switch text := cmp.Or(r.Error, r.Warning); {
		case text == "":
		case firstWith[text] != "":
			s.warnf("%s: the same as %s", r.Node, firstWith[text])
		default:
			firstWith[text] = r.Node
			for line := range strings.SplitSeq(text, "\n") {
				s.warnf("%s: %s", r.Node, line)
			}
		}
	}
	return err
}

func describeReload(r archive.Reloaded) string {
	text := r.Node + " has reloaded, and runs the config " + r.Digest
	if len(r.Pending) > 0 {
		text += "; restart it to apply " + strings.Join(r.Pending, ", ")
	}
	return text
}
