package audit

import (
	"bytes"
	"context"
	"log/slog"

	"gridms/queue/job"
)

// Jobs records the outcomes of finished jobs. Every DM records every job as it applies the Raft
// log, because the leader might crash before it has written the line.
func (l *Log) Jobs(finished []job.Job) {
	const piece = minFileSize / 4 // bytes per write; kept small, since a file rotates only between writes
	var lines bytes.Buffer
	logger := newLogger(&lines, l.main.dm)
	for i := range finished {
		recordJob(logger, &finished[i])
		if lines.Len() >= piece || i == len(finished)-1 {
			_, _ = lines.WriteTo(l.main) // a logFile reports its own failures
		}
	}
}

// recordJob writes the audit line of a finished job, with the same keys as "jobs --json".
func recordJob(audit *slog.Logger, j *job.Job) {
	attrs := append(make([]slog.Attr, 0, 24), slog.Int64("id", int64(j.ID)))
	text := func(key, value string) {
		if value != "" {
			attrs = append(attrs, slog.String(key, value))
		}
	}
	text("kind", string(j.Kind))
	text("state", string(j.State))
	text("user", j.User)
	text("key", j.Origin.Fingerprint())
	text("from", j.Origin.Address())
	text("group", j.Group)
	text("class", j.Class)
	text("name", j.Name)
	text("path", j.Path)
	text("to", j.To)
	text("fes", j.FES)
	text("fes_path", j.FESPath)
	if j.Size != nil {
		attrs = append(attrs, slog.Int64("size", *j.Size))
	}
	if j.State == job.Done && j.Kind.Transfers() && j.Result != nil {
		text("adler32", j.Result.Sum.String())
	}
	if j.Recursive {
		attrs = append(attrs, slog.Bool("recursive", true), slog.Int("files", j.Tree.Files),
			slog.Int("done_files", j.Tree.Done), slog.Int64("done_bytes", j.Tree.DoneBytes))
	}
	if j.Parent != 0 {
		attrs = append(attrs, slog.Int64("tree_id", int64(j.Parent)))
	}
	if j.Replace {
		attrs = append(attrs, slog.Bool("replace", true))
	}
	if j.Error != nil {
		attrs = append(attrs, slog.Group("error", "code", string(j.Error.Code), "message", j.Error.Message))
	}
	attrs = append(attrs, slog.Time("submitted_at", j.Submitted))
	if j.Attempts > 0 {
		attrs = append(attrs, slog.Time("started_at", j.Started), slog.String("node", j.Node), slog.Int("attempts", j.Attempts))
	}
	audit.LogAttrs(context.Background(), slog.LevelInfo, Job, append(attrs, slog.Time("finished_at", j.Finished))...)
}
