package nfs

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"gridms/test/site"
)

// An nfsSite is a guest with the kernel's NFS server and three DMs. Each DM has a
// network, a host name and mounts of its own, which makes it a client of its own.
type nfsSite struct {
	*guest
	export string // the directory on the server that the DMs have mounted
}

// The server's file systems. An ext4 with small inodes keeps times in whole seconds.
const (
	fineTimes    = "/export"
	wholeSeconds = "/export/seconds"
)

func startServer(t *testing.T) *nfsSite {
	s := &nfsSite{guest: newGuest(t, 3)}
	s.Configure("disk.records = true") // for keepRecords to find
	s.onHost("mkfs.xfs -q %s; mkfs.ext4 -q -I 128 %s", s.addDisk(), s.addDisk())
	s.boot()
	s.run(`for module in $(cat /modules/nfs); do insmod /modules/$module; done
		mkdir -p %[1]s; mount -t xfs /dev/vda %[1]s
		mkdir -p %[2]s; mount -t ext4 /dev/vdb %[2]s
		mkdir -p %[3]s /var/lib/nfs/v4recovery /run/rpcbind; touch /var/lib/nfs/etab /var/lib/nfs/rmtab
		printf 'tcp 6 TCP\nudp 17 UDP\n' >/etc/protocols; printf 'sunrpc 111/tcp rpcbind\nsunrpc 111/udp rpcbind\n' >/etc/services
		mount -t nfsd nfsd /proc/fs/nfsd
		/sbin/rpcbind
		/sbin/exportfs -i -o rw,sync,no_root_squash,no_subtree_check,fsid=0 '%[4]s.0/24:%[1]s'
		/sbin/exportfs -i -o rw,sync,no_root_squash,no_subtree_check,fsid=1 '%[4]s.0/24:%[2]s'
		/sbin/rpc.mountd
		/sbin/rpc.nfsd --port 2049 --grace-time 10 4
		/sbin/ip link add name switch up type bridge`, fineTimes, wholeSeconds, s.Root, s.subnet)

	for i, dm := range s.DMs {
		s.run(`unshare -n -u -m sh -c 'hostname %[1]s; echo $$ >/run/%[1]s.machine; exec sleep 1000000' &
			until [ -s /run/%[1]s.machine ]; do sleep 0.1; done
			/sbin/ip link add %[1]s up master switch type veth peer name eth0 netns $(cat /run/%[1]s.machine)
			%[2]s sh -ec 'ip link set lo up; ip address add %[3]s/24 dev eth0; ip link set eth0 up'`, dm.Name, on(dm), s.ip(i+1))
	}
	// The guest's own address moves to the switch, which keeps its hardware address.
	s.run(`/sbin/ip link set switch address $(cat /sys/class/net/eth0/address)
		/sbin/ip link set eth0 master switch
		ip address add %[1]s/24 dev switch; ip address del %[1]s/24 dev eth0`, s.ip(100))
	return s
}

// on returns the words that run a command on a DM.
func on(dm *site.DM) string {
	return fmt.Sprintf("nsenter -n -u -m -t $(cat /run/%s.machine)", dm.Name)
}

// mount gives these DMs a new, empty archive, until the test ends.
func (s *nfsSite) mount(fileSystem, options string, dms ...*site.DM) {
	s.t.Helper()
	s.export = strings.TrimSpace(s.run("mktemp -d -p %s", fileSystem))
	remote := s.export
	if strings.Contains(options, "vers=4") {
		remote = strings.TrimPrefix(remote, fineTimes)
	} else {
		options += ",nolock" // the guest has no lock daemon
	}
	for _, dm := range dms {
		s.run("%s mount -t nfs -o %s,addr=%s %[3]s:%s %s", on(dm), options, s.ip(100), remote, s.Root)
		s.t.Cleanup(func() { s.run("%s umount -l %s", on(dm), s.Root) })
	}
}

func (s *nfsSite) keepRecords(keep bool) {
	s.run(`sed -i 's/^ *records = .*/records = %v/' %s`, keep, s.ConfigFile())
}

// startCluster starts the daemons with empty queues, until the test ends.
func (s *nfsSite) startCluster() {
	s.t.Helper()
	s.run("rm -rf /state /run/*.log")
	for _, dm := range s.DMs {
		s.launch(dm, on(dm))
		s.t.Cleanup(func() { s.kill(dm) })
	}
	s.t.Cleanup(s.showLogs)
	s.awaitCluster()
}

func (s *nfsSite) kill(dm *site.DM) {
	s.run("pid=$(cat /run/%s.pid); kill -9 $pid; while grep -qs gridmsd /proc/$pid/task/*/cmdline; do sleep 0.1; done", dm.Name)
}

// turnTo leaves all jobs to one DM, and returns a client of that DM.
func (s *nfsSite) turnTo(chosen *site.DM) site.Client {
	s.t.Helper()
	c := s.client(chosen)
	c.Run("undrain", chosen.Name).Want(0)
	for _, dm := range s.DMs {
		if dm != chosen {
			c.Run("drain", dm.Name).Want(0)
		}
	}
	return c
}

// onServer returns where the server itself, past all caches, has a file of the archive.
func (s *nfsSite) onServer(name string) string { return path.Join(s.export, name) }

// subtest runs a part of the test, with the same guest.
func (s *nfsSite) subtest(name string, part func(s *nfsSite)) {
	s.t.Run(name, func(t *testing.T) {
		g := *s.guest
		g.t = t
		part(&nfsSite{guest: &g})
	})
}
