"""What Ray runs on the head before a submitted job's shell. Every worker of the job imports it too, so it is small."""

import os
import sys
from pathlib import Path


def put_python_first() -> None:
    """So that `python` is the one that runs Ray, whether or not its environment was activated."""
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
