package test

import (
	"strings"
	"testing"

	"gridms/test/site"
)

func TestMain(m *testing.M) { site.Main(m) }

const (
	kiB = 1 << 10
	miB = 1 << 20
)

// start runs the test in parallel on a site of its own, and logs in as lofar.
func start(t *testing.T, o site.Options) (*site.Site, site.Client) {
	t.Helper()
	t.Parallel()
	s := site.Start(t, o)
	return s, s.As("lofar")
}

// A sample is some data, and the names that it bears on its way there and back.
type sample struct {
	data                   []byte
	source, archived, back site.File
}

// inPool returns a sample that is only at its source.
func inPool(s *site.Site, name string, size int) sample {
	data := site.Data(name, size)
	return sample{data, s.Pool.File(name).Write(data), s.Archive("lofar/" + name), s.Pool.File("back/" + name)}
}

// onDisk returns a sample that has been stored.
func onDisk(s *site.Site, name string, size int) sample {
	f := inPool(s, name, size)
	s.As("lofar").Do("store", f.source, f.archived)
	return f
}

// onTape returns a sample that has been stored and is offline.
func onTape(s *site.Site, name string, size int) sample {
	f := onDisk(s, name, size)
	s.Tape.Offline(f.archived)
	return f
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %+v, want %+v", what, got, want)
	}
}

// awaitReason waits until a job says that it waits for one of these reasons.
func awaitReason(t *testing.T, c site.Client, id int64, reasons ...string) {
	t.Helper()
	site.Until(t, "the job's reason is "+strings.Join(reasons, " or "), func() bool {
		j := c.Job(id)
		if !j.FinishedAt.IsZero() {
			t.Fatalf("the job should wait, but is %+v", j)
		}
		return containsAny(j.Reason, reasons...)
	})
}

func containsAny(text string, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}

// midCopy starts a command and returns once its transfer is stuck part of the way.
func midCopy(t *testing.T, s *site.Site, c site.Client, words ...any) *site.Process {
	t.Helper()
	s.Pool.Link.FreezeAfter(miB)
	call := c.Start(words...)
	site.Until(t, "the copy is under way", func() bool {
		if !call.Running() {
			t.Fatalf("the copy ended early: %v", call.Wait())
		}
		return s.Pool.Link.Frozen() && len(s.Temporaries()) > 0
	})
	return call
}

// newest returns the job that was submitted last.
func newest(c site.Client) site.Job {
	jobs := c.Jobs()
	return jobs[len(jobs)-1]
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
