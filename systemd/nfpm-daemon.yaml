# Read by ./package, in the directory where it has gathered the files.
name: gridms
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
maintainer: ${MAINTAINER}
section: net
description: |-
  SSH gateway and I/O scheduler between dCache pools and a tape archive
  The daemon for each Data Mover, with its systemd units.

contents:
  - {src: gridmsd, dst: /usr/bin/gridmsd}
  - {src: systemd/gridms.service, dst: /usr/lib/systemd/system/gridms.service}
  - {src: systemd/gridms.socket, dst: /usr/lib/systemd/system/gridms.socket}
  - {src: systemd/gridms.sysusers, dst: /usr/lib/sysusers.d/gridms.conf}
  - {src: systemd/gridms.tmpfiles, dst: /usr/lib/tmpfiles.d/gridms.conf}
  - {src: systemd/setuid.conf, dst: /usr/share/gridms/setuid.conf}
  - {src: hsm-eeadm, dst: /usr/share/gridms/hsm-eeadm}
  # No file in /etc is the package's, so no upgrade or removal can touch one.
  - {type: dir, dst: /etc/gridms}
  - {type: dir, dst: /etc/gridms/service.d}
  - {type: symlink, src: /etc/gridms/service.d, dst: /usr/lib/systemd/system/gridms.service.d}
  - {type: dir, dst: /usr/share/gridms}
  - {type: tree, src: docs, dst: /usr/share/doc/gridms}
  - {src: gridmsd.8.gz, dst: /usr/share/man/man8/gridmsd.8.gz}
  - {src: gridmsd.bash, dst: /usr/share/bash-completion/completions/gridmsd}
  - {src: gridmsd.zsh, dst: /usr/share/zsh/vendor-completions/_gridmsd, packager: deb}
  - {src: gridmsd.zsh, dst: /usr/share/zsh/site-functions/_gridmsd, packager: rpm}

scripts:
  postinstall: systemd/scripts/after-install
  preremove: systemd/scripts/before-remove
  postremove: systemd/scripts/after-remove

depends: [gridms-client, systemd]
rpm:
  buildhost: localhost
