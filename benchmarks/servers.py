"""An S3 server, Ray clusters and the service, on loopback. The tests use them too."""

import json
import os
import secrets
import socket
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from pyarrow.fs import S3FileSystem
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FAKE_HEAD_NODE_TYPE,
    FakeMultiNodeProvider,
)

BUCKET = "radar"
OBJECT_STORE_BYTES = 200_000_000
LAUNCHER_STAGES = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def wait_until(is_ready, what, seconds=300):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError, psutil.Error):
            if found := is_ready():
                return found
        time.sleep(0.05)
    raise TimeoutError(what)


def kill_tree(process):
    """Ends a process and all beneath it at once, as when its machine is lost."""
    with suppress(psutil.Error):
        family = [process, *process.children(recursive=True)]
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        psutil.wait_procs(family, timeout=2)


def _start(command, log, environment=None):
    with Path(log).open("ab") as file:
        return psutil.Popen([*map(str, command)], stdout=file, stderr=file, env=environment, cwd=Path(log).parent)


@contextmanager
def s3_server():
    """SeaweedFS with one bucket. Yields its URI, and sets the environment that reaches it."""
    secret = secrets.token_hex(12)
    parts = ("master", "volume", "filer", "s3")
    options = [f"-{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(options, free_ports(len(options)), strict=True))
    endpoint = f"http://127.0.0.1:{ports['-s3.port']}"
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    user = {"name": "tester", "credentials": [{"accessKey": "tester", "secretKey": secret}], "actions": ["Admin"]}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, environment):
        Path(folder, "users.json").write_text(json.dumps({"identities": [user]}))
        command = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=.", "-s3"]
        command += ["-s3.config=users.json", "-s3.port.iceberg=0", "-volume.max=30", "-master.volumeSizeLimitMB=500"]
        server = _start([*command, *(f"{option}={port}" for option, port in ports.items())], Path(folder, "log"))
        try:
            wait_until(lambda: not socket.create_connection(("127.0.0.1", ports["-s3.port"])).close(), "SeaweedFS")
            store = S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
            wait_until(lambda: not store.create_dir(f"{BUCKET}/ready"), "the bucket")
            yield f"s3://{BUCKET}"
        finally:
            kill_tree(server)


class LocalProvider(FakeMultiNodeProvider):
    """Ray's provider of nodes on this machine, which on its own refuses a node type that declares its memory."""

    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        resources = {name: amount for name, amount in resources.items() if name != "memory"}
        super().create_node_with_resources_and_labels(node_config, tags, count, resources, labels)


class Nodes:
    """A head with no CPU for work, and its workers. `environment` holds the token.

    Args:
        folder: Where the logs and Ray's own files go.
        launcher: A file of Ray's launcher, as a dict. With one, Ray's autoscaler starts workers of its node types.
        autoscaler_v2: Whether that is the second version of the autoscaler, which `ray up` starts.
        options: More options for the head's `ray start`.
    """

    def __init__(self, folder, launcher=None, autoscaler_v2=True, options=()):
        self.folder = folder
        self.workers = []
        self.joined = 0
        gcs, dashboard, client = free_ports(3)
        self.address = f"127.0.0.1:{gcs}"
        self.url = f"http://127.0.0.1:{dashboard}"
        # A launcher file in HOME stops Ray from asking cloud metadata addresses where it runs.
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.environment = os.environ | {
            "HOME": str(folder),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "GLOO_SOCKET_IFNAME": "lo",
            "RAY_health_check_period_ms": "1000",  # a killed node is then missed in 5 s, and not in 15
        }
        ports = [f"--port={gcs}", f"--dashboard-port={dashboard}", f"--ray-client-server-port={client}"]
        options = ["--head", "--num-cpus=0", f"--temp-dir={folder}", *ports, *options]
        if launcher:
            self.head = self._autoscaling_head(options, launcher, autoscaler_v2)
        else:
            self.head = self._node(options, {})

    def _autoscaling_head(self, options, launcher, autoscaler_v2):
        """Does what `ray.cluster_utils.AutoscalingCluster.start` does, with the same provider of local nodes.

        That class needs a file that Ray's wheel lacks, and its `ray stop --force` ends every Ray on the machine.
        """
        provider = {
            "type": "external",  # `fake_multinode` would look for the missing file too
            "module": "benchmarks.servers.LocalProvider",
            "gcs_address": self.address,
            "launch_multiple": autoscaler_v2,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        }
        types = {
            FAKE_HEAD_NODE_TYPE if name == launcher["head_node_type"] else name: {"max_workers": 0} | kind
            for name, kind in launcher["available_node_types"].items()
        }
        for kind in types.values():  # `ray up` fills in the memory, without which Ray Data's tasks fit no new node
            kind["resources"] = kind["resources"] | {"memory": 2**31, "object_store_memory": OBJECT_STORE_BYTES}
        config = {key: launcher[key] for key in ("cluster_name", "max_workers", "idle_timeout_minutes")}
        config |= {"provider": provider, "available_node_types": types, "head_node_type": FAKE_HEAD_NODE_TYPE}
        config |= {f"{stage}_commands": [] for stage in LAUNCHER_STAGES}
        config |= {"auth": {}, "docker": {}, "file_mounts": {}, "cluster_synced_files": []}
        (self.folder / "autoscaling.json").write_text(json.dumps(config))
        environment = {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.getenv("PYTHONPATH")])),
            "RAY_FAKE_CLUSTER": "1",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "AUTOSCALER_METRIC_PORT": str(free_ports(1)[0]),
            "RAY_enable_autoscaler_v2": str(int(autoscaler_v2)),
            "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
        }
        return self._node(["--autoscaling-config=autoscaling.json", "--include-dashboard=false", *options], environment)

    def add_worker(self, cpus=1, gpus=0):
        # Ray would rewrite 127.0.0.1 to the address that reaches outside.
        options = [f"--address={self.address}", "--node-ip-address=127.0.0.2", f"--num-cpus={cpus}"]
        options.append(f"--num-gpus={gpus}")
        self.workers.append(self._node(options, {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}))

    def _node(self, options, environment):
        first = 20_000 + 200 * self.joined
        self.joined += 1
        log = self.folder / f"node-{self.joined}.log"
        (agent,) = free_ports(1)
        options += [
            f"--dashboard-agent-listen-port={agent}",
            f"--min-worker-port={first}",
            f"--max-worker-port={first + 199}",
        ]
        command = [
            Path(sys.executable).with_name("ray"),
            "start",
            "--block",
            f"--object-store-memory={OBJECT_STORE_BYTES}",
            *options,
        ]
        node = _start(command, log, self.environment | environment | {"PYTHONUNBUFFERED": "1"})
        try:
            wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None, "a node")
            assert node.poll() is None, log.read_text()
        except BaseException:
            kill_tree(node)
            raise
        return node


@contextmanager
def head_node(launcher=None, autoscaler_v2=True, options=()):
    """Yields `Nodes` with no worker yet, and ends every process of theirs afterwards."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:  # short, for Ray's sockets
        nodes = Nodes(Path(folder), launcher, autoscaler_v2, options)
        try:
            yield nodes
        finally:
            for node in (*nodes.workers, nodes.head):
                kill_tree(node)


@contextmanager
def three_nodes(cpus=1, gpus=0):
    with head_node() as nodes:
        for _ in range(2):
            nodes.add_worker(cpus, gpus)
        yield nodes


def sandboxes(parent):
    """The children of the scans' fork servers under `parent`."""
    found = []
    for child in parent.children(recursive=True):
        with suppress(psutil.Error):
            words = child.cmdline()
            found += [child] * ("stage_runner" in " ".join(words) and words == psutil.Process(child.ppid()).cmdline())
    return found


def scan_workers(node):
    """The workers of a node of `Nodes` that have run a scan's operator, and their sandboxes."""
    found = []
    for sandbox in sandboxes(node):
        with suppress(psutil.Error, IndexError):
            found += [sandbox.parents()[1], sandbox]
    return found


@contextmanager
def service(*options, folder, environment=None):
    """`clutter serve` in `folder`. Yields its process, which has the address as `url`."""
    log = Path(folder, f"serve-{secrets.token_hex(3)}.log")
    process = _start([sys.executable, "-m", "clutterlib", "serve", "--port=0", *options], log, environment)
    try:
        wait_until(lambda: "Serving at" in log.read_text() or process.poll() is not None, "the service", 300)
        assert process.poll() is None, log.read_text()
        process.url = log.read_text().split("Serving at")[1].split()[0]
        process.log = log
        yield process
    finally:
        with suppress(psutil.Error):
            process.terminate()
            process.wait(40)
        kill_tree(process)


def titled(parent, start, word=""):
    """The processes under `parent` whose title begins with `start` and holds `word`."""
    found = []
    for child in parent.children(recursive=True):
        with suppress(psutil.Error):
            title = " ".join(child.cmdline())
            found += [child] * (title.startswith(start) and word in title)
    return found


def replicas_of(parent, deployment):
    return titled(parent, "ray::ServeReplica", deployment)


def infer(session, url, iq, model="radar", **parameters):
    """`iq` is complex (pulses, cells). Uses the binary extension both ways."""
    parts = np.ascontiguousarray(iq, "<c8").view("<f4").reshape(*iq.shape, 2)
    return post_tensor(session, url, model, "iq", parts, {"prf": 1000, "binary_data_output": True} | parameters)


def post_tensor(session, url, model, name, values, parameters):
    return session.post(f"{url}/v2/models/{model}/infer", **tensor_request(name, values, parameters), timeout=300)


def tensor_request(name, values, parameters):
    """The `data` and `headers` of a request."""
    samples = np.asarray(values, "<f4").tobytes()
    tensor = {"name": name, "datatype": "FP32", "shape": values.shape, "parameters": {"binary_data_size": len(samples)}}
    header = json.dumps({"inputs": [tensor], "parameters": parameters})
    return {"data": header.encode() + samples, "headers": {"inference-header-content-length": str(len(header))}}


def scores_in(response):
    """The scores in an answer to `infer`, as (windows, cells)."""
    length = int(response.headers["inference-header-content-length"])
    shape = json.loads(response.content[:length])["outputs"][0]["shape"]
    return np.frombuffer(response.content, "<f4", shape[0] * shape[1], length).reshape(shape)
