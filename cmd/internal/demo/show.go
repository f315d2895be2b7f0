package demo

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"gridms/checksum"
	"gridms/dmf/dmsim"
	"gridms/dmf/hsm"
	"gridms/etc"
	"gridms/gateway/client"
	"gridms/queue/job"
)

// A show is the state of the scripted demo: the site, the output, and the files that it stores and restores.
type show struct {
	*site
	page
	files     []file
	leader    *dm // the first leader, which is killed
	successor *dm // the leader after it
}

// observation is the directory that the demo stores and restores. emptyDir is a directory in it.
const observation, emptyDir = "L2012", "logs"

// observed is the mtime of the observation's files, and fileMode their mode.
var observed = time.Date(2012, time.March, 28, 21, 0, 0, 0, time.UTC)

const fileMode = 0o640

type file struct {
	name   string // below a pool's directory, and below lofar's directory in the archive
	size   int64
	sum    checksum.Adler32
	sha256 [sha256.Size]byte
}

// clusterStatus holds the fields of "status --json" that the demo uses.
type clusterStatus struct {
	Leader string
	Nodes  []struct {
		Name    string
		Up      bool
		Running int
	}
}

func (s *show) open(ctx context.Context) error {
	s.heading("1. Three Data Movers start, and elect a leader")
	if err := s.build(ctx); err != nil {
		return err
	}
	for _, d := range s.DMs {
		if err := s.start(d); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Join(s.Pools[0].Dir, observation, emptyDir), 0o755); err != nil {
		return err
	}
	for i, size := range []int64{12e6, 9e6, 8e6, 6e6, 4e6, 3e6} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data)
		f := file{fmt.Sprintf("%s/SB%03d.MS", observation, i), size, checksum.Of(data), sha256.Sum256(data)}
		path := filepath.Join(s.Pools[0].Dir, f.name)
		if err := errors.Join(os.WriteFile(path, data, fileMode), os.Chmod(path, fileMode), os.Chtimes(path, observed, observed)); err != nil {
			return err
		}
		s.files = append(s.files, f)
	}
	st, err := s.allUp(ctx)
	for _, d := range s.DMs {
		role := ""
		if d.Name == st.Leader {
			s.leader, role = d, "leader"
		}
		s.say("%-6s  %-15s  gridmsd, pid %-7d  %s", d.Name, d.SSH, d.process.Process.Pid, role)
	}
	for _, p := range s.Pools[:2] {
		s.say("%-6s  %-15s  a FES node: SFTP", p.Name, p.Address)
	}
	s.say("%-6s  %-15s  a stand-in for DMF, with two drives", "tape", "")
	return err
}

func (s *show) storeAndKill(ctx context.Context) error {
	s.heading("2. pool01 stores a directory, and the leader is killed in mid-run")
	from := s.Pools[0]
	from.holding.Lock()
	release := sync.OnceFunc(from.holding.Unlock)
	defer release()

	ctx, cancel := context.WithCancelCause(ctx)
	var storing sync.WaitGroup
	defer storing.Wait()
	defer cancel(nil)
	var summary []byte
	var err error
	s.typed("gridms store -r --name out pool01:/pool01/L2012 L2012")
	storing.Go(func() {
		// Connect to the leader, so that killing it also makes the client fail over.
		summary, err = s.gridms(ctx, "lofar", s.leader, nil, "store", "-r", "--name", "out", observationOn(from), observation)
		if err != nil {
			cancel(err)
		}
	})

	running := 0
	if _, err := s.await(ctx, "the leader is moving a file", func(st clusterStatus) bool {
		for _, n := range st.Nodes {
			if n.Name == s.leader.Name {
				running = n.Running
			}
		}
		return running > 0 && from.held.Load() > 0
	}); err != nil {
		return err
	}
	s.typed(fmt.Sprint("kill -9 ", s.leader.process.Process.Pid))
	_ = s.leader.process.Process.Kill()
	<-s.leader.ended
	killed := time.Now()
	release()
	s.say("%s with %d of the transfers and the client's connection.", s.paint(red, s.leader.Name+" is dead,"), running)
	st, waitErr := s.await(ctx, "there is a new leader", func(st clusterStatus) bool { return st.Leader != "" && st.Leader != s.leader.Name })
	if waitErr != nil {
		return waitErr
	}
	s.successor = s.DMs[slices.IndexFunc(s.DMs, func(d *dm) bool { return d.Name == st.Leader })]
	s.say("%s leads, %.1f s later. The client goes on waiting, on another DM.", st.Leader, time.Since(killed).Seconds())
	storing.Wait()
	if err != nil {
		return err
	}
	s.blank()
	if err := s.listSet(ctx, "out", summary); err != nil {
		return err
	}
	return s.start(s.leader)
}

func (s *show) migrate(ctx context.Context) error {
	s.heading("3. DMF moves the files to tape, and pool01 deletes its copy")
	var paths []string
	for _, f := range s.files {
		paths = append(paths, s.path("archive", "lofar", f.name))
	}
	if err := os.RemoveAll(filepath.Join(s.Pools[0].Dir, observation)); err != nil {
		return err
	}
	s.typed("dmput -r -w archive/lofar/L2012/*.MS")
	if err := s.tape.Release(ctx, paths...); err != nil {
		return err
	}
	var size, onDisk int64
	for _, path := range paths {
		var st syscall.Stat_t
		state, err := s.tape.State(ctx, path)
		if err = errors.Join(err, syscall.Stat(path, &st)); err != nil {
			return err
		}
		if state != hsm.TapeOnly {
			return fmt.Errorf("%s is %s, not offline", path, state)
		}
		size, onDisk = size+st.Size, onDisk+st.Blocks*512
	}
	s.say("All %d are offline (OFL): %s of files now take %s of disk.", len(paths), etc.FormatBytes(size), etc.FormatBytes(onDisk))
	return nil
}

func (s *show) restore(ctx context.Context) error {
	s.heading("4. pool02 restores the directory from tape")
	s.typed("gridms restore -r --name back L2012 pool02:/pool02/L2012")
	summary, err := s.gridms(ctx, "lofar", s.DMs[0], nil, "restore", "-r", "--name", "back", observation, observationOn(s.Pools[1]))
	if err != nil {
		return err
	}
	if err := s.listSet(ctx, "back", summary); err != nil {
		return err
	}
	recalls, err := s.tape.Events(dmsim.Recalled)
	if err == nil {
		s.say("The tape library logged %d recalls.", len(recalls))
	}
	return err
}

func (s *show) compare(context.Context) error {
	s.heading("5. What came back is what was sent")
	s.say("%-14s  %-19s  %s", "", "Adler-32", "SHA-256")
	s.say("%-14s  %-8s   %-8s  %-13s  %s", "FILE", "SENT", "BACK", "SENT", "BACK")
	for _, f := range s.files {
		data, err := os.ReadFile(filepath.Join(s.Pools[1].Dir, f.name))
		if err != nil {
			return err
		}
		sum, sha := checksum.Of(data), sha256.Sum256(data)
		if sum != f.sum || sha != f.sha256 {
			return fmt.Errorf("%s came back with other content: its SHA-256 was %x and is %x", f.name, f.sha256, sha)
		}
		s.say("%-14s  %s = %s  %x = %x  %s", f.name, f.sum, sum, f.sha256[:6], sha[:6], s.paint(green, "equal"))
	}
	return s.compareAttributes()
}

// compareAttributes checks that the restored files have their modes and mtimes, and that the empty directory is back.
func (s *show) compareAttributes() error {
	for _, f := range s.files {
		info, err := os.Stat(filepath.Join(s.Pools[1].Dir, f.name))
		if err != nil {
			return err
		}
		if info.Mode() != fileMode || !info.ModTime().Equal(observed) {
			return fmt.Errorf("%s came back with the mode %v and the mtime %v", f.name, info.Mode(), info.ModTime())
		}
	}
	if _, err := os.ReadDir(filepath.Join(s.Pools[1].Dir, observation, emptyDir)); err != nil {
		return err
	}
	s.say("Each has its mode (%04o) and mtime (%s) again, and the empty directory %s is back.", fileMode, observed.Format(time.DateOnly), emptyDir)
	return nil
}

func (s *show) status(ctx context.Context) error {
	s.heading("6. " + s.leader.Name + " was started again, and has caught up")
	if _, err := s.allUp(ctx); err != nil {
		return err
	}
	s.typed("ssh admin@" + s.leader.Name + " status")
	screen, err := s.gridms(ctx, "admin", s.leader, nil, "status")
	for line := range strings.Lines(string(screen)) {
		s.say("%s", strings.TrimSuffix(line, "\n"))
	}
	return err
}

func observationOn(p *pool) string { return p.Name + ":" + filepath.Join(p.Dir, observation) }

func (s *show) list(jobs []client.Job) {
	for _, j := range jobs {
		remark := ""
		if j.Attempts > 1 {
			remark = fmt.Sprint(", at attempt ", j.Attempts)
		}
		s.say("job %-2d  %s  %6s  %s by %s%s", j.ID, filepath.Base(j.Path), etc.FormatBytes(*j.Size), s.paint(green, string(j.State)), j.Node, remark)
	}
}

// listSet prints summary, the output of a command with -r, and then the job of each file in the set name.
// It checks that the set has a job for each of s.files, and that all are done.
func (s *show) listSet(ctx context.Context, name string, summary []byte) error {
	out, err := s.gridms(ctx, "lofar", s.successor, nil, "jobs", "--json", "--name", name)
	if err != nil {
		return err
	}
	var jobs []client.Job
	for line := range bytes.Lines(out) {
		var j client.Job
		if err := json.Unmarshal(line, &j); err != nil || j.State != job.Done || j.Size == nil {
			return fmt.Errorf("the command gave exit 0, but its set holds %s", line)
		}
		if !j.Recursive {
			jobs = append(jobs, j)
		}
	}
	if len(jobs) != len(s.files) {
		return fmt.Errorf("the set %s has %d jobs for %d files", name, len(jobs), len(s.files))
	}
	s.list(jobs)
	s.say("%s", strings.ReplaceAll(strings.TrimSpace(string(summary)), s.Dir, ""))
	return nil
}

// gridms runs a command as user, and returns its stdout. It tries the DM first, and then the other DMs.
func (s *show) gridms(ctx context.Context, user string, first *dm, stdin io.Reader, args ...string) ([]byte, error) {
	cfg := client.DefaultConfig()
	cfg.User, cfg.Identity, cfg.KnownHosts, cfg.DMs = user, s.path(user+"_key"), s.path("known_hosts"), []string{first.SSH}
	for _, d := range s.DMs {
		if d != first {
			cfg.DMs = append(cfg.DMs, d.SSH)
		}
	}
	c, err := client.New(cfg)
	if err != nil {
		return nil, err
	}
	var stdout, stderr bytes.Buffer
	exit, err := c.Run(ctx, client.Command{Args: args, Stdin: stdin, Stdout: &stdout, Stderr: &stderr})
	if err == nil && exit != 0 {
		err = fmt.Errorf("%s gave exit %d: %s", args[0], exit, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.Bytes(), err
}

func (s *show) allUp(ctx context.Context) (clusterStatus, error) {
	return s.await(ctx, "all DMs are up", func(st clusterStatus) bool {
		up := 0
		for _, n := range st.Nodes {
			if n.Up {
				up++
			}
		}
		return st.Leader != "" && up == len(s.DMs)
	})
}

// await polls "status --json" until wanted returns true. what describes the condition, for the error message.
func (s *show) await(ctx context.Context, what string, wanted func(clusterStatus) bool) (clusterStatus, error) {
	for {
		var st clusterStatus
		out, err := s.gridms(ctx, "admin", cmp.Or(s.leader, s.DMs[0]), nil, "status", "--json")
		if err == nil {
			err = json.Unmarshal(out, &st)
		}
		if ctx.Err() != nil {
			return st, fmt.Errorf("waiting until %s: %w", what, context.Cause(ctx))
		}
		if err = errors.Join(err, s.crashed()); err != nil || wanted(st) {
			return st, err
		}
		time.Sleep(30 * time.Millisecond)
	}
}
