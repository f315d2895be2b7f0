package site

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"gridms/test/testutil"
)

// A Browser is a headless Chromium with one tab, which can reach only the site's DMs. It speaks the
// DevTools protocol over a pair of pipes. An error in a script, a breach of a page's security policy
// or a dialog fails the test.
type Browser struct {
	site     *Site
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	lastID   int
	session  string // of the tab
}

// NewBrowser starts a Browser, with a window of 1280 pixels.
func (s *Site) NewBrowser() *Browser {
	t := s.t
	t.Helper()
	resolve := "--host-resolver-rules=MAP * ~NOTFOUND"
	for i := range s.DMs {
		resolve += ", EXCLUDE " + s.IP(i+1)
	}
	cmd := exec.Command(Need(t, "chromium"),
		"--headless", "--remote-debugging-pipe", "--user-data-dir="+s.Path("chromium"), "--no-first-run", "--disable-gpu", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-extensions", "--disable-default-apps",
		"--disable-domain-reliability", "--disable-breakpad", "--disable-quic", "--no-pings", "--no-proxy-server", resolve)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	theirCommands, commands, err := os.Pipe()
	testutil.Must(t, err)
	replies, theirReplies, err := os.Pipe()
	testutil.Must(t, err)
	cmd.ExtraFiles = []*os.File{theirCommands, theirReplies}
	Spawn(t, cmd)
	theirCommands.Close()
	theirReplies.Close()
	t.Cleanup(func() {
		commands.Close()
		replies.Close()
	})

	b := &Browser{site: s, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	var tab struct{ TargetID, SessionID string }
	b.must("Target.createTarget", table{"url": "about:blank"}, &tab)
	b.must("Target.attachToTarget", table{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	for _, events := range []string{"Page", "Runtime", "Log"} {
		b.must(events+".enable", nil, nil)
	}
	b.must("Emulation.setFocusEmulationEnabled", table{"enabled": true}, nil)
	b.Resize(1280)
	return b
}

// A browserMessage is a reply, which has an ID, or an event, which has a Method.
type browserMessage struct {
	ID             int
	Method         string
	Params, Result json.RawMessage
	Error          *struct{ Message string }
}

// call sends a command, and decodes its result into result unless that is nil.
func (b *Browser) call(method string, params table, result any) error {
	t := b.site.t
	t.Helper()
	b.lastID++
	command := table{"id": b.lastID, "method": method}
	if params != nil {
		command["params"] = params
	}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	_, err := b.commands.Write(append(testutil.Value(json.Marshal(command)), 0))
	testutil.Must(t, err)
	testutil.Must(t, b.replies.SetReadDeadline(time.Now().Add(testutil.Timeout)))
	for {
		line, err := b.reader.ReadBytes(0)
		if err != nil {
			t.Fatalf("Chromium does not answer %s: %v", method, err)
		}
		var m browserMessage
		testutil.Must(t, json.Unmarshal(line[:len(line)-1], &m))
		switch {
		case m.ID != b.lastID:
			b.checkEvent(m)
		case m.Error != nil:
			return fmt.Errorf("%s: %s", method, m.Error.Message)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(m.Result, result)
		}
	}
}

func (b *Browser) must(method string, params table, result any) {
	b.site.t.Helper()
	testutil.Must(b.site.t, b.call(method, params, result))
}

func (b *Browser) checkEvent(m browserMessage) {
	switch m.Method {
	case "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Page.javascriptDialogOpening":
		b.site.t.Fatalf("the page has caused %s: %s", m.Method, m.Params)
	case "Log.entryAdded":
		if strings.Contains(string(m.Params), `"source":"security"`) {
			b.site.t.Errorf("the page breaks its security policy: %s", m.Params)
		}
	}
}

// Resize sets the width of the window, in pixels.
func (b *Browser) Resize(width int) {
	b.must("Emulation.setDeviceMetricsOverride", table{"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// Open loads a page of a DM's dashboard.
func (b *Browser) Open(dm *DM, page string) {
	b.site.t.Helper()
	b.navigate(func() {
		b.must("Page.navigate", table{"url": "http://me:" + WebPassword + "@" + dm.HTTP + page}, nil)
	})
}

// Follow clicks the first link that a CSS selector selects, and waits for the new page.
func (b *Browser) Follow(selector string) {
	b.site.t.Helper()
	b.navigate(func() { b.Eval(fmt.Sprintf("document.querySelector(%q).click()", selector)) })
}

// Type puts the focus on a field, and replaces its text.
func (b *Browser) Type(selector, text string) {
	b.site.t.Helper()
	b.Eval(fmt.Sprintf("{ const field = document.querySelector(%q); field.focus(); field.select() }", selector))
	b.must("Input.insertText", table{"text": text}, nil)
}

// Submit types into a field, presses Enter, and waits for the new page.
func (b *Browser) Submit(selector, text string) {
	b.site.t.Helper()
	b.Type(selector, text)
	b.navigate(func() {
		b.must("Input.dispatchKeyEvent", table{"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13}, nil)
	})
}

func (b *Browser) navigate(start func()) {
	b.site.t.Helper()
	b.Eval("window.left = true")
	start()
	testutil.Until(b.site.t, "the page has loaded", func() bool {
		loaded, err := b.eval("!window.left && document.readyState == 'complete'") // fails between two pages
		return err == nil && loaded == "true"
	})
}

// Eval runs JavaScript in the page, and returns the value of its last statement as text.
func (b *Browser) Eval(script string) string {
	b.site.t.Helper()
	value, err := b.eval(script)
	testutil.Must(b.site.t, err)
	return value
}

func (b *Browser) eval(script string) (string, error) {
	var reply struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	err := b.call("Runtime.evaluate", table{"expression": script, "returnByValue": true}, &reply)
	if reply.ExceptionDetails != nil {
		err = fmt.Errorf("%s: %s", script, reply.ExceptionDetails)
	}
	return fmt.Sprint(reply.Result.Value), err
}

// Text returns the visible text of the first element that a CSS selector selects, with single spaces
// between its words. It returns "" if there is no such element, or if that is hidden.
func (b *Browser) Text(selector string) string {
	b.site.t.Helper()
	text := b.Eval(fmt.Sprintf("{ const e = document.querySelector(%q); e?.checkVisibility() ? e.innerText : '' }", selector))
	return strings.Join(strings.Fields(text), " ")
}

// Want checks that an element shows all these phrases.
func (b *Browser) Want(selector string, phrases ...string) {
	b.site.t.Helper()
	text := b.Text(selector)
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			b.site.t.Errorf("want %q in %s of %s: %s", phrase, selector, b.Eval("location.href"), text)
		}
	}
}

// Await waits until an element shows a phrase.
func (b *Browser) Await(selector, phrase string) {
	b.site.t.Helper()
	testutil.Until(b.site.t, selector+" shows "+phrase, func() bool { return strings.Contains(b.Text(selector), phrase) })
}

// Screenshot returns the whole page as a PNG.
func (b *Browser) Screenshot() []byte {
	b.site.t.Helper()
	var layout struct{ CSSContentSize table }
	b.must("Page.getLayoutMetrics", nil, &layout)
	layout.CSSContentSize["scale"] = 1
	var shot struct{ Data []byte }
	b.must("Page.captureScreenshot", table{"clip": layout.CSSContentSize, "captureBeyondViewport": true}, &shot)
	return shot.Data
}
