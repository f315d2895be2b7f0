version: "2"

run:
  build-tags: [faults]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - godox
    - makezero
    - misspell
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - wastedassign

  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go$
        linters: [errcheck]

  settings:
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disable-stuttering-check, disable-checks-on-methods, disable-checks-on-constants]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: var-naming
          arguments: [[], [], [{skip-package-name-checks: true}]]

    # Imports run down this list, never up: each rule names all of ours that its
    # packages may import. A name also admits the packages below it, unless it
    # ends in $. The client programs and what they import are the light packages.
    # Doors reach the queue, the disk and the HSM only through gateway/archive; they
    # may import queue/job and dmf/hsm for the names of jobs and states.
    depguard:
      rules:
        daemon:
          list-mode: lax
          files: ["**/cmd/internal/daemon/**", "!$test"]
          allow: [gridms/cmd/internal/keyfile, gridms/cmd/internal/version, gridms/gateway, gridms/mover, gridms/queue, gridms/dmf, gridms/checksum, gridms/etc]
          deny: &upward [{pkg: gridms, desc: imports run down the layers}]
        gateway:
          list-mode: lax
          files: ["**/gateway/*.go", "!$test"]
          allow: [gridms/gateway/, gridms/queue/job, gridms/checksum, gridms/etc]
          deny: *upward
        shell:
          list-mode: lax
          files: ["**/gateway/shell/**", "!$test"]
          allow: [gridms/gateway/shell/internal, gridms/gateway/command, gridms/gateway/sshftp, gridms/gateway/scp, gridms/gateway/sftpd, gridms/gateway/web, gridms/gateway/archive, gridms/gateway/client, gridms/queue/job, gridms/dmf/hsm$, gridms/checksum, gridms/etc]
          deny: *upward
        tool:
          list-mode: lax
          files: ["**/gateway/shell/internal/tool/*.go", "!$test"]
          allow: [gridms/gateway/shell/internal/mask, gridms/gateway/archive, gridms/dmf/hsm$, gridms/checksum, gridms/etc]
          deny: *upward
        command:
          list-mode: lax
          files: ["**/gateway/command/**", "!$test"]
          allow: [gridms/gateway/command/internal, gridms/gateway/sshftp, gridms/gateway/scp, gridms/gateway/sftpd, gridms/gateway/web, gridms/gateway/archive, gridms/gateway/client, gridms/queue/job, gridms/checksum, gridms/etc]
          deny: *upward
        doors:
          list-mode: lax
          files: ["**/gateway/sshftp/*.go", "**/gateway/scp/*.go", "**/gateway/sftpd/*.go", "**/gateway/web/*.go", "!$test"]
          allow: [gridms/gateway/archive, gridms/gateway/audit, gridms/gateway/client, gridms/mover/gridftp, gridms/mover/sftpwire, gridms/queue/job, gridms/checksum, gridms/etc]
          deny: *upward
        archive:
          list-mode: lax
          files: ["**/gateway/archive/*.go", "!$test"]
          allow: [gridms/gateway/audit, gridms/gateway/client, gridms/mover, gridms/queue, gridms/dmf/hsm$, gridms/checksum, gridms/etc]
          deny: *upward
        audit:
          list-mode: lax
          files: ["**/gateway/audit/*.go", "!$test"]
          allow: [gridms/queue/job, gridms/etc]
          deny: *upward
        steward:
          list-mode: lax
          files: ["**/mover/steward/*.go", "!$test"]
          allow: [gridms/mover, gridms/queue, gridms/checksum, gridms/etc]
          deny: *upward
        mover:
          list-mode: lax
          files: ["**/mover/*.go", "!$test"]
          allow: [gridms/mover/tape, gridms/mover/fes, gridms/mover/direct, gridms/mover/gridftp, gridms/mover/disk, gridms/queue, gridms/checksum, gridms/etc]
          deny: *upward
        tape:
          list-mode: lax
          files: ["**/mover/tape/*.go", "!$test"]
          allow: [gridms/mover/tape/hints, gridms/mover/disk, gridms/queue, gridms/dmf/hsm$, gridms/checksum, gridms/etc]
          deny: *upward
        fes:
          list-mode: lax
          files: ["**/mover/fes/**", "!$test"]
          allow: [gridms/mover/fes/internal, gridms/mover/direct, gridms/mover/gridftp, gridms/mover/sftpwire, gridms/mover/disk, gridms/queue, gridms/checksum, gridms/etc]
          deny: *upward
        gridftp:
          list-mode: lax
          files: ["**/mover/gridftp/*.go", "**/mover/sftpwire/*.go", "!$test"]
          allow: [gridms/mover/disk, gridms/queue, gridms/checksum, gridms/etc]
          deny: *upward
        disk:
          list-mode: lax
          files: ["**/mover/disk/*.go", "!$test"]
          allow: [gridms/mover/internal, gridms/queue, gridms/checksum, gridms/etc]
          deny: *upward
        queue:
          list-mode: lax
          files: ["**/queue/*.go", "!$test"]
          allow: [gridms/queue/, gridms/checksum, gridms/etc]
          deny: *upward
        cluster:
          list-mode: lax
          files: ["**/queue/cluster/*.go", "!$test"]
          allow: [gridms/queue/job, gridms/checksum, gridms/etc]
          deny: *upward
        ledger:
          list-mode: lax
          files: ["**/queue/ledger/*.go", "!$test"]
          allow: [gridms/queue/sched, gridms/queue/job, gridms/checksum, gridms/etc]
          deny: *upward
        simulate:
          list-mode: lax
          files: ["**/queue/simulate/*.go", "!$test"]
          allow: [gridms/queue/sched, gridms/queue/job, gridms/checksum, gridms/etc]
          deny: *upward
        sched:
          list-mode: lax
          files: ["**/queue/sched/*.go", "!$test"]
          allow: [gridms/queue/job, gridms/checksum, gridms/etc]
          deny: *upward
        dmsim:
          list-mode: lax
          files: ["**/dmf/dmsim/*.go", "!$test"]
          allow: [gridms/dmf$, gridms/dmf/hsm$, gridms/checksum, gridms/etc]
          deny: *upward
        front:
          list-mode: lax
          files: ["**/dmf/dmsim/front/*.go"]
          allow: [gridms/dmf/dmsim$, gridms/dmf/hsm$]
          deny: *upward
        hsmtest:
          list-mode: lax
          files: ["**/dmf/hsm/hsmtest/*.go"]
          allow: [gridms/dmf/hsm$]
          deny: *upward
        dmf:
          list-mode: lax
          files: ["**/dmf/*.go", "**/dmf/scoutam/*.go", "**/dmf/lustre/*.go", "**/dmf/program/*.go", "**/dmf/internal/**", "!$test"]
          allow: [gridms/dmf/internal, gridms/dmf/hsm$, gridms/checksum, gridms/etc]
          deny: *upward
        hsm:
          list-mode: lax
          files: ["**/dmf/hsm/*.go", "!$test"]
          allow: [gridms/checksum, gridms/etc]
          deny: *upward
        light:
          list-mode: lax
          files: ["**/cmd/gridms/*.go", "**/cmd/gridms-dcache/*.go", "**/gateway/client/*.go", "**/mover/direct/*.go", "**/mover/internal/cache/*.go", "!$test"]
          allow: [gridms/cmd/internal/version, gridms/gateway/client, gridms/mover/direct, gridms/mover/internal, gridms/queue/job, gridms/checksum, gridms/etc]
          deny: *upward
        job:
          list-mode: lax
          files: ["**/queue/job/*.go", "!$test"]
          allow: [gridms/checksum, gridms/etc]
          deny: *upward
        checksum:
          list-mode: lax
          files: ["**/checksum/*.go", "!$test"]
          allow: [gridms/etc]
          deny: *upward
        etc:
          list-mode: lax
          files: ["**/etc/*.go", "**/etc/accounts/*.go", "!$test"]
          deny: *upward

        no-ledger:
          list-mode: lax
          files: ["**/gateway/**"]
          deny: [{pkg: gridms/queue/ledger, desc: call a named method of the queue}]
        metrics:
          list-mode: lax
          files: ["!**/gateway/web/*.go", "!$test"]
          deny: [{pkg: github.com/prometheus, desc: only gateway/web knows Prometheus}]
        no-interpreter:
          list-mode: lax
          deny: [{pkg: mvdan.cc/sh/v3/interp, desc: it reaches the host past its handlers}]
        no-test-code:
          list-mode: lax
          files: ["!**/test/**", "!**/testdm/**", "!$test"]
          deny: [{pkg: gridms/test, desc: the product never imports its test harness}, {pkg: gridms/dmf/dmsim/front, desc: the fronts are for tests only}]
