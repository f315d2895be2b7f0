package jobs

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gridms/test/site"
)

func TestAJobInTheOtherDirectionDoesNotWaitForItsLoginsCampaign(t *testing.T) {
	const campaign = 12
	for _, kinds := range [][2]string{{"restore", "store"}, {"store", "restore"}} {
		t.Run("a "+kinds[1], func(t *testing.T) {
			s, ops := site.StartPaused(t, site.Options{Plain: true, Config: "schedule.slots = 2"})
			archived, pooled := s.Archive("lofar/old").Write([]byte("old")), s.Pool.File("new").Write([]byte("new"))
			submit := func(kind string, n int) {
				var list strings.Builder
				for i := range n {
					if kind == "store" {
						fmt.Fprintln(&list, pooled, s.Archive(fmt.Sprint("lofar/", i)))
					} else {
						fmt.Fprintln(&list, archived, s.Pool.File(fmt.Sprint(i)))
					}
				}
				s.As("lofar").Input(list.String()).Run(kind, "--batch", "--no-wait").Want(0)
			}
			submit(kinds[0], campaign)
			submit(kinds[1], 1)
			ops.UnpauseWhenQueued(campaign + 1)
			started := ops.WaitInStartOrder("--user", "lofar")
			if place := slices.IndexFunc(started, func(j site.Job) bool { return j.Kind == kinds[1] }); place != 0 && place != 1 {
				t.Errorf("%d jobs of the campaign started before the %s", place, kinds[1])
			}
		})
	}
}
