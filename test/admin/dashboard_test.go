package admin

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

var screenshots = flag.String("screenshots", "", "save the dashboard's pages in this `directory`")

// Scripts that return what is wrong with a page, or "".
const (
	findCutOff = `[...document.querySelectorAll("body *:not(svg *, input)")].filter(e => {
		const box = e.getBoundingClientRect(), frame = (e.parentElement.closest("section") ?? document.body).getBoundingClientRect()
		const clips = !(e instanceof SVGElement) && getComputedStyle(e).overflowX != "visible" && e.scrollWidth > e.clientWidth
		return box.width > 0 && (clips || box.left < frame.left || box.right > Math.min(frame.right, innerWidth) + 0.5)
	}).slice(0, 3).map(e => e.outerHTML.slice(0, 200)).join("\n") || (document.documentElement.scrollWidth > innerWidth ? "the page" : "")`

	findInjected = `[...document.querySelectorAll("[onerror], marquee, script:not([src='static/refresh.js']), img:not([src='static/icon.svg'])")]
		.map(e => e.outerHTML).join("\n") + (document.documentElement.outerHTML.match(/.{0,80}[\x1b\u202e]/) ?? "")`

	findGreen = `[...document.querySelectorAll("body *")].filter(e => e.checkVisibility() && ["color", "backgroundColor", "fill"].some(property => {
		const [red, green, blue] = getComputedStyle(e)[property].match(/[\d.]+/g)?.map(Number) ?? []
		return green > 1.2 * red && green > 1.2 * blue
	})).map(e => e.outerHTML.slice(0, 100)).join("\n")`
)

// inspect checks the open page in a wide and in a narrow window.
func inspect(t *testing.T, b *site.Browser, name string) {
	t.Helper()
	if injected := b.Eval(findInjected); injected != "" {
		t.Errorf("users have added to %s: %s", name, injected)
	}
	for _, width := range []int{360, 1280} {
		b.Resize(width)
		if cutOff := b.Eval(findCutOff); cutOff != "" {
			t.Errorf("%s cuts off at %d pixels: %s", name, width, cutOff)
		}
		if *screenshots != "" {
			testutil.Must(t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), b.Screenshot(), 0o600))
		}
	}
}

func TestChromiumSaysWhenItsDMHangsOrStopsAndRecovers(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true})
	dm, ops := followers[0], s.As("ops").On(leader)
	held := s.As("lofar").On(leader).Submit("store", s.InPool("held", 1).Source, s.Archive("lofar/held"), "--hold")
	ops.Run("drain", followers[1].Name).Want(0)
	b := s.NewBrowser()
	b.Open(dm, "/")
	awaitFresh := func() {
		t.Helper()
		testutil.Until(t, "the page is fresh and healthy", func() bool { return b.Text("#stale") == "" && b.Text("#verdict h1") == "Healthy" })
		if b.Eval(findGreen) == "" || strings.Contains(b.Eval("document.title"), "STALE") {
			t.Error("a healthy page should have some green, and its usual title")
		}
	}
	awaitStale := func(name string) {
		t.Helper()
		b.Await("#stale", dm.Name+" does not answer")
		b.Want("#stale", "state of "+b.Text("#verdict time"), "s old", "Ask another DM")
		b.Want("#waiting", fmt.Sprint(held, " held store"), "lofar/held")
		b.Want(fmt.Sprintf("#stale a[href='http://%s/']", leader.HTTP), leader.Name)
		testutil.Equal(t, "the other DMs", b.Eval("document.querySelectorAll('#stale .peers a').length"), "2")
		testutil.Equal(t, "what is green", b.Eval(findGreen), "")
		testutil.Equal(t, "the start of the title", b.Eval("document.title.split(',')[0]"), "STALE")
		inspect(t, b, name)
	}
	awaitFresh()
	b.Await("#nodes", followers[1].Name+" drained")
	inspect(t, b, "healthy")

	dm.Signal(syscall.SIGSTOP)
	awaitStale("hung")
	dm.Signal(syscall.SIGCONT)
	awaitFresh()

	dm.Stop()
	awaitStale("stopped")
	ops.Run("cancel", held).Want(0)
	dm.Restart()
	b.Await("#waiting", "No job waits")
	awaitFresh()
}

// No door takes control characters in a name, but they take its text, and a character that turns the line around.
const (
	hostile      = `"><img src=x onerror=alert(1)><script>alert(2)<\script>&amp;'\e[31m` + "\u202egnp.exe"
	hostileShown = `"><img src=x onerror=alert(1)><script>alert(2)<\script>&amp;'\e[31m\u202egnp.exe`
)

var (
	starvedGroup = "<marquee>" + strings.Repeat("starved", 20)
	longPool     = "pool48-" + strings.Repeat("long", 14)
)

// A largeSite has 50 groups and 48 pools, and one of each trouble.
type largeSite struct {
	*site.Site
	stuck, failed, running int64 // jobs
	badVolume              string
}

func startLargeSite(t *testing.T) largeSite {
	t.Parallel()
	s := largeSite{Site: site.New(t, site.Options{FES: 2, Links: true, HSM: "hsm"})}
	config := site.NeverHung + "dmf.poll = '500ms'\nscrub.every = '180d'\nqueue.retry_backoff = '10m'\n"
	for i := 1; i <= 49; i++ {
		config += fmt.Sprintf("[[group]]\nname = '<b>group%02d</b>'\npaths = ['$ROOT/lofar/g%[1]d']\nmax_files = %d\nmax_bytes = '5PB'\n", i, 52-i)
	}
	config += fmt.Sprintf("[[group]]\nname = %q\npaths = ['$ROOT/atlas']\n", starvedGroup)
	other := s.FES[1]
	addPool := func(name, address string) {
		config += fmt.Sprintf("[[fes]]\nname = %q\naddress = %q\nlogin = %q\npaths = [%q]\n", name, address, other.Login, other.Dir)
	}
	for i := 3; i < 48; i++ {
		addPool(fmt.Sprintf("pool%02d", i), other.Address)
	}
	addPool(longPool, other.IP+":1") // nothing listens there
	s.Configure(config)

	onTape := s.Archive("lofar/tape/" + hostile).Write([]byte("data"))
	s.Tape.Offline(onTape)
	s.badVolume = s.Tape.Volume(onTape)
	s.Tape.Break(s.badVolume, "<i>media error")
	s.DM.Restart()

	lofar, ops := s.As("lofar"), s.As("ops")
	ops.Run("pause", "--group", starvedGroup).Want(0)
	s.stuck = s.As("atlas").Submit("store", s.InPool("stuck", 10).Source, s.Archive("atlas/"+strings.Repeat("deep/", 20)+hostile))
	lofar.Submit("stage", onTape)
	source := other.File("source").Write([]byte("data"))
	lofar.Submit("store", longPool+":"+source.Path, s.Archive("lofar/unreachable"))
	var list strings.Builder
	for i := range 3 {
		fmt.Fprintln(&list, source, s.Archive(fmt.Sprint("lofar/g49/", i)))
	}
	lofar.Input(list.String()).Run("store", "--batch").Want(0)
	s.failed = lofar.Submit("restore", s.Archive("lofar/gone"+hostile), s.Pool.File("back"), "--name", hostile)
	lofar.Await(s.failed, "failed")

	ops.Run("pause", "--fes", "pool03").Want(0)
	list.Reset()
	for i := range 150 {
		fmt.Fprintln(&list, "pool03:"+source.Path, s.Archive(fmt.Sprintf("lofar/g%d/file%d", 1+i%10, i)))
	}
	lofar.Input(list.String()).Run("store", "--batch", "--no-wait", "--name", hostile).Want(0)
	list.Reset()
	for i := 4; i < 48; i++ {
		fmt.Fprintln(&list, fmt.Sprintf("pool%02d:%s", i, source.Path), s.Archive(fmt.Sprint("lofar/held", i)))
	}
	lofar.Input(list.String()).Run("store", "--batch", "--no-wait", "--hold").Want(0)

	f := s.InPool("running"+hostile, 4*miB)
	lofar.StartMidCopy("store", f.Source, f.Archived)
	s.running = lofar.Newest().ID
	for _, trouble := range []string{"is bad", "is damaged", longPool} {
		testutil.Until(t, "a problem says "+trouble, func() bool {
			_, page := s.DM.Get("/problems", site.WebPassword)
			return strings.Contains(page, trouble)
		})
	}
	return s
}

func TestChromiumShowsALargeSiteWithNamesFullOfHTML(t *testing.T) {
	s := startLargeSite(t)
	b := s.NewBrowser()
	checkOverview(t, s, b)
	checkFullLists(t, s, b)
	checkSearch(t, s, b)
	checkRefresh(t, s, b)
}

func checkOverview(t *testing.T, s largeSite, b *site.Browser) {
	b.Open(s.DM, "/")
	b.Want("#verdict", "Critical", hostileShown+" is damaged", "no job starts for group "+starvedGroup)
	b.Want("#pools", "48 in all, 1 in trouble", "And 42 more")
	b.Want("#pools tbody", longPool, "refused")
	b.Want("#shares tbody tr", starvedGroup)
	b.Want("#shares", "more. Show more")
	b.Want("#waiting tbody tr", fmt.Sprint(s.stuck, " queued store atlas pool01"), "deep/"+hostileShown, "paused")
	b.Want("#waiting", "more at this step", "more. Show more")
	b.Want("#running", "lofar/running"+hostileShown, "of 4.2 MB", "pool01", "dm1")
	b.Want("#failures", "not_found", "lofar/gone"+hostileShown)
	b.Want("#holdings tbody tr", "<b>group49</b>", "100%", "3 of 3")
	b.Want("#tapes", s.badVolume+" bad")
	b.Await("#tapes", "Not on tape for") // the leader checks every 30 polls
	b.Want("#damaged", "lofar/tape/"+hostileShown, "cannot be read from volume")
	b.Want("#scrub", "every 180d")
	b.Want("#nodes", "dm1", "leader")
	b.Want("#disk", "free of")
	inspect(t, b, "overview")
}

func checkFullLists(t *testing.T, s largeSite, b *site.Browser) {
	for _, c := range []struct{ page, rows, count string }{
		{"pools", "#pools tbody", "48"},
		{"groups", "#holdings tbody tr", "51"}, // with the files of no group
		{"tapes", "#tapes tbody", "1"},
		{"damaged", "#damaged li", "1"},
	} {
		b.Follow(fmt.Sprintf("header a[href=%s]", c.page))
		if got := b.Eval(fmt.Sprintf("document.querySelectorAll(%q).length", c.rows)); got != c.count {
			t.Errorf("%s has %s rows, want %s", c.page, got, c.count)
		}
		inspect(t, b, c.page)
	}
	b.Open(s.DM, "/waiting")
	b.Want("#waiting", "lofar/held47")
	testutil.Equal(t, "what the full list leaves out", b.Text("#waiting .more"), "")
}

func checkSearch(t *testing.T, s largeSite, b *site.Browser) {
	b.Submit("#q", fmt.Sprint(s.failed))
	b.Want("#job", "restore failed", "not_found", "lofar/gone"+hostileShown, "pool01")
	b.Want("#history", "failed")
	inspect(t, b, "job")
	b.Follow("#job a[href^=set]")
	b.Want("#set", "Set "+hostileShown, "0 of 151 jobs done", "1 failed")
	b.Want("#found", "queued 150", "And 51 more")
	inspect(t, b, "set")
	b.Follow("#found [data-key=failed]")
	b.Want("#found tbody tr", fmt.Sprint(s.failed, " failed"))

	b.Submit("#q", hostile)
	b.Want("#set", hostileShown)
	b.Follow("#meanings a[href*='text=']")
	b.Want("#found tbody tr", fmt.Sprint(s.stuck, " queued"))
	inspect(t, b, "search")

	b.Submit("#q", longPool)
	b.Want("#pool", "Pool "+longPool, "connection refused", "1 store job")
	b.Want("#waiting", "lofar/unreachable")
	inspect(t, b, "pool")

	for words, want := range map[string]string{
		"atlas":                       "all 1 queued 1",
		starvedGroup:                  "all 1 queued 1",
		s.Archive("lofar/g1").Path:    "all 15 queued 15",
		s.Archive("lofar/held4").Path: "all 1 held 1",
		" held4 ":                     "all 9 held 9",
		"<marquee>":                   "all 0",
	} {
		b.Submit("#q", words)
		if got := b.Text("#found .tabs"); got != want {
			t.Errorf("%q finds %q, want %q", words, got, want)
		}
	}
	b.Follow("header a[href=jobs]")
	b.Submit("#filter [name=text]", "held")
	b.Submit("#filter [name=pool]", "pool47")
	b.Want("#found", "all 1 held 1", "lofar/held47")
	b.Open(s.DM, "/pool?name="+url.QueryEscape(hostile))
	b.Want("#error", "no FES node", "<img src=x")
	inspect(t, b, "error")
}

// checkRefresh changes the site while the reader types and has scrolled, and then ends a job whose path is selected.
func checkRefresh(t *testing.T, s largeSite, b *site.Browser) {
	b.Open(s.DM, "/")
	b.Type("#q", "half a wor")
	b.Eval("scrollTo(0, 40)") // within the verdict, so that nothing above it changes
	s.As("ops").Run("pause", "--fes", "pool05").Want(0)
	b.Await("#problems", "no job starts on pool05")
	testutil.Equal(t, "the focus, its text and the scroll position", b.Eval("[document.activeElement.id, q.value, scrollY].join()"), "q,half a wor,40")

	b.Eval("getSelection().selectAllChildren(document.querySelector('#running .path'))")
	selected := b.Eval("getSelection().toString()")
	s.As("ops").Run("cancel", s.running).Want(0)
	b.Await("#verdict", " 0 running")
	testutil.Equal(t, "the selected text", b.Eval("getSelection().toString()"), selected)
	b.Want("#running.frozen", selected)
	b.Eval("getSelection().empty()")
	b.Await("#running:not(.frozen)", "No job is running")
}
