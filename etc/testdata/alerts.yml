# For "promtool test rules". A sample is one minute. Each case lists every alert
# that fires, before the fault has lasted long enough and after.
rule_files: [../alerts.yml]
tests:
  - name: mismatches alert once for the cluster, and a restart is none
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_mismatches_total{job="gridms",instance="a",kind="restore"}', values: '0x9 1x9'}
      - {series: 'gridms_cluster_mismatches_total{job="gridms",instance="b",kind="restore"}', values: '0x9 1x9'}
      - {series: 'gridms_cluster_mismatches_total{job="gridms",instance="a",kind="store"}', values: '0x9 2x9'}
      - {series: 'gridms_cluster_mismatches_total{job="gridms",instance="a",kind="verify"}', values: '4x4 0x14'}
    promql_expr_test:
      - {expr: &firing 'count without (alertstate, job, severity) (ALERTS{alertstate="firing"})', eval_time: 9m}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="GridMSMismatch",kind="restore"}', value: 1}
          - {labels: '{alertname="GridMSSourceMismatch",kind="store"}', value: 1}
  - name: a problem alerts once, unless its kind has an alert of its own, and stops when it is over
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_problem{job="gridms",instance="a",kind="no_working_dm",severity="critical"}', values: '1x14 0x9'}
      - {series: 'gridms_cluster_problem{job="gridms",instance="b",kind="no_working_dm",severity="critical"}', values: '1x14 0x9'}
      - {series: 'gridms_cluster_problem{job="gridms",instance="a",kind="fes_full",severity="warning"}', values: '0x24'}
      - {series: 'gridms_cluster_problem{job="gridms",instance="a",kind="dm_down",severity="warning"}', values: '1x24'}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: 'ALERTS{alertstate="firing"}'
        eval_time: 11m
        exp_samples:
          - {labels: 'ALERTS{alertname="GridMSProblem",alertstate="firing",job="gridms",kind="no_working_dm",severity="critical"}', value: 1}
      - {expr: *firing, eval_time: 18m}
  - name: a file stays off tape through a change of leader
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_oldest_unmigrated_age_seconds{job="gridms",instance="a"}', values: '90000x7 stale'}
      - {series: 'gridms_cluster_oldest_unmigrated_age_seconds{job="gridms",instance="b"}', values: '_x10 90000x20'}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="GridMSNotOnTape"}', value: 1}
  - name: the state disk of one DM fills
    interval: 1m
    input_series:
      - {series: 'gridms_dm_audit_lost_lines_total{job="gridms",instance="a"}', values: '0x4 7x9'}
      - {series: 'gridms_dm_replica_ok{job="gridms",instance="a"}', values: '1x4 0x9'}
      - {series: 'gridms_dm_replica_ok{job="gridms",instance="b"}', values: '1x14'}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="GridMSAuditLogFails",instance="a"}', value: 1}
          - {labels: '{alertname="GridMSQueueHalted",instance="a"}', value: 1}
  - name: one DM is cut off, and then all
    interval: 1m
    input_series:
      - {series: 'gridms_dm_has_leader{job="gridms",instance="a"}', values: '0x14'}
      - {series: 'gridms_dm_has_leader{job="gridms",instance="b"}', values: '1x4 0x9'}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="GridMSNoQuorum"}', value: 1}
  - name: one DM stops answering, and then all
    interval: 1m
    input_series:
      - {series: 'up{job="gridms",instance="a"}', values: '0x14'}
      - {series: 'up{job="gridms",instance="b"}', values: '1x4 0x9'}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m}
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="GridMSUnreachable"}', value: 1}
  - name: of two DMs that are down, one was drained
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_node_up{job="gridms",instance="a",node="dm3"}', values: '0x9'}
      - {series: 'gridms_cluster_node_up{job="gridms",instance="b",node="dm3"}', values: '0x9'}
      - {series: 'gridms_cluster_node_up{job="gridms",instance="a",node="dm4"}', values: '0x9'}
      - {series: 'gridms_cluster_node_draining{job="gridms",instance="a",node="dm3"}', values: '0x9'}
      - {series: 'gridms_cluster_node_draining{job="gridms",instance="a",node="dm4"}', values: '1x9'}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="GridMSNodeDown",node="dm3"}', value: 1}
  - name: two DMs take the lead from each other
    interval: 1m
    input_series:
      - {series: 'gridms_dm_raft_terms_led_total{job="gridms",instance="a"}', values: '0x9 1x9 2+1x9'}
      - {series: 'gridms_dm_raft_terms_led_total{job="gridms",instance="b"}', values: '0x9 1x9 2+1x9'}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="GridMSLeaderFlaps"}', value: 1}
  - name: a reload reaches only one DM
    interval: 1m
    input_series:
      - {series: 'gridms_dm_info{job="gridms",instance="a",node="dm1",version="1",digest="x"}', values: '1x60'}
      - {series: 'gridms_dm_info{job="gridms",instance="b",node="dm2",version="2",digest="x*"}', values: '1x9 stale'}
      - {series: 'gridms_dm_info{job="gridms",instance="b",node="dm2",version="2",digest="y"}', values: '_x10 1x50'}
    promql_expr_test:
      - {expr: *firing, eval_time: 39m}
      - expr: *firing
        eval_time: 42m
        exp_samples:
          - {labels: '{alertname="GridMSConfigsDiffer"}', value: 1}
  - name: a reload fails, and a later one succeeds
    interval: 1m
    input_series:
      - {series: 'gridms_dm_reload_ok{job="gridms",instance="a"}', values: '1x4 0x9 1x9'}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="GridMSReloadFailed",instance="a"}', value: 1}
      - {expr: *firing, eval_time: 17m}
  - name: one DM loses the disk, and another DMF
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_node_disk_ok{job="gridms",instance="a",node="dm1"}', values: '1x8 0x9'}
      - {series: 'gridms_cluster_node_disk_ok{job="gridms",instance="b",node="dm1"}', values: '1x8 0x9'}
      - {series: 'gridms_cluster_node_dmf_ok{job="gridms",instance="a",node="dm2"}', values: '0x19'}
      - {series: 'gridms_cluster_node_dmf_ok{job="gridms",instance="b",node="dm2"}', values: '0x19'}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="GridMSDiskMissing",node="dm1"}', value: 1}
          - {labels: '{alertname="GridMSDMFFails",node="dm2"}', value: 1}
  - name: the disk fills up to keep_free
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_disk_size_bytes{job="gridms",instance="a"}', values: '100x60'}
      - {series: 'gridms_cluster_disk_keep_free_bytes{job="gridms",instance="a"}', values: '5x60'}
      - {series: 'gridms_cluster_disk_free_bytes{job="gridms",instance="a"}', values: '8x9 6x50'}
    promql_expr_test:
      - {expr: *firing, eval_time: 39m}
      - expr: *firing
        eval_time: 41m
        exp_samples:
          - {labels: '{alertname="GridMSDiskAlmostFull"}', value: 1}
  - name: transfers from a pool break off, but it can be reached
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_problem{job="gridms",instance="a",kind="fes_failing",severity="warning"}', values: '1x19'}
      - {series: 'gridms_cluster_fes_consecutive_failures{job="gridms",instance="a",fes="pool01"}', values: '3x19'}
      - {series: 'gridms_cluster_fes_jobs{job="gridms",instance="a",fes="pool01"}', values: '2x19'}
      - {series: 'gridms_cluster_fes_unreachable_seconds{job="gridms",instance="a",fes="pool01"}', values: '0x19'}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="GridMSProblem",kind="fes_failing"}', value: 1}
  - name: one pool is down for six minutes, and another for one
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_fes_unreachable_seconds{job="gridms",instance="a",fes="pool01"}', values: '0+60x6 0x9'}
      - {series: 'gridms_cluster_fes_unreachable_seconds{job="gridms",instance="b",fes="pool01"}', values: '0+60x6 0x9'}
      - {series: 'gridms_cluster_fes_consecutive_failures{job="gridms",instance="a",fes="pool01"}', values: '0+4x6 0x9'}
      - {series: 'gridms_cluster_fes_jobs{job="gridms",instance="a",fes="pool01"}', values: '50x6 0x9'}
      - {series: 'gridms_cluster_fes_unreachable_seconds{job="gridms",instance="a",fes="pool02"}', values: '0 60 0x14'}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="GridMSFESUnreachable",fes="pool01"}', value: 1}
      - {expr: *firing, eval_time: 7m}
  - name: one job runs out of retries, many are denied, and a few name a missing file
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_failures_total{job="gridms",instance="a",code="failed"}', values: '0x9 1x69'}
      - {series: 'gridms_cluster_failures_total{job="gridms",instance="b",code="failed"}', values: '0x9 1x69'}
      - {series: 'gridms_cluster_failures_total{job="gridms",instance="a",code="denied"}', values: '0x9 12x69'}
      - {series: 'gridms_cluster_failures_total{job="gridms",instance="a",code="not_found"}', values: '0x9 3x69'}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="GridMSJobsFail",code="failed"}', value: 1}
          - {labels: '{alertname="GridMSJobsFail",code="denied"}', value: 1}
      - {expr: *firing, eval_time: 75m}
  - name: a recall and a queued job grow old, and a held job may
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_oldest_recall_age_seconds{job="gridms",instance="a"}', values: '43000+60x19'}
      - {series: 'gridms_cluster_oldest_job_age_seconds{job="gridms",instance="a",kind="store",state="queued"}', values: '86200+60x19'}
      - {series: 'gridms_cluster_oldest_job_age_seconds{job="gridms",instance="a",kind="store",state="held"}', values: '900000x19'}
    promql_expr_test:
      - {expr: *firing, eval_time: 8m}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="GridMSRecallSlow"}', value: 1}
          - {labels: '{alertname="GridMSJobsWaitLong",kind="store",state="queued"}', value: 1}
  - name: damage alerts through a restart, and until it is repaired
    interval: 1m
    input_series:
      - {series: 'gridms_damaged_files{job="gridms",instance="a"}', values: '0x4 1x100 stale _x2 1x100 0x20'}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 108m
        exp_samples: &damaged
          - {labels: '{alertname="GridMSDamagedFiles"}', value: 1}
      - {expr: *firing, eval_time: 200m, exp_samples: *damaged}
      - {expr: *firing, eval_time: 215m}
  - name: no room can be made, through an election
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_disk_no_room{job="gridms",instance="a"}', values: '1x7 stale 1x10 0x10'}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="GridMSNoRoom"}', value: 1}
      - {expr: *firing, eval_time: 25m}
  - name: one clock is slow, and then all jump back
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_node_clock_skew_seconds{job="gridms",instance="a",node="dm1"}', values: '0.5x19'}
      - {series: 'gridms_cluster_node_clock_skew_seconds{job="gridms",instance="a",node="dm2"}', values: '-25x19'}
      - {series: 'gridms_cluster_node_clock_skew_seconds{job="gridms",instance="b",node="dm2"}', values: '-25x19'}
      - {series: 'gridms_cluster_clock_jump_seconds{job="gridms",instance="a"}', values: '0x5 -600x13'}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="GridMSClockSkew",node="dm2"}', value: 1}
          - {labels: '{alertname="GridMSClockJumped"}', value: 1}
  - name: a recall fails once, and later a tape stays bad
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_bad_volumes{job="gridms",instance="a"}', values: '1x2 0x16 1x19'}
      - {series: 'gridms_cluster_bad_volumes{job="gridms",instance="b"}', values: '1x2 0x16 1x19'}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m}
      - {expr: *firing, eval_time: 29m}
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="GridMSBadTape"}', value: 1}
  - name: the scrub is late
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_scrub_late{job="gridms",instance="a"}', values: '1x70'}
    promql_expr_test:
      - {expr: *firing, eval_time: 59m}
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="GridMSScrubLate"}', value: 1}
  - name: one DM has a broken hint file
    interval: 1m
    input_series:
      - {series: 'gridms_dm_hints_ok{job="gridms",instance="a"}', values: '0x70'}
      - {series: 'gridms_dm_hints_ok{job="gridms",instance="b"}', values: '1x70'}
    promql_expr_test:
      - {expr: *firing, eval_time: 59m}
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="GridMSHintsUnreadable",instance="a"}', value: 1}
  - name: one group nears its quota of bytes, one its quota of files, and one has room
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_group_bytes{job="gridms",instance="a",group="lofar"}', values: '89x4 90x15'}
      - {series: 'gridms_cluster_group_max_bytes{job="gridms",instance="a",group="lofar"}', values: '100x20'}
      - {series: 'gridms_cluster_group_files{job="gridms",instance="a",group="atlas"}', values: '0x4 10x15'}
      - {series: 'gridms_cluster_group_max_files{job="gridms",instance="a",group="atlas"}', values: '10x20'}
      - {series: 'gridms_cluster_group_files{job="gridms",instance="a",group="cms"}', values: '8x20'}
      - {series: 'gridms_cluster_group_max_files{job="gridms",instance="a",group="cms"}', values: '10x20'}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="GridMSGroupNearQuota",group="lofar"}', value: 1}
          - {labels: '{alertname="GridMSGroupNearQuota",group="atlas"}', value: 1}
  - name: two groups stay uncounted, and one of them has a quota
    interval: 1m
    input_series:
      - {series: 'gridms_cluster_group_counted{job="gridms",instance="a",group="lofar"}', values: '0x70'}
      - {series: 'gridms_cluster_group_max_files{job="gridms",instance="a",group="lofar"}', values: '10x70'}
      - {series: 'gridms_cluster_group_counted{job="gridms",instance="a",group="atlas"}', values: '0x70'}
    promql_expr_test:
      - {expr: *firing, eval_time: 59m}
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="GridMSQuotaNotCounted",group="lofar"}', value: 1}
