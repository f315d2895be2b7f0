// Package scoutam is the driver for Versity's ScoutAM. It asks for states, recalls and
// cancels through the REST interface, and migrates and releases with samcli.
//
// A state query costs one request per file, and does not show a recall or a tape copy that is in
// progress. A stat cannot replace the query, because ScoutFS counts offline blocks in st_blocks.
package scoutam

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"gridms/dmf/hsm"
	"gridms/dmf/internal/batch"
	"gridms/dmf/internal/process"
)

// maxRequest is the most files in one request to recall or cancel.
const maxRequest = 1000

// New returns a client of ScoutAM for a valid cfg, and for the files below root. It
// reads the files that cfg names, and calls nothing yet.
func New(cfg Config, root string, log *slog.Logger) (*hsm.Client, error) {
	d, err := newDriver(cfg, root)
	if err != nil {
		return nil, err
	}
	return hsm.New(d, cfg.Config, log), nil
}

// Check logs in, finds the file system that holds root, and makes sure that server_root is the same
// directory. For that it creates a hidden file in root, and removes it.
func Check(ctx context.Context, cfg Config, root string) error {
	d, err := newDriver(cfg, root)
	if err != nil {
		return err
	}
	defer d.api.http.CloseIdleConnections()
	if _, err := d.fsid(ctx); err != nil {
		return err
	}
	// A copy of the tree would answer for any existing file, and its files could pass for ours.
	probe, err := os.CreateTemp(root, ".gridms-check-") // GridMS hides names that begin so
	if err != nil {
		return fmt.Errorf("cannot try server_root: %w", err)
	}
	status, err := d.State(ctx, probe.Name())
	if status.State == "" && (err == nil || hsm.IsComplaint(err)) {
		err = errors.Join(fmt.Errorf("ScoutAM does not find a new file of %s in %s; check server_root in [scoutam]", root, d.serverRoot), err)
	}
	return errors.Join(err, probe.Close(), os.Remove(probe.Name()))
}

type driver struct {
	api              *api
	samcli           process.Command
	root, serverRoot string
	parallel         int
	onlyGridMSStages bool
}

func newDriver(cfg Config, root string) (driver, error) {
	api, err := newAPI(cfg)
	return driver{api, cfg.samcli(), root, cmp.Or(cfg.ServerRoot, root), cfg.Parallel, cfg.OnlyGridMSStages}, err
}

func (d driver) Traits() hsm.Traits {
	return hsm.Traits{
		HasTape: true, StatePerFile: true, HidesRecalls: true, HidesCopies: true, CanCancel: true, CancelsForAll: !d.onlyGridMSStages,
		Name: "ScoutAM", StateCommand: "GET /v1/file", RecallCommand: "batchstage", CancelCommand: "stagecancelfiles", MigrateCommand: "samcli",
	}
}

func (d driver) States(ctx context.Context, paths []string) (map[string]hsm.Status, error) {
	var mu sync.Mutex
	states := make(map[string]hsm.Status, len(paths))
	err := d.each(ctx, paths, func(ctx context.Context, path string) error {
		status, err := d.State(ctx, path)
		if status.State != "" {
			mu.Lock()
			defer mu.Unlock()
			states[path] = status
		}
		return err
	})
	return states, err
}

func (d driver) State(ctx context.Context, path string) (hsm.Status, error) {
	info, err := os.Lstat(path)
	onServer, within := d.serverPath(path)
	if err != nil || !info.Mode().IsRegular() || !within {
		return hsm.Status{}, nil
	}
	var status hsm.Status
	body, err := d.api.call(ctx, http.MethodGet, "/v1/file?path="+url.QueryEscape(onServer), nil)
	if err == nil {
		if status, err = parseFile(body, info.Size()); err != nil {
			err = &hsm.Complaint{Text: err.Error()}
		}
	}
	if (err == nil || hsm.IsComplaint(err)) && !status.State.Online() && !utf8.ValidString(onServer) {
		return hsm.Status{State: hsm.Invalid, RecallError: "ScoutAM takes only names in UTF-8; rename it"}, nil
	}
	return status, err
}

func (d driver) Recall(ctx context.Context, paths []string) error {
	return d.request(ctx, "/v1/request/batchstage", "path", paths)
}

func (d driver) Cancel(ctx context.Context, paths []string) error {
	return d.request(ctx, "/v1/scheduler/stagecancelfiles", "filenames", paths)
}

// request sends the files' server paths to endpoint, in the JSON field called field. It skips
// paths that are not UTF-8, because JSON encoding would turn them into the names of other files.
func (d driver) request(ctx context.Context, endpoint, field string, paths []string) error {
	paths = slices.DeleteFunc(batch.RegularFiles(paths), func(p string) bool {
		name, within := d.serverPath(p)
		return !within || !utf8.ValidString(name)
	})
	if len(paths) == 0 {
		return nil
	}
	fsid, err := d.fsid(ctx)
	if err != nil {
		return err
	}
	return batch.Send(paths, maxRequest, func(part []string) error {
		names := make([]string, len(part))
		for i, p := range part {
			names[i], _ = d.serverPath(p)
		}
		_, err := d.api.call(ctx, http.MethodPut, endpoint, map[string]any{field: names, "fsid": fsid})
		return err
	})
}

func (d driver) fsid(ctx context.Context) (string, error) {
	body, err := d.api.call(ctx, http.MethodGet, "/v1/filesystems", nil)
	if complaint, ok := errors.AsType[*hsm.Complaint](err); ok { // a failure of the call, since the request names no file
		return "", fmt.Errorf("cannot list the file systems: %s", complaint.Text)
	} else if err != nil {
		return "", err
	}
	return parseFSID(body, d.serverRoot)
}

func (d driver) Migrate(ctx context.Context, paths []string) error {
	return d.runSamcli(ctx, paths, hsm.DiskOnly, "file", "archive", "-i")
}

func (d driver) Release(ctx context.Context, paths []string) error {
	return d.runSamcli(ctx, paths, hsm.DiskAndTape, "file", "release")
}

// runSamcli runs samcli with args once for each file whose state is state. It is not documented
// whether samcli takes several files, or what it does with a file in another state.
func (d driver) runSamcli(ctx context.Context, paths []string, state hsm.State, args ...string) error {
	if len(d.samcli.Argv) == 0 {
		return nil // ScoutAM's policy does it in its own time
	}
	return d.each(ctx, paths, func(ctx context.Context, path string) error {
		if status, err := d.State(ctx, path); status.State != state {
			return err
		}
		onServer, _ := d.serverPath(path)
		out, err := d.samcli.WithArguments(ctx, []string{onServer}, args...)
		if err == nil && out.Status != 0 {
			return out.Complaint()
		}
		return err
	})
}

// each calls f for every path, d.parallel at a time. It continues after a *hsm.Complaint, and
// returns one at the end that says which files were refused. Any other error stops it.
func (d driver) each(ctx context.Context, paths []string, f func(ctx context.Context, path string) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(d.parallel)
	complaints := make([]*hsm.Complaint, len(paths))
	for i, p := range paths {
		if working.Err() != nil {
			break
		}
		group.Go(func() error {
			err := f(working, p)
			if complaint, ok := errors.AsType[*hsm.Complaint](err); ok {
				complaints[i], err = complaint, nil
			}
			return err
		})
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return err
	}
	var outcome hsm.Complaint
	for i, p := range paths {
		if complaints[i] == nil {
			outcome.Accepted = append(outcome.Accepted, p)
		} else {
			outcome.Add(p, complaints[i])
		}
	}
	return outcome.OrNil()
}

// serverPath returns the name that ScoutAM has for a file of the shared disk.
func (d driver) serverPath(path string) (_ string, within bool) {
	relative, within := below(d.root, path)
	return filepath.Join(d.serverRoot, relative), within
}

// below returns path relative to dir, and whether path is inside dir.
func below(dir, path string) (relative string, within bool) {
	relative, err := filepath.Rel(dir, path)
	return relative, err == nil && filepath.IsLocal(relative)
}
