package hsm

import "testing"

func TestOnlyKnownStatesAllowReadingOrReleasing(t *testing.T) {
	for state, want := range map[State][2]bool{
		DiskOnly: {true, false}, Migrating: {true, false}, NeverMigrated: {true, false}, Unmanaged: {true, false}, DiskAndTape: {true, true},
		TapeOnly: {false, true}, PartlyOffline: {false, true}, Recalling: {false, true}, RecallQueued: {false, true}, RecallStarted: {false, true},
		Invalid: {}, "XYZ": {}, "": {},
	} {
		if got := [2]bool{state.Online(), state.OnTape()}; got != want {
			t.Errorf("%q: online and on tape are %v, want %v", state, got, want)
		}
	}
}
