package etc

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestLinksAreResolvedInAPathThatDoesNotExistYet(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink("/", link); err != nil {
		t.Fatal(err)
	}
	if got := ResolveLinks(link + "/not/yet"); got != "/not/yet" {
		t.Errorf("got %s", got)
	}
}

func TestAHungFileSystemLeavesLinksUnresolved(t *testing.T) {
	hang := func(string) (string, error) {
		<-t.Context().Done()
		return "/elsewhere", nil
	}
	if got := resolveLinks("/archive", hang, time.Millisecond); got != "/archive" {
		t.Errorf("got %s", got)
	}
}
