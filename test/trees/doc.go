// Package trees tests work on whole directories: -r, the inventory, quotas, scrubbing and the trash.
package trees
