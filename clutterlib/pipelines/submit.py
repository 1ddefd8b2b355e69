"""Running a command on a cluster's head as a Ray Job, with copies of the small local files that it names."""

import json
import logging
import os
import secrets
import shlex
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from clutterlib.detectors.bundle import MANIFEST, copy_bundle, shipped_names
from clutterlib.errors import ClutterError, MissingFileError, UsageError
from clutterlib.pipelines.ray_internals import job_runtime_env
from clutterlib.plugins import registered
from clutterlib.storage.locations import is_uri
from clutterlib.storage.yaml_files import dump_yaml
from clutterlib.training.jobs.files import DATA_FILES, parse_setting, read_job

PATIENCE_S = 300.0  # with a head that doesn't answer, while its job is followed
_LEFT_IN_PLACE = {"paths", "data", "empty", "reference", "out"}  # too large to send, or written by the job
_MAY_BE_BUNDLES = {"model", "detectors"}


class WorkingFolder:
    """The folder that is sent with a job. Its methods copy a file into it, and return the job's name for that file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._copies: dict[Path, str] = {}

    def rewritten(self, key: str, given: Any) -> Any:
        """An option's or a job key's value, as the cluster must be given it."""
        key = key.rpartition(".")[2]
        if isinstance(given, dict):
            return {own: self.rewritten(str(own), value) for own, value in given.items()}
        if isinstance(given, list | tuple):
            return [self.rewritten(key, one) for one in given]
        if not isinstance(given, str) or is_uri(given):
            return given
        path = Path(given)
        if key in _LEFT_IN_PLACE:
            return str(path.absolute())
        if key in DATA_FILES and path.is_file():
            return self._copy(path)
        if key in DATA_FILES and not path.is_absolute():
            raise MissingFileError(f"{given}: no such file. Check the path.")
        return self._copy(path) if key in _MAY_BE_BUNDLES and _is_bundle(given) else given

    def job(self, given: str) -> str:
        """A job file, and every file that it names."""
        if is_uri(given) or (Path(given).is_absolute() and not Path(given).exists()):
            return given
        name = f"{Path(given).stem}.yaml"  # a job's paths count from its own folder, so it lies above the copies
        (self.folder / name).write_text(dump_yaml(self.rewritten("", read_job(Path(given)).fields)), encoding="utf-8")
        return f"./{name}"

    def setting(self, given: str) -> str:
        """The KEY=VALUE of a `--set`."""
        key, value = parse_setting(given)
        return given if (sent := self.rewritten(key, value)) == value else f"{key}={json.dumps(sent)}"

    def _copy(self, path: Path) -> str:
        if (path := path.resolve()) not in self._copies:
            self._copies[path] = name = f"sent/{len(self._copies)}/{path.name}"
            (self.folder / name).parent.mkdir(parents=True)
            (copy_bundle if path.is_dir() else shutil.copyfile)(path, self.folder / name)
        return self._copies[path]


def _is_bundle(given: str) -> bool:
    return (Path(given) / MANIFEST).is_file() and given not in (*shipped_names(), *registered("detectors"))


class JobClient:
    """Submits jobs to a cluster's dashboard, and follows them.

    Ray's client sends the token in RAY_AUTH_TOKEN, in the file RAY_AUTH_TOKEN_PATH, or in ~/.ray/auth_token.
    """

    def __init__(self, address: str) -> None:
        self.address = address
        if urlsplit(address).scheme not in ("http", "https"):
            raise UsageError(f"{address}: not the URL of a Ray dashboard. Give one such as http://127.0.0.1:8265.")
        logging.getLogger("ray").setLevel(logging.CRITICAL)
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # which Ray would prefer to the one that was given
            os.environ.pop(name, None)
        try:
            self.client = JobSubmissionClient(address)
            self.client.get_version()
        except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
            raise self._refused(error) from error

    def submit(self, arguments: Sequence[str], folder: Path) -> str:
        """Returns the job's id. `folder` is sent, and is the command's working folder."""
        try:
            return self.client.submit_job(
                entrypoint=shlex.join(["python", "-P", "-m", "clutterlib", *arguments]),
                submission_id=f"clutter-{arguments[0]}-{secrets.token_hex(5)}",
                runtime_env=job_runtime_env() | ({"working_dir": str(folder)} if any(folder.iterdir()) else {}),
            )
        except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
            raise self._refused(error) from error

    def follow(self, job: str, show: Callable[[str], None]) -> int:
        """Shows each line of its log, and returns its exit status. A broken connection is made again."""
        shown = 0
        heard_at = time.monotonic()
        while True:
            try:
                info = self.client.get_job_info(job)
                *lines, rest = self.client.get_job_logs(job).split("\n")
                heard_at = time.monotonic()
            except (OSError, RuntimeError) as error:
                if time.monotonic() - heard_at > PATIENCE_S:
                    raise ClutterError(f"{job}: its cluster stopped answering. See `ray job status {job}`.") from error
            else:
                lines += [rest] * bool(rest and info.status.is_terminal())
                for line in lines[shown:]:
                    show(line.expandtabs())
                shown = max(shown, len(lines))
                if info.status.is_terminal():
                    break
            time.sleep(1)
        if info.status == JobStatus.SUCCEEDED:
            return 0
        if not info.driver_exit_code or info.status == JobStatus.STOPPED:
            cause = " ".join((info.message or "").split())[-300:]
            raise ClutterError(f"{job}: it {info.status.lower()} ({cause}). Submit it again to resume.")
        return info.driver_exit_code if info.driver_exit_code > 0 else 128 - info.driver_exit_code

    def _refused(self, error: Exception) -> UsageError:
        if isinstance(error, AuthenticationError):
            return UsageError(
                f"{self.address}: it refused your token, or got none. Set RAY_AUTH_TOKEN to the cluster's."
            )
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        return UsageError(f"{self.address}: it took no job ({cause}). Give the URL of a Ray dashboard.")
