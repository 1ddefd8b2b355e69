# prometheus --config.file=dashboards/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  # One target covers a whole cluster, as the service joins its nodes' metrics.
  - job_name: clutterlib
    static_configs:
      - targets: ["127.0.0.1:8000"]
    # authorization: {credentials_file: /path/to/token}
