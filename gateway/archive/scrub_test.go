package archive

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAPassThatLeftOutUnreadableNamesIsAProblem(t *testing.T) {
	var s ScrubStatus
	s.Every, s.Unreadable = time.Hour, 2
	if got := fmt.Sprint(Judge(Status{Scrub: s})); !strings.Contains(got, "left out 2 directories or files") {
		t.Errorf("the problems are %s", got)
	}
}
