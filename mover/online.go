package mover

import (
	"context"

	"gridms/mover/disk"
)

// needOnline gives tape.ErrOffline if reading f would wait for a tape.
func (a *attempt) needOnline(ctx context.Context, f *disk.File) error {
	if f.Size == 0 {
		return nil
	}
	defer a.meter.during(elsewhere)()
	return a.cfg.Tape.CheckBeforeReading(ctx, a.job.Path)
}

// unlessReleased returns verdict, unless f has gone offline while it was read.
// What was read then says nothing about the file.
func (a *attempt) unlessReleased(ctx context.Context, f *disk.File, verdict error) error {
	if f.Size == 0 {
		return verdict
	}
	defer a.meter.during(elsewhere)()
	if err := a.cfg.Tape.CheckOnline(ctx, a.job.Path)[0]; err != nil {
		return err
	}
	return verdict
}
