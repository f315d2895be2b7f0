// Package clients tests real scp and SFTP clients against the gateway, and against a
// stock sshd for comparison.
package clients
