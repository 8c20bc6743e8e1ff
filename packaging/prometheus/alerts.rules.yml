groups:
  - name: hopweave
    rules:
      - alert: InfinibandCableDown
        expr: 'hopweave_finding{kind="link_down"}'
        for: 1m
        labels: { severity: critical }
        annotations: { summary: '{{ $labels.link }} is down' }
      - alert: InfinibandCableFlapping
        expr: 'hopweave_finding{kind="flapping"}'
        for: 0m
        labels: { severity: critical }
        annotations: { summary: '{{ $labels.link }} keeps going down' }
      - alert: InfinibandLinkErrors
        expr: 'hopweave_finding{kind="link_errors"}'
        for: 5m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.link }} has errors' }
      - alert: InfinibandRoutesCollide
        expr: 'hopweave_finding{kind="collision"}'
        for: 10m
        labels: { severity: warning }
        annotations: { summary: 'Routes collide on {{ $labels.link }}; rerouting would help' }
      - alert: InfinibandHotEndpoint
        expr: 'hopweave_finding{kind=~"incast|slow_receiver|busy_host"}'
        for: 10m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.link }} is a root of congestion ({{ $labels.kind }})' }
      - alert: InfinibandJobIsVictim
        expr: 'hopweave_job_victim == 1'
        for: 10m
        labels: { severity: warning }
        annotations: { summary: 'Job {{ $labels.slurm_job }} waits for congestion that it does not cause' }
      - alert: InfinibandNodesSilent
        expr: 'infiniband_exporter_collect_timeouts > 0'
        for: 5m
        labels: { severity: warning }
        annotations: { summary: '{{ $value }} nodes give no counters' }
      - alert: InfinibandCountersSaturated
        expr: 'count by (instance) (hopweave_port_saturated)'
        for: 1h
        labels: { severity: info }
        annotations: { summary: '{{ $value }} counters are stuck at their maximum, and hide new errors' }
      - alert: HopweaveFallback
        expr: 'hopweave_routing_engine{engine="fallback"} == 1'
        for: 5m
        labels: { severity: warning }
        annotations: { summary: 'OpenSM routes with its fallback, so no plan or drain holds; see hopweave status' }
      - alert: HopweaveStalled
        expr: 'time() - hopweave_sample_timestamp_seconds > 300'
        for: 5m
        labels: { severity: critical }
        annotations: { summary: 'The monitor takes no samples' }
      - alert: HopweaveNotRecording
        expr: 'hopweave_recording == 0'
        for: 10m
        labels: { severity: warning }
        annotations: { summary: 'The history has stopped; the disk may be full' }
