package archive

import (
	"context"
	"slices"
	"strings"

	"gridms/queue"
	"gridms/queue/job"
)

// Reloaded is the outcome of asking one DM to read its config again.
type Reloaded = queue.Reloaded

// Reload has every DM read its config and keys again, and returns each one's outcome. It also
// returns an error unless all of them did, and have read the same.
func (c Administration) Reload(ctx context.Context) (outcomes []Reloaded, err error) {
	if _, err := c.requireRole(Admin); err != nil {
		return nil, err
	}
	err = c.Operate("reload", func() (err error) {
		if outcomes, err = c.archive.queue.ReloadAll(ctx); err != nil {
			return err
		}
		return checkReloaded(outcomes)
	})
	return outcomes, err
}

func checkReloaded(outcomes []Reloaded) error {
	var failed []string
	configs := dmsByDigest{}
	for _, r := range outcomes {
		if r.Error != "" {
			failed = append(failed, r.Node)
		}
		configs.add(strings.TrimSuffix(r.Digest, queue.RestartMark), r.Node)
	}
	if len(failed) > 0 {
		return job.Errorf(job.ErrFailed, "%s did not reload", strings.Join(failed, ", "))
	}
	if len(configs) > 1 {
		return job.Errorf(job.ErrFailed, "the DMs have read different configs or keys (%s); give them the same files, and reload again", configs)
	}
	return nil
}

// checkConfigs finds the DMs that have failed to reload, have a bad certificate, need a restart, or differ from the others.
func (f *findings) checkConfigs(st Status) {
	configs := dmsByDigest{}
	var needRestart []string
	for _, n := range st.Nodes {
		if !n.Up {
			continue
		}
		if n.ReloadError != "" {
			f.addf(ReloadFailed, n.Name, "%s could not reload, and keeps its old config and keys: %s", n.Name, n.ReloadError)
		}
		if n.CertificateError != "" {
			f.addf(BadCertificate, n.Name, "%s has a bad certificate: %s", n.Name, n.CertificateError)
		}
		if strings.HasSuffix(n.Digest, queue.RestartMark) {
			needRestart = append(needRestart, n.Name)
		}
		configs.add(strings.TrimSuffix(n.Digest, queue.RestartMark), n.Name)
	}
	f.summarize(RestartNeeded, "%d DMs need a restart to apply their config: %s", needRestart)
	for _, name := range needRestart {
		f.addf(RestartNeeded, name, "%s needs a restart to apply its config", name)
	}
	if len(configs) > 1 {
		f.addf(ConfigsDiffer, "", "the DMs run different configs or keys (%s)", configs)
	}
}

// dmsByDigest groups the names of DMs by the digest of their config.
type dmsByDigest map[string][]string

// add ignores a DM whose digest is unknown.
func (d dmsByDigest) add(digest, name string) {
	if digest != "" {
		d[digest] = append(d[digest], name)
	}
}

// String returns "dm1, dm2: 1a2b3c4d; dm3: 5e6f7a8b".
func (d dmsByDigest) String() string {
	var groups []string
	for digest, names := range d {
		groups = append(groups, strings.Join(names, ", ")+": "+digest)
	}
	slices.Sort(groups)
	return strings.Join(groups, "; ")
}
