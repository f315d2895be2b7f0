// Package bench measures GridMS beside its peers, on the same data and in one
// run. It holds only benchmarks; the script run installs the peers and starts them.
package bench
