package queue

import (
	"testing"

	"gridms/queue/job"
	"gridms/test/testutil"
)

// The scheduler gives a whole slot to a job whose lane names a DM.
func TestTheSnapshotTellsWhichRunningJobsAreAttached(t *testing.T) {
	pulled := job.Job{Request: job.Request{Kind: job.Store}, State: job.Running, Node: "dm1"}
	attached := pulled
	attached.Attached, attached.Client.Node = true, "dm1"

	running := rows{active: []job.Job{pulled, attached}}.snapshot(&overview{}).Running
	testutil.Equal(t, "the DM in the lane of a store", running[0].Lane.Node, "")
	testutil.Equal(t, "the DM in the lane of an upload", running[1].Lane.Node, "dm1")
}
