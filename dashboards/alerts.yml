groups:
  - name: clutterlib
    rules:
      - alert: ServiceDown
        expr: up{job="clutterlib"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The service doesn't answer.
      - alert: RequestsFailing
        expr: sum(rate(ray_clutter_requests_total{code=~"5.."}[5m])) / sum(rate(ray_clutter_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail in the service.
      - alert: Overloaded
        expr: sum(rate(ray_clutter_requests_total{code="429"}[5m])) / sum(rate(ray_clutter_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of requests are turned away for a full queue or a lack of replicas.
      - alert: ScanStalled
        expr: max by (scan) (ray_clutter_scan_idle_seconds) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The scan {{ $labels.scan }} has finished no step for 15 minutes.
      - alert: RecordingsFailing
        expr: >
          max by (scan) (ray_clutter_scan_failed_recordings) / max by (scan) (ray_clutter_scan_finished_recordings) > 0.2
          and max by (scan) (ray_clutter_scan_failed_recordings) >= 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 20% of the recordings of {{ $labels.scan }} fail.
      # The second clause wants enough windows for the share to mean something.
      - alert: SeaDrifted
        expr: >
          sum by (model, source) (increase(ray_clutter_detected_windows_total[1h]))
          / sum by (model, source) (increase(ray_clutter_allowed_windows_total[1h])) > 10
          and sum by (model, source) (increase(ray_clutter_allowed_windows_total[1h])) > 20
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} detects over ten times the Pfa asked for: targets, land, or a sea unlike its own."
