package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gridms/queue/job"
)

// reloadTimeout lets a DM give up on a hung config file twice, since it may have another reload to finish first.
const reloadTimeout = 30 * time.Second

// Reloaded is the outcome of asking one DM to read its config again.
type Reloaded struct {
	Node    string
	Digest  string   // of the config that is now in force; empty if the DM did not answer
	Pending []string // the changed config keys that take effect only after a restart
	Warning string   // what the DM has skipped in its files
	Error   string   // why the DM has not reloaded
}

// ReloadAll calls Config.Reload on all members at once, and returns their outcomes in order of name.
// It needs no leader.
func (c *Cluster) ReloadAll(ctx context.Context) ([]Reloaded, error) {
	if !c.isMember(c.store.id) {
		return nil, job.Errorf(job.ErrImpossible, "%s is not a member of a cluster; ask another DM, or run systemctl reload gridms on each", c.cfg.Node)
	}
	members := c.Members()
	outcomes := make([]Reloaded, len(members))
	var calls sync.WaitGroup
	for i, m := range members {
		calls.Go(func() {
			outcomes[i] = c.reloadMember(ctx, m.Name)
			outcomes[i].Node = m.Name
		})
	}
	calls.Wait()
	return outcomes, nil
}

func (c *Cluster) reloadMember(ctx context.Context, name string) (outcome Reloaded) {
	var err error
	if name == c.cfg.Node {
		outcome, err = c.reload(ctx, struct{}{})
	} else {
		server, _ := c.serverNamed(name)
		err = c.call(ctx, c.locate(server.ID), opReload, struct{}{}, &outcome)
	}
	switch {
	case errors.Is(err, errUnanswered):
		return Reloaded{Error: fmt.Sprintf("%v; if it is down, it reads the config when it starts", err)}
	case err != nil:
		return Reloaded{Error: fmt.Sprintf("%v; run systemctl reload gridms there", err)}
	}
	return outcome
}

func (c *Cluster) reload(ctx context.Context, _ struct{}) (Reloaded, error) {
	if c.cfg.Reload == nil {
		return Reloaded{}, fmt.Errorf("%s has no config to reload", c.cfg.Node)
	}
	return c.cfg.Reload(ctx), nil
}
