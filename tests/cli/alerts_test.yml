# For `promtool test rules`. Each alert is silent, then fires, and then clears.
rule_files: [../../etc/monitoring/prometheus-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'rdma_probe_node_faulty{node="a"}', values: 0x9 1x19 0x10}
      - {series: 'rdma_probe_node_drained{node="a"}', values: 0x40}
      - {series: 'rdma_probe_node_faulty{node="b"}', values: 0x9 1x19 0x10}
      - {series: 'rdma_probe_node_drained{node="b"}', values: 0x9 1x19 0x10}
    alert_rule_test:
      - {alertname: RdmaFaultyNodeInService, eval_time: 9m}
      - alertname: RdmaFaultyNodeInService
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: a, severity: critical}
            exp_annotations:
              summary: a is faulty, and the patrol has not drained it.
              description: Repair it. `rdma-probe patrol -w a` then tests it again.
      - {alertname: RdmaFaultyNodeInService, eval_time: 31m}
      - {alertname: RdmaNodeDrained, eval_time: 9m}
      - alertname: RdmaNodeDrained
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: b, severity: warning}
            exp_annotations:
              summary: The patrol keeps b out of service.
              description: "`sinfo -R` names the NIC. After the repair, run `rdma-probe patrol -w b --drain`."
      - {alertname: RdmaNodeDrained, eval_time: 31m}

  - interval: 1m
    input_series:
      - {series: 'rdma_probe_node_drain_refused{node="a"}', values: 0x9 1x19 0x10}
      - {series: 'rdma_probe_node_drain_refused{node="b"}', values: 0x9 1x19 0x10}
      - {series: 'rdma_probe_node_affected{node="a"}', values: 0x40}
      - {series: 'rdma_probe_node_affected{node="b"}', values: 0x9 1x19 0x10}
    alert_rule_test:
      - {alertname: RdmaDrainRefused, eval_time: 9m}
      - alertname: RdmaDrainRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The limit on drains keeps 2 of the faulty nodes in service.
              description: Look for a common cause, or raise the patrol's --max-drain.
      - {alertname: RdmaDrainRefused, eval_time: 31m}
      - {alertname: RdmaSharedPartFaulty, eval_time: 9m}
      - alertname: RdmaSharedPartFaulty
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A faulty link, cable, switch or rail affects 1 of the nodes.
              description: No node is drained for it. The patrol's report in /var/lib/rdma-probe/reports names the part.
      - {alertname: RdmaSharedPartFaulty, eval_time: 31m}

  # The node was tested 167 hours before the start, and is again after three.
  - interval: 1h
    input_series:
      - {series: 'rdma_probe_node_last_tested_timestamp_seconds{node="a"}', values: -601200x2 10800x1}
    alert_rule_test:
      - {alertname: RdmaNodeUntested, eval_time: 0h}
      - alertname: RdmaNodeUntested
        eval_time: 2h
        exp_alerts:
          - exp_labels: {node: a, severity: info}
            exp_annotations:
              summary: The patrol has not tested a for a week.
              description: It has been busy or down at every pass, so its metrics are that old.
      - {alertname: RdmaNodeUntested, eval_time: 3h}

  # There are passes 12 hours before the start and three after it. The file is gone in the fifth hour.
  - interval: 1m
    input_series:
      - {series: rdma_probe_patrol_last_pass_timestamp_seconds, values: -43200x179 10800x59 _x60 10800x60}
    alert_rule_test:
      - {alertname: RdmaPatrolSilent, eval_time: 50m}
      - alertname: RdmaPatrolSilent
        eval_time: 2h
        exp_alerts: &silent
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The patrol has stopped, or its metrics do not arrive.
              description: See `systemctl status rdma-probe-patrol`, and node_exporter's textfile folder.
      - {alertname: RdmaPatrolSilent, eval_time: 3h30m}
      - {alertname: RdmaPatrolSilent, eval_time: 4h50m, exp_alerts: *silent}
      - {alertname: RdmaPatrolSilent, eval_time: 5h30m}
