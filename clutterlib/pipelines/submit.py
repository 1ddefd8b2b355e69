"""Running a command on a cluster's head as a Ray Job."""

import logging
import os
import secrets
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from clutterlib.errors import ClutterError, UsageError
from clutterlib.pipelines import job_hook
from clutterlib.pipelines.ray_internals import SETUP_HOOK_VARIABLE

PATIENCE_S = 300.0  # with a head that doesn't answer, while its job is followed


class Submitter:
    """Ray's client sends the token in RAY_AUTH_TOKEN, in the file RAY_AUTH_TOKEN_PATH, or in ~/.ray/auth_token."""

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
        # The documented key, worker_process_setup_hook, does not reach the process that starts the shell.
        environment: dict[str, Any] = {"env_vars": {SETUP_HOOK_VARIABLE: f"{job_hook.__name__}.put_python_first"}}
        try:
            return self.client.submit_job(
                entrypoint=shlex.join(["python", "-P", "-m", "clutterlib", *arguments]),
                submission_id=f"clutter-{arguments[0]}-{secrets.token_hex(5)}",
                runtime_env=environment | ({"working_dir": str(folder)} if any(folder.iterdir()) else {}),
            )
        except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
            raise self._refused(error) from error

    def follow(self, job: str, show: Callable[[str], None]) -> int:
        """Shows each line of its log, and returns its exit status. A broken connection is made again."""
        shown, heard_at = 0, time.monotonic()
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
