# Alert rules for Prometheus; docs/monitoring.md explains the metrics.
#
# They expect one scrape job for each cluster, with a name that begins with
# "gridms". Every DM reports gridms_cluster_*, so those are taken with
# "without (instance)" and alert once. Suit the times to your site.
groups:
  - name: gridms-health
    rules:
      # Every problem that "status" shows raises an alert. This one has the
      # problem's own severity, and covers the kinds without an alert below.
      - alert: GridMSProblem
        expr: |
          max without (instance) (max_over_time(gridms_cluster_problem{
            kind!~"no_leader|queue_halted|dm_down|clock_skew|clock_jumped|configs_differ|reload_failed",
            kind!~"damaged_file|bad_volume|not_on_tape|scrub_late|hsm_fails|hints_unreadable",
            kind!~"no_room|disk_missing|near_quota|quota_not_counted|fes_unreachable"
          }[2m])) == 1
        for: 10m
        annotations:
          summary: "GridMS has a problem of the kind {{ $labels.kind }}."
          description: "For what to do, run: status"
          runbook: "monitoring.md#health"

  - name: gridms-data
    rules:
      - alert: GridMSDamagedFiles
        expr: max without (instance) (last_over_time(gridms_damaged_files[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Archived files are damaged: {{ $value }}."
          description: "Keep every other copy of them. Run: damaged"
          runbook: "operating.md#a-damaged-file"
      - alert: GridMSMismatch
        expr: max without (instance) (increase(gridms_cluster_mismatches_total{kind!="store"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.kind }} found a wrong size or checksum, so an archived file may be damaged."
          description: "Run: jobs --state failed --kind {{ $labels.kind }}"
      - alert: GridMSSourceMismatch
        expr: max without (instance) (increase(gridms_cluster_mismatches_total{kind="store"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A store found a wrong size or checksum, so a file on a FES node may be damaged."
          description: "Nothing was archived. Run: jobs --state failed --kind store"
      - alert: GridMSNotOnTape
        expr: max without (instance) (last_over_time(gridms_cluster_oldest_unmigrated_age_seconds[5m])) > 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A file that was stored {{ $value | humanizeDuration }} ago has no tape copy."
          description: "The dashboard of the leader names it. Look at the HSM's migration policy and its drives."
      - alert: GridMSBadTape
        expr: max without (instance) (last_over_time(gridms_cluster_bad_volumes[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Tapes cannot be read: {{ $value }}."
          description: "Keep every other copy of their files. Run: tapes"
          runbook: "tapes.md#a-bad-tape"
      - alert: GridMSScrubLate
        expr: max without (instance) (last_over_time(gridms_cluster_scrub_late[5m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The scrub does not check every file within its period."
          description: "Run: status"
          runbook: "scrub.md#progress"
      - alert: GridMSAuditLogFails
        expr: increase(gridms_dm_audit_lost_lines_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log."
          description: "The daemon's own log has the cause and the lines."

  - name: gridms-cluster
    rules:
      - alert: GridMSUnreachable
        expr: max without (instance) (up{job=~"gridms.*"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No DM answers a scrape."
      - alert: GridMSNoQuorum
        expr: max without (instance) (gridms_dm_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No DM knows a leader, so no job is accepted or started."
          description: "Start the DMs that are down, and look at the network between them."
      - alert: GridMSNodeDown
        expr: max without (instance) (gridms_cluster_node_up) == 0 unless max without (instance) (gridms_cluster_node_draining) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is down, and was not drained."
      - alert: GridMSQueueHalted
        expr: gridms_dm_replica_ok == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its copy of the queue."
          description: "Its state disk may be full. Run: status"
      - alert: GridMSLeaderFlaps
        expr: sum without (instance) (increase(gridms_dm_raft_terms_led_total[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: "The leader has changed more than five times in an hour."
          description: "Look for a slow state disk or network, or raise cluster.election_timeout."
      - alert: GridMSConfigsDiffer
        # A * after a digest marks a DM that needs a restart, which is another problem.
        expr: |
          count without (digest) (count without (instance, node, version) (
            label_replace(gridms_dm_info, "digest", "$1", "digest", "(.*)[*]")
          )) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The DMs run different configs or keys, so a revoked key may still log in."
          description: "Give them the same files. Run: reload"
          runbook: "operating.md#change-the-config"
      - alert: GridMSReloadFailed
        expr: gridms_dm_reload_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not reload, and keeps its old config and keys."
          description: "It may not start again until that is mended. Run: reload"
          runbook: "operating.md#change-the-config"
      - alert: GridMSClockSkew
        expr: max without (instance) (abs(gridms_cluster_node_clock_skew_seconds)) > 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.node }} is {{ $value | humanizeDuration }} from the cluster's time."
          description: "Synchronize the clocks of all DMs. Run: nodes"
      - alert: GridMSClockJumped
        expr: max without (instance) (abs(gridms_cluster_clock_jump_seconds)) > 0
        labels: {severity: warning}
        annotations:
          summary: "The cluster's time has jumped by {{ $value | humanizeDuration }}."
          description: "Nothing expires early for that. See that the DMs' clocks are right."

  - name: gridms-work
    rules:
      - alert: GridMSDiskMissing
        expr: min without (instance) (gridms_cluster_node_disk_ok) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The shared disk is not mounted on {{ $labels.node }}, or hangs."
      - alert: GridMSDiskAlmostFull
        expr: min without (instance) ((gridms_cluster_disk_free_bytes - gridms_cluster_disk_keep_free_bytes) / gridms_cluster_disk_size_bytes) < 0.02
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Less than 2% of the shared disk is left for jobs."
          description: "See whether the HSM copies files to tape, since only those can be released."
      - alert: GridMSNoRoom
        expr: max without (instance) (last_over_time(gridms_cluster_disk_no_room[5m])) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Jobs wait for space on the shared disk, and no room can be made."
          description: "For the cause, run: status"
      - alert: GridMSDMFFails
        expr: min without (instance) (gridms_cluster_node_dmf_ok) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The HSM's commands fail on {{ $labels.node }}."
          description: "Stores go on, and recalls wait. Run: status"
      - alert: GridMSRecallSlow
        expr: max without (instance) (gridms_cluster_oldest_recall_age_seconds) > 12 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A recall has taken {{ $value | humanizeDuration }} so far."
          description: "Run: jobs --state recalling"
      - alert: GridMSHintsUnreadable
        expr: gridms_dm_hints_ok == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read the tape hints."
          description: "Recalls go on, and may take more mounts. Run: status"
      - alert: GridMSFESUnreachable
        expr: max without (instance) (gridms_cluster_fes_unreachable_seconds) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.fes }} cannot be reached."
          description: "Its jobs wait, for up to queue.pool_timeout. Run: pools"
          runbook: "pools.md#a-pool-that-cannot-be-reached"
      # A job with the code "failed" has used up its retries. The other codes are mostly
      # a user's mistake, so it takes more of them. Mismatches have alerts of their own.
      - alert: GridMSJobsFail
        expr: |
          max without (instance) (increase(gridms_cluster_failures_total{code="failed"}[1h])) > 0
          or max without (instance) (increase(gridms_cluster_failures_total{code!~"failed|mismatch"}[1h])) >= 10
        labels: {severity: warning}
        annotations:
          summary: "Jobs have failed with the code {{ $labels.code }} in the last hour."
          description: "Run: jobs --summary --since 2h"
          runbook: "daily.md#what-failed-last-night"
      - alert: GridMSJobsWaitLong
        expr: max without (instance) (gridms_cluster_oldest_job_age_seconds{state="queued"}) > 24 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} that was submitted {{ $value | humanizeDuration }} ago is still queued."
          description: "Run: status"
      - alert: GridMSGroupNearQuota
        expr: max without (instance) (gridms_cluster_group_bytes / gridms_cluster_group_max_bytes) >= 0.9 or max without (instance) (gridms_cluster_group_files / gridms_cluster_group_max_files) >= 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The group {{ $labels.group }} has used {{ $value | humanizePercentage }} of its quota."
          description: "Stores beyond the quota fail. Run: holdings"
      - alert: GridMSQuotaNotCounted
        expr: max without (instance) (gridms_cluster_group_counted) == 0 and max without (instance) (gridms_cluster_group_max_bytes or gridms_cluster_group_max_files)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The group {{ $labels.group }} has a quota, and not all of its files are counted."
          description: "Its stores may wait, or pass the quota. Run: status"
