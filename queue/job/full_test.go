package job

import "testing"

func TestOnlyARestoreFindsAFESNodeFull(t *testing.T) {
	for _, kind := range Kinds() {
		j := Job{Request: Request{Kind: kind}, State: Queued, Note: FESFull("no room").Error()}
		if got := j.FoundFESFull(); got != (kind == Restore) {
			t.Errorf("FoundFESFull is %v for a %s", got, kind)
		}
	}
}
