# promtool test rules alerts-test.yml
rule_files: [alerts.yml]
tests:
  - name: nodes that have yet to join are not lost
    interval: 1m
    input_series:
      - {series: 'fluxres_resources_complete', values: 0x19 1x20}
      - {series: 'fluxres_nodes_lost', values: 100x19 2x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: FluxresNodesLost}
      - eval_time: 15m
        alertname: FluxresStartIncomplete
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Ranks have not joined, or were not probed. See 'fluxres overlay status'."
      - eval_time: 30m
        alertname: FluxresNodesLost
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Nodes offline and not drained: 2. See 'fluxres resource status'."

  - name: maintenance is no loss of capacity, but what stays down after it is
    interval: 1m
    input_series:
      - {series: 'fluxres_resources_complete', values: 1x60}
      - {series: 'fluxres_nodes', values: 101x60}
      - {series: 'fluxres_nodes_up', values: 50x60}
      - {series: 'fluxres_nodes_down{cause="excluded"}', values: 1x60}
      - {series: 'fluxres_nodes_drained{source="maintenance"}', values: 50x29 0x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: FluxresCapacityLow}
      - eval_time: 50m
        alertname: FluxresCapacityLow
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Only 50% of the nodes outside maintenance are up."

  - name: a queue is stuck only while nothing runs
    interval: 1m
    input_series:
      - {series: 'fluxres_jobs{state="queued"}', values: 5x90}
      - {series: 'fluxres_jobs{state="running"}', values: 1x39 0x50}
    alert_rule_test:
      - {eval_time: 39m, alertname: FluxresQueueStuck}
      - eval_time: 80m
        alertname: FluxresQueueStuck
        exp_alerts:
          - exp_labels: {severity: warning, state: queued}
            exp_annotations:
              summary: "Jobs wait, and none runs. 'fluxres jobs' says what they wait for."

  - name: faults that need no second series
    interval: 1m
    input_series:
      - {series: 'up{job="fluxres", instance="head:9753"}', values: 0x10}
      - {series: 'fluxres_store_failing', values: 1x10}
      - {series: 'fluxres_oldest_drain_timestamp_seconds', values: -604500x10}
      - {series: 'fluxres_health_capped_nodes', values: 3x10}
      - {series: 'fluxres_health_flapping_nodes', values: 1x10}
      - {series: 'fluxres_node_deaths_total', values: 0+1x10}
      - {series: 'fluxres_self_drains_total{cause="jobs"}', values: 0x4 1x5}
      - {series: 'fluxres_pool_failing{pool="matlab"}', values: 1x10}
    alert_rule_test:
      - eval_time: 9m
        alertname: FluxresDown
        exp_alerts:
          - exp_labels: {severity: critical, job: fluxres, instance: "head:9753"}
            exp_annotations:
              summary: "Rank 0 at head:9753 does not answer."
      - eval_time: 9m
        alertname: FluxresStoreFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The store cannot be written, so drains are refused. Check the state folder's disk."
      - {eval_time: 4m, alertname: FluxresDrainForgotten}
      - eval_time: 9m
        alertname: FluxresDrainForgotten
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: "A node has been drained for over a week. See 'fluxres resource drain'."
      - eval_time: 9m
        alertname: FluxresHealthCapReached
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Nodes that are unwell and still get jobs: 3. Is the check broken?"
      - eval_time: 9m
        alertname: FluxresNodesFlapping
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Nodes that flap, and stay drained until an admin lifts it: 1."
      - eval_time: 9m
        alertname: FluxresPoolFailing
        exp_alerts:
          - exp_labels: {severity: warning, pool: matlab}
            exp_annotations:
              summary: "The provider of pool matlab fails. See 'fluxres pool list'."
      - eval_time: 9m
        alertname: FluxresNodesDying
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Nodes keep going offline unplanned. See 'fluxres resource report --since=-1h'."
      - {eval_time: 4m, alertname: FluxresNodesSelfDrained}
      - eval_time: 9m
        alertname: FluxresNodesSelfDrained
        exp_alerts:
          - exp_labels: {severity: warning, cause: jobs}
            exp_annotations:
              summary: "Nodes have drained themselves (jobs). See 'fluxres resource drain'."
