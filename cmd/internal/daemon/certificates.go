package daemon

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gridms/etc/hostkeys"
)

// certificateInterval is how often a daemon checks its own certificates, which expire and are renewed without a reload.
const certificateInterval = 5 * time.Second

// identities returns the DM's own keys: its host keys, and the mover's if it has one.
func (k keyFiles) identities() []*hostkeys.Identity {
	own := slices.Clone(k.gateway.HostKeys())
	if mover := k.hosts.Identity(); mover != nil {
		own = append(own, mover)
	}
	return own
}

// checkCertificateFiles returns an error for each certificate file that exists, but could not be used. A DM may
// start like that. A reload must not go on, since it would drop the last good certificate, which the old keys hold.
func (k keyFiles) checkCertificateFiles() error {
	var errs []error
	for _, id := range k.identities() {
		if id.LoadError() != nil {
			errs = append(errs, fmt.Errorf("%w; sign the key again, or remove the file to do without a certificate", id.LoadError()))
		}
	}
	return errors.Join(errs...)
}

// checkStillCertified returns an error for each certificate that the old keys had, and k has not.
func (k keyFiles) checkStillCertified(old keyFiles) error {
	var errs []error
	for _, id := range k.identities() {
		errs = append(errs, each(old.identities(), id.CheckStillCertified)...)
	}
	return errors.Join(errs...)
}

// certificateError returns the faults of the bad certificates in one line, or "".
func (k keyFiles) certificateError() string {
	var faults []string
	for _, id := range k.identities() {
		if err := id.CheckCertificate(); err != nil {
			faults = append(faults, fmt.Sprintf("%.300s", err))
		}
	}
	return strings.Join(faults, "; ")
}

// reportCertificates lets every DM's status show a bad certificate of this one. Like reload, it runs only in Serve's loop.
func (d *daemon) reportCertificates() {
	settings := d.queue.Settings()
	settings.CertificateError = d.keys.certificateError()
	d.queue.Reload(settings)
}
