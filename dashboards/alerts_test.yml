# promtool test rules dashboards/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="clutterlib"}', values: "1x10 0x10"}
      - {series: 'ray_clutter_requests_total{code="200"}', values: "0+100x60"}
      - {series: 'ray_clutter_requests_total{code="500"}', values: "0x20 5+5x39"}
      - {series: 'ray_clutter_requests_total{code="429"}', values: "0+2x30 110+50x29"}
    alert_rule_test:
      - {eval_time: 10m, alertname: ServiceDown}
      - eval_time: 15m
        alertname: ServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, job: clutterlib}
            exp_annotations: {summary: The service doesn't answer.}
      - {eval_time: 20m, alertname: RequestsFailing}
      - eval_time: 30m
        alertname: RequestsFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Over 1% of requests fail in the service.}
      - {eval_time: 30m, alertname: Overloaded}
      - eval_time: 50m
        alertname: Overloaded
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Over 10% of requests are turned away for a full queue or a lack of replicas.}

  - interval: 1m
    input_series:
      - {series: 'ray_clutter_scan_idle_seconds{scan="busy"}', values: "4x30"}
      - {series: 'ray_clutter_scan_idle_seconds{scan="stuck"}', values: "0+60x30"}
      - {series: 'ray_clutter_scan_finished_recordings{scan="busy"}', values: "0+100x30"}
      - {series: 'ray_clutter_scan_failed_recordings{scan="busy"}', values: "0+5x30"}
      - {series: 'ray_clutter_scan_finished_recordings{scan="stuck"}', values: "40x30"}
      - {series: 'ray_clutter_scan_failed_recordings{scan="stuck"}', values: "20x30"}
    alert_rule_test:
      - {eval_time: 14m, alertname: ScanStalled}
      - eval_time: 18m
        alertname: ScanStalled
        exp_alerts:
          - exp_labels: {severity: warning, scan: stuck}
            exp_annotations: {summary: The scan stuck has finished no step for 15 minutes.}
      - eval_time: 18m
        alertname: RecordingsFailing
        exp_alerts:
          - exp_labels: {severity: warning, scan: stuck}
            exp_annotations: {summary: Over 20% of the recordings of stuck fail.}

  - interval: 1m
    input_series:
      - {series: 'ray_clutter_allowed_windows_total{model="radar", source="model"}', values: "0+10x240"}
      - {series: 'ray_clutter_detected_windows_total{model="radar", source="model"}', values: "0+12x100 1500+300x139"}
      - {series: 'ray_clutter_allowed_windows_total{model="idle", source="model"}', values: "0+0.01x240"}
      - {series: 'ray_clutter_detected_windows_total{model="idle", source="model"}', values: "0+1x240"}
    alert_rule_test:
      - {eval_time: 100m, alertname: SeaDrifted}
      - eval_time: 200m
        alertname: SeaDrifted
        exp_alerts:
          - exp_labels: {severity: warning, model: radar, source: model}
            exp_annotations:
              summary: "radar detects over ten times the Pfa asked for: targets, land, or a sea unlike its own."
