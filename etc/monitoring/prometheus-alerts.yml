# Alerts on the patrol's metrics. List this file under rule_files in prometheus.yml.
groups:
  - name: rdma-probe
    rules:
      - alert: RdmaFaultyNodeInService
        expr: rdma_probe_node_faulty == 1 unless rdma_probe_node_drained == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.node }} is faulty, and the patrol has not drained it."
          description: "Repair it. `rdma-probe patrol -w {{ $labels.node }}` then tests it again."

      - alert: RdmaNodeDrained
        expr: rdma_probe_node_drained == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The patrol keeps {{ $labels.node }} out of service."
          description: "`sinfo -R` names the NIC. After the repair, run `rdma-probe patrol -w {{ $labels.node }} --drain`."

      - alert: RdmaDrainRefused
        expr: sum without (node) (rdma_probe_node_drain_refused) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The limit on drains keeps {{ $value }} of the faulty nodes in service."
          description: "Look for a common cause, or raise the patrol's --max-drain."

      - alert: RdmaSharedPartFaulty
        expr: sum without (node) (rdma_probe_node_affected) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A faulty link, cable, switch or rail affects {{ $value }} of the nodes."
          description: "No node is drained for it. The patrol's report in /var/lib/rdma-probe/reports names the part."

      - alert: RdmaNodeUntested
        expr: time() - rdma_probe_node_last_tested_timestamp_seconds > 7 * 86400
        labels:
          severity: info
        annotations:
          summary: "The patrol has not tested {{ $labels.node }} for a week."
          description: "It has been busy or down at every pass, so its metrics are that old."

      # The timer starts a pass every six hours, so two have been missed.
      - alert: RdmaPatrolSilent
        expr: >-
          time() - rdma_probe_patrol_last_pass_timestamp_seconds > 13 * 3600
          or absent(rdma_probe_patrol_last_pass_timestamp_seconds)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The patrol has stopped, or its metrics do not arrive."
          description: "See `systemctl status rdma-probe-patrol`, and node_exporter's textfile folder."
