"""Telling a fault of the machine from a fault of the recording that it was working on."""

import errno
import re

from clutterlib.errors import MachineError

# torch raises most of these as a plain RuntimeError, so only their text tells them apart.
_GPU_FAULT = re.compile(
    r"(CUDA|HIP|cuDNN|cuFFT) (error|out of memory|driver|initialization|unknown error)"
    r"|CU(DNN|BLAS)_STATUS|with CUDA enabled|No CUDA GPUs|NVIDIA driver"
)
_TORCH_OUT_OF_MEMORY = "DefaultCPUAllocator"
_RESOURCES = {
    errno.ENOMEM: "memory",
    errno.EMFILE: "file handles",
    errno.ENFILE: "file handles",
    errno.ENOSPC: "disk space",
}


def is_gpu_fault(error: BaseException) -> bool:
    return any(map(_is_of_gpu, _causes(error)))


def machine_fault(subject: str, error: BaseException) -> MachineError | None:
    """The error to report in place of `error`, if the machine caused it."""
    for cause in _causes(error):
        detail = str(cause).strip().partition("\n")[0] or type(cause).__name__
        if _is_of_gpu(cause):
            return MachineError(f"{subject}: the machine's GPU failed ({detail}). Mend that, and run it again.")
        if resource := _exhausted(cause):
            remedy = "Free some or lower --workers, and run it again."
            return MachineError(f"{subject}: the machine ran out of {resource} ({detail}). {remedy}")
    return None


def _is_of_gpu(error: BaseException) -> bool:
    return isinstance(error, RuntimeError | AssertionError) and bool(_GPU_FAULT.search(str(error)))


def _exhausted(error: BaseException) -> str | None:
    """What the machine ran out of, if that is what `error` says."""
    if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and _TORCH_OUT_OF_MEMORY in str(error)):
        return "memory"
    return _RESOURCES.get(error.errno or 0) if isinstance(error, OSError) else None


def _causes(error: BaseException | None) -> list[BaseException]:
    """The error and those that it was raised from, as a reader wraps whatever it meets in an error of its own."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:  # `raise error from error` makes a loop
        chain.append(error)
        error = error.__cause__
    return chain
