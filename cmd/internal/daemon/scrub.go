package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"gridms/etc"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/sched"
)

// scrubTable is the [scrub] table.
type scrubTable struct {
	Every etc.Duration `toml:"every"`
	Class string       `toml:"class"`
	Tape  bool         `toml:"tape"`
}

const (
	// scrubClass is the default of scrub.class. Unless a [[class]] has that name, its policy is scrubPolicy.
	scrubClass = "scrub"

	// maxScrubQueued is the most unfinished jobs that the scrub may have at once. The scheduler sorts only
	// queued jobs into tape order, so a high number saves mounts.
	maxScrubQueued = 100_000
)

// scrubPolicy puts the scrub behind all other work, and leaves most slots free for jobs that come later.
var scrubPolicy = sched.ClassPolicy{Priority: -1000, Limits: sched.Limits{MaxRunning: 2}}

// classes returns the policies of the [[class]] tables by name, and that of the scrub's default class.
func (c *Config) classes() map[string]sched.ClassPolicy {
	classes := byName(c.Classes, func(k classTable) (string, sched.ClassPolicy) { return k.Name, k.ClassPolicy })
	if _, defined := classes[scrubClass]; c.Scrub != nil && !defined {
		classes[scrubClass] = scrubPolicy
	}
	return classes
}

func (c *Config) scrubSettings() queue.ScrubSettings {
	if c.Scrub == nil {
		return queue.ScrubSettings{}
	}
	s := queue.ScrubSettings{Every: c.Scrub.Every.D(), Class: cmp.Or(c.Scrub.Class, scrubClass), Tape: c.Scrub.Tape}
	s.MaxQueued = min(maxScrubQueued, cmp.Or(c.classes()[s.Class].MaxQueued, maxScrubQueued))
	// The scrub takes at most a tenth of a limit that it shares with users.
	for _, shared := range []int{c.Schedule.MaxQueued, c.Schedule.Limits.Verify.MaxQueued} {
		if shared > 0 {
			s.MaxQueued = min(s.MaxQueued, max(shared/10, 1))
		}
	}
	return s
}

func (c *Config) validateScrub() error {
	if c.Scrub == nil {
		return nil
	}
	var errs []error
	s := c.scrubSettings()
	if s.Every < time.Second {
		errs = append(errs, errors.New(`scrub.every must be 1s or more, such as "180d"; leave [scrub] out to turn the scrub off`))
	}
	if _, defined := c.classes()[s.Class]; !defined && s.Class != sched.DefaultClass {
		errs = append(errs, fmt.Errorf("scrub.class is %q, but no [[class]] has that name", s.Class))
	}
	if !c.Disk.Records {
		errs = append(errs, errors.New("[scrub] needs disk.records = true, since it checks files against their records"))
	}
	if slices.ContainsFunc(c.Users, func(u userTable) bool { return u.Name == job.ScrubUser }) {
		errs = append(errs, fmt.Errorf("[[user]] %q: the scrub's jobs have that name", job.ScrubUser))
	}
	return errors.Join(errs...)
}
