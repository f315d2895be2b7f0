package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"gridms/etc"
	"gridms/queue/job"
)

// Defaults and limits.
const (
	// DefaultElectionTimeout lets an election that needs a second round end
	// within two seconds of the leader's death.
	DefaultElectionTimeout = 600 * time.Millisecond
	DefaultSnapshotEvery   = 100_000

	MinSecret  = 32 // bytes
	MaxMembers = 64
	maxEntry   = 16 << 20 // bytes in a proposal or a question

	minElectionTimeout = 20 * time.Millisecond
)

// A Member is a DM's name, and the host:port at which its peers reach it.
type Member struct{ Name, Address string }

// Config describes one member and its group.
type Config struct {
	Name   string // of the cluster
	Node   string // of this member
	Dir    string // the state directory, which other files may share
	Secret []byte // needed with more than one member

	SecondSecret []byte // see Secrets

	// Members are the DMs in the config file. A new cluster is formed from them, and afterwards
	// their addresses override those stored in Raft. This DM listens on its own Address, if it has
	// one and Secret is set.
	Members []Member

	ElectionTimeout time.Duration // silence after which the leader is replaced; 0 for the default
	SnapshotEvery   uint64        // most entries between snapshots; 0 for the default

	// Hook, if not nil, is called before the steps cluster.form, log.write, snapshot.take,
	// snapshot.persist and snapshot.restore. Its error fails the step. Tests inject faults with it.
	Hook func(step string) error
	Log  *slog.Logger

	// Answer serves Ask. It runs on the leader, and ctx ends with the term. The
	// job.Code of its error reaches the caller.
	Answer func(ctx context.Context, question []byte) ([]byte, error)

	// Reload serves ReloadAll on this member. It must return when ctx ends.
	Reload func(ctx context.Context) Reloaded

	// Stamp, unless nil, lets the leader rewrite a batch of proposals before it appends
	// them. It returns any extra entries first, and then one entry for each proposal, in
	// order. All earlier entries have been applied when it is called.
	Stamp func(entries [][]byte) ([][]byte, error)

	// Clock gives the time that this member reports to Greet. Nil means time.Now.
	Clock func() time.Time
}

// Validate reports the first thing that is wrong with c.
func (c Config) Validate() error {
	switch {
	case c.Name == "" || len(c.Name) > 255:
		return errors.New("the cluster needs a name of 1 to 255 bytes")
	case c.Dir == "":
		return fmt.Errorf("DM %q needs a state directory", c.Node)
	case len(c.Secret) > 0 && len(c.Secret) < MinSecret:
		return fmt.Errorf("the cluster secret has %d bytes; it needs %d or more", len(c.Secret), MinSecret)
	case len(c.Secret) == 0 && len(c.Members) > 1:
		return errors.New("a cluster of more than one DM needs a secret")
	case len(c.Members) > MaxMembers:
		return fmt.Errorf("%d DMs are listed; the limit is %d", len(c.Members), MaxMembers)
	case c.ElectionTimeout != 0 && c.ElectionTimeout < minElectionTimeout:
		return fmt.Errorf("the election timeout is %v; it must be %v or more", c.ElectionTimeout, minElectionTimeout)
	}
	for i, m := range c.Members {
		if err := m.check(len(c.Members) > 1); err != nil {
			return etc.InTable("node", m.Name, err)
		}
		for _, other := range c.Members[:i] {
			if other.Name == m.Name {
				return etc.InTable("node", m.Name, fmt.Errorf("DM %s is listed twice", m.Name))
			}
			if other.Address == m.Address {
				return etc.InTable("node", m.Name, fmt.Errorf("DMs %s and %s have the same peer address %s", other.Name, m.Name, m.Address))
			}
		}
	}
	if len(c.Members) > 0 && !slices.Contains(c.names(), c.Node) {
		return fmt.Errorf("DM %q is not among the listed DMs %v", c.Node, c.names())
	}
	return Member{Name: c.Node}.check(false)
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,252}$`)

func (m Member) check(needsAddress bool) error {
	if !validName.MatchString(m.Name) {
		return job.Errorf(job.ErrUsage, "%q cannot name a DM: use up to 253 letters, digits, dots, dashes and underscores", m.Name)
	}
	if m.Address == "" && !needsAddress {
		return nil
	}
	if _, _, ok := etc.SplitAddress(m.Address); !ok || !validAddress.MatchString(m.Address) {
		return job.Errorf(job.ErrUsage, "DM %s needs a peer address of the form host:port, not %q", m.Name, m.Address)
	}
	return nil
}

var validAddress = regexp.MustCompile(`^[A-Za-z0-9._:\[\]-]{1,260}$`)

// complete validates c, and returns it with the defaults filled in.
func (c Config) complete() (Config, error) {
	if err := c.Validate(); err != nil {
		return c, err
	}
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, DefaultElectionTimeout)
	c.SnapshotEvery = cmp.Or(c.SnapshotEvery, DefaultSnapshotEvery)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	if c.Hook == nil {
		c.Hook = func(string) error { return nil }
	}
	if c.Stamp == nil {
		c.Stamp = func(entries [][]byte) ([][]byte, error) { return entries, nil }
	}
	if c.Clock == nil {
		c.Clock = time.Now
	}
	c.Members = slices.Clone(c.Members)
	if len(c.Members) == 0 {
		c.Members = []Member{{Name: c.Node}}
	}
	return c, nil
}

// names returns the names of c.Members, sorted.
func (c Config) names() []string {
	var names []string
	for _, m := range c.Members {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return names
}

// address returns the listed address of a member, or "".
func (c Config) address(name string) string {
	for _, m := range c.Members {
		if m.Name == name {
			return m.Address
		}
	}
	return ""
}

func (c Config) raft(id raft.ServerID) *raft.Config {
	conf := raft.DefaultConfig()
	conf.LocalID = id
	conf.Logger = c.raftLogger()
	conf.HeartbeatTimeout = c.ElectionTimeout
	conf.LeaderLeaseTimeout = c.ElectionTimeout
	conf.ElectionTimeout = c.ElectionTimeout + time.Millisecond // checkLeader raises HeartbeatTimeout, which may not exceed this
	conf.CommitTimeout = c.ElectionTimeout / 4                  // can be slow, since announceCommits sends each commit at once
	conf.MaxAppendEntries = 512
	conf.BatchApplyCh = true
	conf.ShutdownOnRemove = false
	conf.NoLegacyTelemetry = true
	conf.NoSnapshotRestoreOnStart = true    // replica.align restores only if needed
	conf.SnapshotThreshold = math.MaxUint64 // Cluster.compact takes the snapshots
	return conf
}

// raftLogger passes the library's log on at debug level only, because it reports every
// missed heartbeat as an error. This package logs what an operator needs.
func (c Config) raftLogger() hclog.Logger {
	if !c.Log.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	return hclog.FromStandardLogger(slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug),
		&hclog.LoggerOptions{Name: "raft", Level: hclog.Info})
}
