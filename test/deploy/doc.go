// Package deploy tests GridMS as a site gets it: the packages, the service under a
// real systemd, and the procedures of docs/install.md and docs/operating.md.
package deploy
