// Command dmsim is "gridmsd dmsim" without the rest of gridmsd. A site's daemons
// run it several times a second, and this one starts much sooner.
package main

import (
	"os"

	"gridms/dmf/dmsim"
)

func main() { os.Exit(dmsim.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
