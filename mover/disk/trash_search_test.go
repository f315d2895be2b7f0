package disk

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gridms/test/testutil"
)

var trashEntries = flag.Int("trash-entries", 1000, "how many entries TestASearchOfTheTrashOpensOnlyWhatMayMatch puts in the trash")

// fillTrash writes n entries below big/, without the fsyncs of a removal.
func fillTrash(t testing.TB, root string, n int) {
	for i := range n {
		name := fmt.Sprintf("big/run%d/f%d", i/100, i)
		key := keyOf(name)
		dir := filepath.Join(root, filepath.Join(bucketOf(key)...), fmt.Sprintf("%s-%d-1-abcdefgh-%s", key, i, tagsOf(name)))
		text := fmt.Sprintf(`{"format":1,"path":%q,"user":"bob","removed":%q}`, name, time.Now().Format(time.RFC3339Nano))
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(dir+labelSuffix, []byte(text), 0o600), os.WriteFile(dir+"/"+dataName, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestASearchOfTheTrashOpensOnlyWhatMayMatch(t *testing.T) {
	s := newSite(t)
	fillTrash(t, s.root, *trashEntries)
	deep := strings.Repeat("d/", maxTags+2)
	for _, name := range []string{"big/mine/a", "big/mine/sub/b", "big/mine2/c", deep + "x/a", deep + "y/a"} {
		s.store(name, "data")
		s.remove(name)
	}
	for dir, want := range map[string]struct{ found, opened int }{
		"big/mine": {2, 2}, "big/mine/a": {1, 1}, "big/run3/f300": {1, 1}, "absent": {0, 0},
		deep + "x": {1, 2}, // the tags do not tell such deep paths apart
		".":        {*trashEntries + 5, *trashEntries + 5},
	} {
		s.inspected.Store(0)
		found := 0
		for _, err := range s.Trash(t.Context(), s.path(dir)) {
			testutil.Must(t, err)
			found++
		}
		// Two directories have the same tag by a chance of 1 in 4,096.
		if opened := int(s.inspected.Load()); found != want.found || opened > want.opened+*trashEntries/1001 {
			t.Errorf("a search of %s found %d entries and opened %d, want %+v", dir, found, opened, want)
		} else {
			t.Logf("%s: found %d, opened %d", dir, found, opened)
		}
	}
}
