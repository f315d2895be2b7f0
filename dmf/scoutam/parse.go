package scoutam

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"gridms/dmf/hsm"
)

// A file is the reply to GET /v1/file. json.Number accepts a number or a string; ScoutAM uses both.
type file struct {
	ArchiveDone   *bool       `json:"archdone"`
	OfflineBlocks json.Number `json:"offlineblocks"`
	Size          json.Number `json:"size"`
	Copies        []struct {
		Sections []struct {
			Volume string `json:"volume"`
		} `json:"sections"`
	} `json:"copies"`
}

// parseFile converts a reply of GET /v1/file to an hsm.Status. It fails if the reply is
// incomplete, or gives a size other than size, which the file has on the shared disk.
func parseFile(body []byte, size int64) (hsm.Status, error) {
	var f file
	if err := json.Unmarshal(body, &f); err != nil {
		return hsm.Status{}, fmt.Errorf("the answer is not understood: %w", err)
	}
	offline, err := strconv.ParseUint(f.OfflineBlocks.String(), 10, 64)
	if err != nil || f.ArchiveDone == nil || f.Size == "" {
		return hsm.Status{}, errors.New("the answer lacks archdone, offlineblocks or size")
	}
	if f.Size.String() != strconv.FormatInt(size, 10) {
		return hsm.Status{}, fmt.Errorf("the answer is about a file of %.30s bytes, and ours has %d; check server_root in [scoutam]", f.Size, size)
	}

	// archdone may also be true if ScoutAM's policy asks for no copy, so require at least one.
	onTape := *f.ArchiveDone && len(f.Copies) > 0
	status := hsm.Status{Volume: f.volume()}
	switch {
	case offline == 0 && onTape:
		status.State = hsm.DiskAndTape
	case offline == 0:
		status.State = hsm.DiskOnly
	case onTape:
		status.State = hsm.TapeOnly
	case len(f.Copies) > 0:
		status.State = hsm.PartlyOffline
	default:
		status.State, status.Lost, status.RecallError = hsm.Invalid, true, "it is offline, and has no copy"
	}
	return status, nil
}

// volume returns the volume of the first section of the first copy that names one, or "".
func (f file) volume() string {
	for _, c := range f.Copies {
		if len(c.Sections) > 0 && c.Sections[0].Volume != "" {
			return c.Sections[0].Volume
		}
	}
	return ""
}

// parseFSID reads the reply to GET /v1/filesystems, and returns the id of the innermost file
// system that holds dir, a path on the server.
func parseFSID(body []byte, dir string) (fsid string, _ error) {
	var answer struct {
		FileSystems []struct {
			FSID  string `json:"fsid"`
			Mount string `json:"mount"`
		} `json:"fsids"`
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return "", fmt.Errorf("the list of file systems is not understood: %w", err)
	}
	var mounts []string
	var innermost string
	for _, fs := range answer.FileSystems {
		mounts = append(mounts, fs.Mount)
		if _, within := below(fs.Mount, dir); within && len(fs.Mount) > len(innermost) {
			fsid, innermost = fs.FSID, fs.Mount
		}
	}
	if fsid == "" {
		return "", fmt.Errorf("ScoutAM has no file system that holds %s, only %.200q; check server_root in [scoutam]", dir, mounts)
	}
	return fsid, nil
}
