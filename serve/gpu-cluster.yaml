# The service on the cluster of ../cluster.yaml. Change the lines marked YOURS; docs/serving.md has the steps.
#   serve deploy serve/gpu-cluster.yaml --address http://127.0.0.1:8265
proxy_location: HeadOnly
http_options: {host: 0.0.0.0, port: 8000}  # with no token, every caller from another machine is refused
logging_config: {enable_access_log: false}
applications:
  - name: clutterlib
    import_path: clutterlib.service.app:build
    args:
      token_file: /home/ray/clutterlib/token
      models: {harbour: "s3://my-radar-archive/models/harbour/bundle"}  # YOURS
      archive: s3://my-radar-archive/recordings  # YOURS
      results: s3://my-radar-archive/scans  # YOURS
      scan_workers: 16  # with max_replicas below, the cluster's 32 CPUs and 32 quarters of a GPU
      limits: {queue: 128, queued_bytes: 1073741824}
    deployments:
      - name: Gateway
        ray_actor_options: {num_cpus: 0, resources: {"node:__internal_head__": 0.001}}
      - name: Scans
        ray_actor_options: {num_cpus: 0, resources: {"node:__internal_head__": 0.001}}
      - name: Detectors
        num_replicas: auto
        ray_actor_options: {num_cpus: 1, num_gpus: 0.25}
        autoscaling_config: {min_replicas: 2, max_replicas: 16, target_ongoing_requests: 3}
