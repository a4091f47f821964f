# Example alerts on what ce-admin metrics reports. Add this file to rule_files in Prometheus's config.
groups:
  - name: yarn-containers
    rules:
      - alert: YarnContainerOutOfMemory
        expr: increase(yarn_container_oom_kills_total[10m]) > 0
        annotations:
          summary: The kernel has killed a process of {{ $labels.container }} for want of memory.
      - alert: YarnContainerFarTooLarge
        expr: yarn_container_memory_granted_bytes > 4 * yarn_container_memory_peak_bytes
        for: 1h
        annotations:
          summary: "{{ $labels.application }} of {{ $labels.user }} uses under a quarter of its memory."
      - alert: YarnContainerWaitsForMemory
        expr: rate(yarn_container_memory_pressure_seconds_total[5m]) > 0.2
        for: 10m
        annotations:
          summary: "{{ $labels.container }} spends a fifth of its time waiting for memory."
      - alert: YarnCardSharedByContainers
        expr: count by (instance, card) (yarn_container_card_info) > 1
        for: 5m
        annotations:
          summary: More than one container can open {{ $labels.card }}. Run ce-admin doctor.
      - alert: YarnMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?yarn.prom"} > 300
        annotations:
          summary: yarn-metrics.timer has stopped refreshing the metrics.
