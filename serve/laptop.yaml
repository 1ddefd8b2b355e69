# The service on one machine, on loopback:  serve run serve/laptop.yaml
# `clutter serve` does the same, and also keeps Ray itself from contacting any outside address.
http_options: {host: 127.0.0.1, port: 8000}
logging_config: {enable_access_log: false}
applications:
  - name: clutterlib
    import_path: clutterlib.service.app:build
    args:
      models: {}  # such as {harbour: /models/harbour/bundle}
      # archive: /data/radar
      # results: /data/scans
      # nmea_port: 10110  # for chart plotters, which get the contacts of live streams
    deployments:
      - {name: Detectors, num_replicas: 2}
