package formats

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gridms/test/site"
)

// The last release, and the fixture that it made.
const (
	releaseCommit  = "b422ba8"
	releaseFixture = "v2"
)

// A release is the programs of releaseCommit, set up for one site.
type release struct {
	site *site.Site
	bin  string
}

func haveReleaseSource() bool {
	return exec.Command("git", "cat-file", "-e", releaseCommit+"^{commit}").Run() == nil
}

// buildRelease returns the directory of the release's programs.
func buildRelease(t *testing.T) (bin string) {
	t.Helper()
	source, bin := t.TempDir(), t.TempDir()
	archive := filepath.Join(source, "source.tar")
	for _, command := range [][]string{
		{"git", "-C", "../..", "archive", "--output", archive, releaseCommit},
		{"tar", "--extract", "--file", archive, "--directory", source},
		{"go", "build", "-C", source, "-buildvcs=false", "-ldflags=-s", "-o", bin, "./cmd/gridmsd", "./cmd/gridms", "./cmd/gridms-dcache"},
	} {
		if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, out)
		}
	}
	return bin
}

// launch starts the release's daemon, with the site's configuration less the key
// that it does not know.
func (r release) launch(t *testing.T, dm *site.DM) {
	t.Helper()
	today, err := os.ReadFile(r.site.ConfigFile())
	must(t, err)
	config := r.site.Path(dm.Name + "-release.toml")
	must(t, os.WriteFile(config, regexp.MustCompile(`(?m)^ *fes_paths = .*$`).ReplaceAll(today, nil), 0o600))
	dm.LaunchProgram(filepath.Join(r.bin, "gridmsd"), config)
}

// gridms returns a command of the release's client, as the user lofar. It tries
// every DM, beginning with the one at an index.
func (r release) gridms(firstDM int, words ...any) *exec.Cmd {
	var addresses []string
	for i := range r.site.DMs {
		addresses = append(addresses, r.site.DMs[(firstDM+i)%len(r.site.DMs)].SSH)
	}
	flags := []string{
		"--config", os.DevNull, "--dm", strings.Join(addresses, ","), "--user", "lofar", "--identity", r.site.Key("lofar"),
		"--known-hosts", r.site.KnownHosts(), "--retry-for", site.Patience.String(),
	}
	return exec.Command(filepath.Join(r.bin, "gridms"), append(flags, site.Words(words...)...)...)
}

// dcache returns a call of the release's HSM script.
func (r release) dcache(operation string, replica site.File, more ...string) *exec.Cmd {
	return exec.Command(filepath.Join(r.bin, "gridms-dcache"), append(dcacheArgs(r.site, operation, replica), more...)...)
}
