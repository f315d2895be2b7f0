package admin

import (
	"fmt"
	"html"
	"os"
	"strings"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

func TestAJobRecordsTheKeyAndAddressThatFirstAskedForIt(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Plain: true})
	d := keyDir{t, s.Dir}
	key := d.fingerprint("keys/lofar.pub")
	d.write("keys/lofar.pub", d.read("keys/lofar.pub")+d.newKey("second", "ecdsa"))
	s.DM.Restart()
	lofar, ops := s.As("lofar"), s.As("ops")
	type origin struct {
		Path, Key string
		From      string `json:"from_address"`
	}
	want := func(name, key, from string) {
		t.Helper()
		path := s.Archive(name).Path
		testutil.Equal(t, "the job", site.JSON[origin](ops.Run("jobs", "--json", "--path", path).Want(0))[0], origin{path, key, from})
	}

	source := s.Pool.File("tree/a").Write([]byte("a"))
	id := lofar.Submit("store", source, "a", "--hold")
	repeat := d.ssh("second", "lofar", s.DM.SSH, "store", source.String(), "a", "--no-wait", "--json").Want(0).Job()
	testutil.Equal(t, "the job of a repeat with another key and address", repeat.ID, id)
	want("lofar/a", key, s.Pool.IP)
	lofar.Run("status", id).Want(0, key, s.Pool.IP)
	if _, page := s.DM.Get(fmt.Sprint("/job?id=", id), site.WebPassword); !strings.Contains(html.UnescapeString(page), key) {
		t.Errorf("the job's page lacks %s: %s", key, page)
	}
	if other := s.As("atlas").Run("status", id); other.Exit == 0 || other.Says(key) {
		t.Errorf("another client got %v", other)
	}
	lofar.Run("resume", id).Want(0)
	site.AwaitAudit(t, s.DM.AuditLog(), "event", "job", "id", id, "key", key, "from", s.Pool.IP)

	lofar.Run("store", "-r", s.Pool.File("tree"), "tree").Want(0)
	want("lofar/tree/a", key, s.Pool.IP)
	d.run("scp", append(lofar.Options(), source.Path, "dm1:copied")...).Want(0)
	want("lofar/copied", key, s.Pool.IP)
	d.run(site.Program(t, "gridms"), "--config", os.DevNull, "--socket", s.DM.StateDir+"/gridms.sock", "store", source.String(), s.Archive("lofar/local").Path).Want(0)
	want("lofar/local", "", "")
}
