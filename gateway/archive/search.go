package archive

import (
	"context"
	"errors"
	"path"
	"slices"
	"strconv"

	"gridms/queue"
	"gridms/queue/job"
)

type (
	// A Search selects jobs for a person to look at.
	Search = queue.Search
	// Found is the result of a Search.
	Found = queue.Found
)

// MaxSearched is the most jobs that a Search goes through.
const MaxSearched = queue.MaxSearched

// Search finds jobs with a bounded amount of work. A relative s.Path starts at the root of the shared disk.
func (m *Monitor) Search(ctx context.Context, s Search) (_ Found, err error) {
	if s.Path != "" {
		if s.Path, err = (rights{dir: m.archive.site.Load().root}).absolute(s.Path); err != nil {
			return Found{}, err
		}
	}
	return m.archive.queue.Search(ctx, s)
}

// Recognized says what a word stands for at this site. It may be several things at once.
type Recognized struct {
	Job, Name        bool // a job in the queue or the history has this id, or this name
	FES, User, Group bool
	Path             bool // it is on the shared disk, whether or not there is such a file
}

// Recognize returns what word stands for.
func (m *Monitor) Recognize(word string) (Recognized, error) {
	s, q := m.archive.site.Load(), m.archive.queue
	_, configured := s.users[word]
	r := Recognized{
		FES:   s.fes[word] != nil || q.Census().UnfinishedByFES()[word] > 0,
		User:  configured || len(q.Census().TotalsOf(word)) > 0,
		Group: slices.Contains(s.groupNames(), word),
		Path:  path.IsAbs(word) && job.Within(path.Clean(word), s.root),
	}
	if id, err := strconv.ParseInt(word, 10, 64); err == nil {
		_, err := q.Job(job.ID(id))
		if err != nil && !errors.Is(err, job.ErrNotFound) {
			return r, err
		}
		r.Job = err == nil
	}
	for _, err := range q.Jobs(job.Filter{Name: word, Limit: 1}) {
		if err != nil {
			return r, err
		}
		r.Name = true
	}
	return r, nil
}
