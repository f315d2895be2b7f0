package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gridms/cmd/internal/daemon"
	"gridms/gateway/client"
	"gridms/test/testutil"
)

func TestInitWritesSeveralDMsWithoutTheService(t *testing.T) {
	t.Parallel()
	for _, site := range []struct {
		flags             []string
		step, dm2, client string
	}{
		{nil, "serve .* --node dm2", "127.0.0.2:2222 127.0.0.2:2223", "[127.0.0.1:2222 127.0.0.2:2222]"},
		{[]string{"--root", "/archive", "--hsm", "none"}, "Copy the directory", ":2222 dm2.example.org:2223", "[dm1:2222 dm2.example.org:2222]"},
	} {
		dir := t.TempDir()
		expect(t, gridmsd(t, append([]string{"init", dir, "--dm", "dm1", "--dm", "dm2.example.org"}, site.flags...)...), 0, site.step)
		dm2 := testutil.Value(testutil.Value(daemon.Load(filepath.Join(dir, "gridms.toml"))).Node("dm2"))
		testutil.Equal(t, "the addresses of dm2", dm2.SSH+" "+dm2.Peer, site.dm2)
		testutil.Equal(t, "its state", dm2.StateDir, filepath.Join(dir, "state/dm2"))
		testutil.Equal(t, "the client's DMs", fmt.Sprint(testutil.Value(client.LoadConfig(filepath.Join(dir, "client.toml"))).DMs), site.client)
	}
}

func TestInitSharesWhatIsEditedAndNoSecret(t *testing.T) {
	t.Parallel()
	s, shared := newTrial(t), t.TempDir()
	share := []string{"init", s.dir, "--shared", shared}
	expect(t, gridmsd(t, share...), 2, "conf.d exists; move it")
	expect(t, gridmsd(t, append(share, "--root", filepath.Dir(shared))...), 2, "in the archive")
	link := filepath.Join(t.TempDir(), "link")
	testutil.Must(t, os.Symlink(filepath.Dir(shared), link))
	expect(t, gridmsd(t, append(share, "--root", link)...), 2, "in the archive")
	testutil.Must(t, os.Chmod(shared, 0o777))
	expect(t, gridmsd(t, share...), 2, "chmod go-w")
	testutil.Must(t, os.Chmod(shared, 0o755))

	testutil.Must(t, errors.Join(os.Remove(s.path("conf.d")), os.Remove(s.path("known_hosts")), os.Rename(s.path("keys"), filepath.Join(shared, "keys"))))
	expect(t, gridmsd(t, share...), 0, "wrote +conf.d +a link", "kept +keys/admin")
	expect(t, gridmsd(t, share...), 0, "kept +conf.d +a link")
	testutil.Equal(t, "what is shared", fmt.Sprint(testutil.Value(os.ReadDir(shared))), "[d conf.d/ d keys/ - known_hosts]")

	user := "[[user]]\nname = 'second'\nauthorized_keys = 'keys/admin'\nrole = 'viewer'"
	testutil.Must(t, os.WriteFile(filepath.Join(shared, "conf.d/users.toml"), []byte(user), 0o600))
	expect(t, s.tool("check"), 0, "the keys of admin, second")
}
