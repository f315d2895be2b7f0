package transports

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

func TestSmallFilesOfADistantPoolShareASlot(t *testing.T) {
	testutil.Slow(t)
	t.Parallel()
	const files, perSlot = 10, 8
	s := site.Start(t, site.Options{Plain: true, RoundTrip: 40 * time.Millisecond, Config: "[schedule]\nslots = 1"})
	var list strings.Builder
	for i := range files {
		name := fmt.Sprint(i)
		fmt.Fprintf(&list, "%s\t%s\n", s.Pool.File(name).Write(testutil.Data(name, 4<<10)), s.Archive("lofar/"+name))
	}
	lofar := s.As("lofar")
	s.DM.Arm("store.start", site.Pause)
	batch := lofar.Input(list.String()).Start("store", "--batch")
	lofar.AwaitJobs(perSlot, "running")
	testutil.Until(t, "status counts one slot for them", func() bool { return strings.Contains(lofar.Run("status").Stdout, "1 of 1 in use") })
	if running := lofar.Status().Jobs["running"]; running != perSlot {
		t.Errorf("%d jobs run in one slot, want %d", running, perSlot)
	}

	s.DM.Release("store.start")
	batch.Wait().Want(0)
	for i := range files {
		name := fmt.Sprint(i)
		s.Archive("lofar/" + name).Want(testutil.Data(name, 4<<10))
	}
	s.Settle()
}
