package main

import (
	"fmt"
	"os"

	"gridms/mover/direct"
	"gridms/queue/job"
)

const agentUsage = `Usage: gridms agent [FOLDER…]

Serves this node's files to the Data Mover that started it over ssh, for the
transports direct and direct-clear. It is not for running by hand.

With FOLDERs, as in a forced command of authorized_keys, it uses only those,
whatever the Data Mover's configuration says.
`

// agent reads no client configuration, so that a faulty one stops no transfer.
func agent(folders []string) int {
	for _, folder := range folders {
		if folder == "-h" || folder == "--help" {
			fmt.Print(agentUsage)
			return 0
		}
		if _, err := job.CleanPlainPath(folder); err != nil {
			complain(fmt.Errorf("agent: %w", err))
			return job.ErrUsage.Exit()
		}
	}
	server := direct.Agent{Connection: os.Getenv("SSH_CONNECTION"), Paths: folders}
	if err := server.Serve(os.Stdin, os.Stdout); err != nil {
		complain(fmt.Errorf("agent: %w", err))
		return job.ErrFailed.Exit()
	}
	return 0
}
