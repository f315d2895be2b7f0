package archive

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"golang.org/x/sync/semaphore"

	"gridms/mover/fes"
	"gridms/queue/job"
)

func siteConfig() Config {
	return Config{
		Root: "/archive",
		Users: []User{
			{Name: "lofar", Groups: []string{"lofar", "ops"}, Paths: []string{"/archive/lofar/", "/archive/shared"}, FES: []string{"pool*"}, FESPaths: []string{"/pool/lofar"}},
			{Name: "dcache", Paths: []string{"/archive"}, FESPaths: []string{"/"}},
			{Name: "slow", Paths: []string{"/archive"}, FESPaths: []string{"/"}, Classes: []string{"bulk"}},
		},
		Groups:  []Group{{Name: "shared", Paths: []string{"/archive/shared"}}, {Name: "atlas", Paths: []string{"/archive/shared/atlas"}}},
		Classes: []string{"bulk", "urgent"},
		FES: []fes.Node{
			{Name: "pool01", Address: "192.0.2.1:22", Paths: []string{"/pool"}},
			{Name: "pool02", Address: "192.0.2.2:22", Paths: []string{"/pool"}},
			{Name: "pool03", Address: "192.0.2.2:2222", Paths: []string{"/pool"}},
			{Name: "local", Address: "localhost:22", Paths: []string{"/data"}},
		},
	}
}

func rightsOf(t *testing.T, user, from string) rights {
	t.Helper()
	a, err := New(siteConfig(), nil, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	c, err := a.Caller(user, netip.MustParseAddr(from))
	if err != nil {
		t.Fatal(err)
	}
	r, err := c.rights()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// answer returns value, or the code of err.
func answer(value string, err error) string {
	if err != nil {
		return string(job.AsError(err).Code)
	}
	return value
}

func TestAUserReachesOnlyItsPaths(t *testing.T) {
	r := rightsOf(t, "lofar", "192.0.2.1")
	for p, want := range map[string]string{
		"raw//./a":                     "/archive/lofar/raw/a",
		"/archive/shared/a":            "/archive/shared/a",
		"12:30/a:b":                    "/archive/lofar/12:30/a:b",
		"./pool01:/a":                  "/archive/lofar/pool01:/a",
		"pool01:/pool/a":               "usage",
		"/archive/lofar2/a":            "denied",
		"/archive/atlas/a":             "denied",
		"../atlas/a":                   "denied",
		"raw/../a":                     "denied",
		"/archive/lofar/.gridms-1.tmp": "denied",
		"a\x00b":                       "usage",
		"":                             "usage",
	} {
		if got := answer(r.diskPath(p)); got != want {
			t.Errorf("%q: got %s, want %s", p, got, want)
		}
	}
}

func TestNoSpellingLeavesAUsersPaths(t *testing.T) {
	r := rightsOf(t, "lofar", "192.0.2.1")
	names := rapid.SampledFrom([]string{"", ".", "..", "archive", "lofar", "lofar2", "atlas", ".gridms", "a\x00"})
	rapid.Check(t, func(t *rapid.T) {
		spelt := strings.Join(rapid.SliceOfN(names, 1, 6).Draw(t, "names"), "/")
		p, err := r.diskPath(spelt)
		if err == nil && (!strings.HasPrefix(p+"/", "/archive/lofar/") || strings.Contains(p, "/.") || strings.Contains(p, "\x00")) {
			t.Fatalf("%q reaches %q", spelt, p)
		}
	})
}

func TestWhichFESNodeAUserReaches(t *testing.T) {
	for _, tt := range []struct{ user, from, fes, path, want string }{
		{"lofar", "192.0.2.1", "", "/pool/lofar/a", "pool01"},
		{"lofar", "::ffff:192.0.2.1", "", "/pool/lofar/a", "pool01"},
		{"lofar", "192.0.2.2", "", "/pool/lofar/a", "usage"}, // two nodes there
		{"lofar", "192.0.2.9", "", "/pool/lofar/a", "usage"}, // none
		{"lofar", "192.0.2.9", "pool03", "/pool/lofar/a", "pool03"},
		{"lofar", "192.0.2.9", "pool04", "/pool/lofar/a", "usage"},
		{"lofar", "192.0.2.9", "pool01", "/pool/atlas/a", "denied"},
		{"lofar", "192.0.2.9", "pool01", "/pool/lofar/../atlas/a", "denied"},
		{"lofar", "192.0.2.9", "pool01", "a", "usage"},
		{"lofar", "127.0.0.1", "", "/data/a", "denied"}, // its patterns bind it at home too
		{"dcache", "127.0.0.1", "", "/data/a", "local"},
		{"dcache", "192.0.2.2", "pool03", "/pool/a", "pool03"},
		{"dcache", "192.0.2.2", "pool01", "/pool/a", "denied"},
		{"dcache", "192.0.2.1", "", "/pool2/a", "denied"},
	} {
		name, _, err := rightsOf(t, tt.user, tt.from).fesPath(tt.fes, tt.path)
		if got := answer(name, err); got != tt.want {
			t.Errorf("%+v: got %s (%v)", tt, got, err)
		}
	}
}

func TestGroupAndClassOfAJob(t *testing.T) {
	for _, tt := range []struct{ user, path, group, class, want string }{
		{"lofar", "a", "", "", "lofar default"},
		{"lofar", "a", "ops", "urgent", "ops urgent"},
		{"lofar", "a", "atlas", "", "denied"},
		{"lofar", "a", "", "urgnet", "usage"},
		{"lofar", "/archive/shared/a", "", "", "shared default"},
		{"lofar", "/archive/shared/a", "ops", "", "ops default"},
		{"dcache", "shared/atlas/a", "", "", "atlas default"},
		{"dcache", "shared2/a", "", "", "dcache default"},
		{"slow", "a", "", "", "slow bulk"},
		{"slow", "a", "", "urgent", "denied"},
	} {
		req, err := rightsOf(t, tt.user, "192.0.2.1").check(job.Request{Kind: job.Stage, Path: tt.path, Terms: job.Terms{Group: tt.group, Class: tt.class}})
		if got := answer(req.Group+" "+req.Class, err); got != tt.want {
			t.Errorf("%+v: got %s (%v)", tt, got, err)
		}
	}
}

func TestACallerFollowsReloads(t *testing.T) {
	cfg := siteConfig()
	a, _ := New(cfg, nil, nil, nil)
	c, _ := a.Caller("lofar", netip.Addr{})
	cfg.Users[0].Role = "root"
	if err := a.Reload(cfg); err == nil || c.Jobs().MaySubmit() != nil {
		t.Fatalf("a bad config gave %v, and left %v", err, c.Jobs().MaySubmit())
	}
	cfg.Users[0].Role = Viewer
	if err := a.Reload(cfg); err != nil || !errors.Is(c.Jobs().MaySubmit(), job.ErrDenied) {
		t.Fatalf("a viewer may submit (%v)", err)
	}
	cfg.Users = cfg.Users[1:]
	if err := a.Reload(cfg); err != nil {
		t.Fatal(err)
	}
	if _, err := c.LocalView(); !errors.Is(err, job.ErrDenied) {
		t.Fatalf("a removed user may look: %v", err)
	}
}

func TestFaultsOfAConfigAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		`"lofar": the name is used twice`:  func(c *Config) { c.Users[1].Name = "lofar" },
		"/archive2 is not on the shared":   func(c *Config) { c.Users[1].Paths = []string{"/archive2"} },
		`"dcache": fes is empty`:           func(c *Config) { c.Users[1].FES = []string{} },
		`add paths = ["/archive/dcache"]`:  func(c *Config) { c.Users[1].Paths = nil },
		`add fes_paths = [`:                func(c *Config) { c.Users[1].FESPaths = nil },
		`fes_paths: the path "pool" must`:  func(c *Config) { c.Users[1].FESPaths = []string{"pool"} },
		`fes: "pool[": syntax error`:       func(c *Config) { c.Users[1].FES = []string{"pool["} },
		`there is no [[class]] "fast"`:     func(c *Config) { c.Users[1].Classes = []string{"fast"} },
		"/archive/shared counts for a gro": func(c *Config) { c.Groups[1].Paths = []string{"/archive/shared/"} },
	} {
		cfg := siteConfig()
		spoil(&cfg)
		if got := fmt.Sprint(cfg.Validate()); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAHungDiskHoldsNoCallerAndFewGoroutines(t *testing.T) {
	taken, mended := semaphore.NewWeighted(maxDiskReads), make(chan struct{})
	for range maxDiskReads {
		ctx, giveUp := context.WithCancel(t.Context())
		if _, err := readDisk(ctx, taken, func() (bool, error) { giveUp(); <-mended; return true, nil }); !errors.Is(err, job.ErrUnavailable) {
			t.Fatal(err)
		}
	}
	ended, end := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer end()
	if _, err := readDisk(ended, taken, func() (bool, error) { t.Error("one more read began"); return true, nil }); err == nil {
		t.Fatal("no error")
	}
	close(mended)
	if ok, err := readDisk(t.Context(), taken, func() (bool, error) { return true, nil }); !ok {
		t.Fatal(err)
	}
}
