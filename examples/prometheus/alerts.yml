# Alert rules for fluxres. List this file under rule_files in prometheus.yml, and scrape
# metrics.listen in a job named fluxres. The thresholds are starting points.
groups:
  - name: fluxres
    rules:
      - alert: FluxresDown
        expr: up{job="fluxres"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Rank 0 at {{ $labels.instance }} does not answer."

      - alert: FluxresStoreFailing
        expr: fluxres_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store cannot be written, so drains are refused. Check the state folder's disk."

      - alert: FluxresStartIncomplete
        expr: fluxres_resources_complete == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Ranks have not joined, or were not probed. See 'fluxres overlay status'."

      - alert: FluxresNodesLost
        expr: fluxres_nodes_lost > 0 and fluxres_resources_complete == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nodes offline and not drained: {{ $value }}. See 'fluxres resource status'."

      - alert: FluxresCapacityLow
        expr: |
          fluxres_nodes_up / (
            fluxres_nodes
            - ignoring (cause) fluxres_nodes_down{cause="excluded"}
            - ignoring (source) fluxres_nodes_drained{source="maintenance"} > 0
          ) < 0.8
          and fluxres_resources_complete == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the nodes outside maintenance are up."

      - alert: FluxresDrainForgotten
        expr: time() - fluxres_oldest_drain_timestamp_seconds > 7 * 24 * 3600
        labels: {severity: info}
        annotations:
          summary: "A node has been drained for over a week. See 'fluxres resource drain'."

      - alert: FluxresHealthCapReached
        expr: fluxres_health_capped_nodes > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Nodes that are unwell and still get jobs: {{ $value }}. Is the check broken?"

      - alert: FluxresNodesFlapping
        expr: fluxres_health_flapping_nodes > 0
        labels: {severity: warning}
        annotations:
          summary: "Nodes that flap, and stay drained until an admin lifts it: {{ $value }}."

      - alert: FluxresNodesDying
        expr: increase(fluxres_node_deaths_total[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Nodes keep going offline unplanned. See 'fluxres resource report --since=-1h'."

      - alert: FluxresNodesSelfDrained
        expr: increase(fluxres_self_drains_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Nodes have drained themselves ({{ $labels.cause }}). See 'fluxres resource drain'."

      - alert: FluxresQueueStuck
        expr: |
          fluxres_jobs{state="queued"} > 0
          and ignoring (state) fluxres_jobs{state="running"} == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Jobs wait, and none runs. 'fluxres jobs' says what they wait for."

      - alert: FluxresPoolFailing
        expr: fluxres_pool_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The provider of pool {{ $labels.pool }} fails. See 'fluxres pool list'."
