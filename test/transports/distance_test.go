package transports

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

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

// More small files than may share slots, and large ones that want more stripes than a node may have.
func TestADistantPoolsConnectionsFitInLittleMemory(t *testing.T) {
	testutil.Slow(t)
	t.Parallel()
	const small, large, memory = 80, 6, 768 << 20
	s := site.StartShipped(t, site.Options{Plain: true, RoundTrip: 40 * time.Millisecond, Config: "[schedule]\nslots = 16"})
	testutil.Must(t, unix.Prlimit(s.DM.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: memory, Max: memory}, nil))
	data := func(i int) []byte {
		if i < large {
			return testutil.Data(fmt.Sprint(i), 32<<20)
		}
		return testutil.Data(fmt.Sprint(i), 4<<10)
	}
	var list strings.Builder
	for i := range large + small {
		fmt.Fprintf(&list, "%s\t%d\n", s.Pool.File(fmt.Sprint(i)).Write(data(i)), i)
	}
	s.As("lofar").Input(list.String()).Run("store", "--batch").Want(0)
	for i := range large + small {
		s.Archive(fmt.Sprint("lofar/", i)).Want(data(i))
	}
}
