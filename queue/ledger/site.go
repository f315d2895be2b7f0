package ledger

import (
	"slices"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// Site is the ledger's one row of counters and operators' settings.
type Site struct {
	Applied  uint64 `json:"applied"`
	LastID   job.ID `json:"last_id"`
	LastTurn int64  `json:"last_turn"`
	Plans    int64  `json:"plans"`
	Run      run    `json:"run"`
	Clock    Clock  `json:"clock,omitzero"`

	// Level is the highest level of any entry applied, or 0 if none was above BaseLevel.
	Level int `json:"level,omitempty"`

	// Transfers counts the running transfers. The attempts of one session count as one, and Sessions
	// holds the number of active attempts of each session.
	Transfers int            `json:"transfers"`
	Sessions  map[string]int `json:"sessions,omitempty"`

	// Promised is all the space that was ever reserved, and Landed the part whose
	// reservation has ended. Both only grow, and their difference is reserved now.
	// If Landed was L before the free space was measured as F, Promised may safely
	// rise to L+F, however many transfers end in the meantime.
	Promised int64 `json:"promised"`
	Landed   int64 `json:"landed"`

	Marked  bool              `json:"marked,omitempty"` // the shared disk has its marker
	Members map[string]Member `json:"members,omitempty"`
	Pauses  []sched.Pause     `json:"pauses,omitempty"`

	// Lost is when this queue began in place of a lost one. No command reads it, so it needs no level.
	Lost time.Time `json:"lost,omitzero"`

	DamagedFiles int  `json:"damaged_files,omitempty"` // the rows of the table damage
	Walk         Walk `json:"walk,omitzero"`

	Scrub Scrub `json:"scrub,omitzero"`

	DirectoryMoves []DirectoryMove `json:"directory_moves,omitempty"`

	Trash Trash `json:"trash,omitzero"`

	// Fanout lists finished jobs with dependents that are yet to be woken.
	Fanout []job.ID `json:"fanout,omitempty"`

	// Cascades lists the actions on tree jobs that have yet to reach all their members.
	Cascades []cascade `json:"cascades,omitempty"`
}

// A Member is what the ledger knows of a DM.
type Member struct {
	Boot     string `json:"boot,omitempty"`
	Level    int    `json:"level,omitempty"`
	Draining bool   `json:"draining,omitempty"`
}

// Site returns the ledger's counters and settings.
func (v *View) Site() Site { return first(docs[Site](v, "SELECT doc FROM site")) }

// CommonLevel returns the highest level that all the named members can apply. A DM
// that joins is never below the ledger's own level, since it could not read the file.
func (s Site) CommonLevel(members []string) int {
	if len(members) == 0 { // this DM has yet to learn who they are
		return max(BaseLevel, s.Level)
	}
	announced := Level
	for _, name := range members {
		announced = min(announced, s.Members[name].Level)
	}
	return max(BaseLevel, s.Level, announced)
}

// occupy updates the slot counts when a transfer starts (n is 1) or ends (n is -1).
func (s *Site) occupy(session string, n int) {
	if session == "" || n == 0 {
		s.Transfers += n
		return
	}
	if s.Sessions == nil {
		s.Sessions = map[string]int{}
	}
	s.Transfers -= min(1, s.Sessions[session])
	s.Sessions[session] += n
	if s.Sessions[session] == 0 {
		delete(s.Sessions, session)
	} else {
		s.Transfers++
	}
}

// reserve updates Promised and Landed when a reservation changes from from bytes to to bytes.
func (s *Site) reserve(from, to int64) {
	s.Promised += max(0, to-from)
	s.Landed += max(0, from-to)
}

func (s *Site) changeMember(name string, change func(*Member)) {
	if s.Members == nil {
		s.Members = map[string]Member{}
	}
	m := s.Members[name]
	change(&m)
	s.Members[name] = m
}

// Boot says that a DM has started, and so runs none of its earlier attempts.
type Boot struct {
	Node  string `json:"node"`
	ID    string `json:"id"` // differs at each start
	Level int    `json:"level"`
}

func (*Boot) kind() (string, int) { return "boot", 1 }

func (c *Boot) apply(t *tx) any {
	if t.site.Members[c.Node].Boot == c.ID {
		return nil
	}
	t.site.changeMember(c.Node, func(m *Member) { m.Boot, m.Level = c.ID, c.Level })
	for _, j := range t.Active(c.Node) {
		t.lose(&row{Job: j, was: j}, "was restarted")
	}
	return nil
}

// Mark records that the shared disk has its marker. The marker is never written again, so from
// then on a missing marker means that the disk is not mounted.
type Mark struct{}

func (*Mark) kind() (string, int) { return "mark", 1 }

func (*Mark) apply(t *tx) any {
	t.site.Marked = true
	return nil
}

// Drain stops new jobs from starting on a DM, or allows them again if On is false.
type Drain struct {
	Node string `json:"node"`
	On   bool   `json:"on"`
}

func (*Drain) kind() (string, int) { return "drain", 1 }

func (c *Drain) apply(t *tx) any {
	t.site.changeMember(c.Node, func(m *Member) { m.Draining = c.On })
	return nil
}

// Pause stops the jobs in Scope from starting, or lifts that pause if On is false. Lifting the
// empty Scope lifts every pause.
type Pause struct {
	Scope sched.Pause `json:"scope"`
	On    bool        `json:"on"`
}

func (*Pause) kind() (string, int) { return "pause", 1 }

func (c *Pause) apply(t *tx) any {
	t.site.Plans++ // voids a plan that was made before the pause
	named := func(s sched.Pause) bool { return s == c.Scope || !c.On && c.Scope == sched.Pause{} }
	for _, pause := range t.site.Pauses {
		if !c.On && named(pause) {
			t.restartTimeouts(pause)
		}
	}
	t.site.Pauses = slices.DeleteFunc(t.site.Pauses, named)
	if c.On {
		t.site.Pauses = append(t.site.Pauses, c.Scope)
	}
	return nil
}

// Paused reports whether a pause stops the jobs of a lane.
func (s *Site) Paused(l job.Lane) bool {
	return slices.ContainsFunc(s.Pauses, func(p sched.Pause) bool { return p.Covers(l) })
}
