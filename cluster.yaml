# A cluster on AWS for Ray's launcher: a CPU head, and GPU workers that start with a job and stop after it.
# Change the four lines marked YOURS. docs/cluster.md has the steps. From the project's folder:
#   ray get-auth-token --generate && make wheel && ray up cluster.yaml
#   ray dashboard cluster.yaml    # an SSH tunnel to the head, at http://127.0.0.1:8265
cluster_name: clutterlib
max_workers: 8
idle_timeout_minutes: 5

# The launcher's security group admits SSH, and traffic among the nodes. No Ray port is opened.
provider:
  type: aws
  region: us-east-1  # YOURS, the bucket's
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  head_image: rayproject/ray:2.61.0-py311-cpu
  container_name: ray
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the jobs' drivers, and no file that might exhaust its memory
    node_config:
      InstanceType: m6i.2xlarge
      # AWS's current image with Docker and an NVIDIA driver, in any region. Ray's default is Ubuntu 18.04.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: clutterlib-head}  # YOURS: the launcher's rights, ssm:GetParameters, and the bucket's
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150}}]
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      IamInstanceProfile: {Name: clutterlib-worker}  # YOURS: to list, read, write and delete in the bucket
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]

file_mounts:
  ~/clutterlib/wheels: ./dist
  ~/clutterlib/constraints.txt: ./constraints.txt
  ~/.ray/auth_token: ~/.ray/auth_token

setup_commands:
  - pip install --constraint ~/clutterlib/constraints.txt ~/clutterlib/wheels/clutterlib-*.whl
  - pip install --force-reinstall --no-deps ~/clutterlib/wheels/clutterlib-*.whl  # a new build keeps its version
  # The shared storage, for recordings and every --out. A node that can't reach it doesn't join.
  - python -c "import sys; from clutterlib.storage.locations import locate; sys.exit(not locate(sys.argv[1]).is_dir())"
    s3://my-radar-archive  # YOURS

head_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
