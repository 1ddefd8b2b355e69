"""A stand-in for a GPU that computes on the CPU, and refuses to mix its tensors with the host's.

It shows that tensors are on the right device. It says nothing of a real GPU's kernels, rounding or speed.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU, GPU = torch.device("cpu"), torch.device("cuda")
FOR_THE_HOST = {Tensor.numpy, Tensor.__array__}
ACROSS_DEVICES = {Tensor.copy_, Tensor.data.__set__, torch._has_compatible_shallow_copy_type}


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_mock_gpu", False)  # so that views are there too


def placed(tensor, device):
    tensor.untyped_storage().is_on_mock_gpu = torch.device(device).type == "cuda"
    return tensor


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


class MockGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = tensors_in([*args, *kwargs.values()])
        source = GPU if tensors and is_on_gpu(tensors[0]) else CPU
        facts = {
            Tensor.device.__get__: source,
            Tensor.is_cuda.__get__: source == GPU,
            Tensor.is_cpu.__get__: source == CPU,
        }
        if function in facts:
            return facts[function]
        if function is Tensor.pin_memory:
            return args[0]
        if function is Tensor.cpu:
            return args[0].clone() if source == GPU else args[0]
        if function is Tensor.to:
            device, dtype, _, layout = torch._C._nn._parse_to(*args[1:], **kwargs)
            device = device or source
            moved = args[0].to(dtype or args[0].dtype, copy=device.type != source.type, memory_format=layout)
            return placed(moved, device)
        if kwargs.get("device") and torch.device(kwargs["device"]).type == "cuda":
            return placed(function(*args, **kwargs | {"device": CPU}).clone(), GPU)
        if function in ACROSS_DEVICES or not any(map(is_on_gpu, tensors)):
            return function(*args, **kwargs)
        # A GPU takes single numbers from the host, and the indices into one of its own tensors.
        is_indexing = function in (Tensor.__getitem__, Tensor.__setitem__)
        operands = tensors_in([args[0], *args[2:]]) if is_indexing else tensors
        if function in FOR_THE_HOST or any(tensor.ndim and not is_on_gpu(tensor) for tensor in operands):
            raise RuntimeError(f"{function.__name__} mixes the GPU's memory with the host's")
        result = function(*args, **kwargs)
        for tensor in tensors_in(result):
            placed(tensor, GPU)
        return result
