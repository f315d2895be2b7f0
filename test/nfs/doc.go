// Package nfs tests GridMS inside a Linux guest under qemu, for what only a kernel
// of its own can show: the caches of separate NFS clients, and a real power cut.
// docs/dev/testing.md says how to run the long forms.
package nfs
