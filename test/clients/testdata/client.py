"""Drives paramiko and scp.py: client.py HOST PORT USER KEY KNOWN_HOSTS ACTION ARGS..."""

import contextlib
import os
import shutil
import sys

import paramiko
import scp

host, port, user, key, known_hosts, action, *args = sys.argv[1:]
ssh = paramiko.SSHClient()
ssh.load_host_keys(known_hosts)
ssh.connect(host, int(port), user, pkey=paramiko.Ed25519Key(filename=key), allow_agent=False, look_for_keys=False)


def put(directory, *sources):
    """Each file has a channel of its own, and a command follows its close at once."""
    for source in sources:
        with ssh.open_sftp() as sftp:
            sftp.put(source, directory + "/" + os.path.basename(source))
        assert ssh.exec_command("true")[1].channel.recv_exit_status() == 0


def put_carelessly(directory, *sources):
    """Looks at no answer that paramiko lets a program skip, and then only at the size."""
    sftp = ssh.open_sftp()
    for source in sources:
        target = directory + "/" + os.path.basename(source)
        with open(source, "rb") as local, sftp.open(target, "w") as remote:
            remote.set_pipelined()
            with contextlib.suppress(OSError):
                shutil.copyfileobj(local, remote)
        assert sftp.stat(target).st_size == os.path.getsize(source)


def get(source, target):
    ssh.open_sftp().get(source, target)


def write_at(path, mode, *offsets):
    with ssh.open_sftp().open(path, mode) as remote:
        for offset in offsets:
            remote.seek(int(offset))
            remote.write(b"hello")


def alternate_channels(rounds):
    for _ in range(int(rounds)):
        ssh.open_sftp().close()
        assert ssh.exec_command("echo hello")[1].read() == b"hello\n"


def scp_put(directory, *sources):
    for source in sources:
        scp.SCPClient(ssh.get_transport(), socket_timeout=120).put(source, directory)


def scp_get(source, target):
    scp.SCPClient(ssh.get_transport(), socket_timeout=120).get(source, target)


globals()[action](*args)
ssh.close()
