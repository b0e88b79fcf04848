"""Faster linear layers on x86 processors, with the weights and the precision unchanged.

Torch leaves float32 products to MKL, which takes twice as long as oneDNN on AMD processors. It
gives bfloat16 ones to oneDNN, but has their weights rearranged anew for every product.
"""

import ctypes
import mmap
import sys
from functools import partial
from typing import Any

import torch

_OPERATIONS = ("_linear_pointwise", "_reorder_linear_weight")
_USUAL_ROWS = 32
# Some architectures read the weights of their other layers directly, or tie them to embeddings.
_PACKED = {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"}


def multiply_with_onednn(network: Any) -> None:
    """Change the network's linear layers, where the processor and this torch allow it."""
    on_x86 = network.device.type == "cpu" and "AVX" in torch.backends.cpu.get_cpu_capability()
    if not (on_x86 and all(hasattr(torch.ops.mkldnn, name) for name in _OPERATIONS)):
        return
    for name, layer in network.named_modules():
        if type(layer) is torch.nn.Linear:
            packs = name.rpartition(".")[2] in _PACKED
            layer.forward = partial(_linear, layer, packs)  # type: ignore[method-assign]


def drop_weights(network: Any) -> None:
    """Free the network's memory. Packed weights cannot be moved as the others are."""
    for layer in network.modules():
        if type(layer) is torch.nn.Linear and layer.weight.is_mkldnn:
            layer.weight = torch.nn.Parameter(torch.empty(0))
    network.to("meta")


def _linear(layer: torch.nn.Linear, packs: bool, values: torch.Tensor) -> Any:
    if values.dtype == torch.bfloat16 and not layer.weight.is_mkldnn:
        if not packs:
            return torch.nn.functional.linear(values, layer.weight, layer.bias)
        _pack(layer)  # Only now, because a resumed run may first change the precision.
    return torch.ops.mkldnn._linear_pointwise(values, layer.weight, layer.bias, "none", [], "")


def _pack(layer: torch.nn.Linear) -> None:
    plain = layer.weight
    packed = torch.ops.mkldnn._reorder_linear_weight(plain, _USUAL_ROWS)
    layer.weight = torch.nn.Parameter(packed, requires_grad=False)
    _release(plain)


def _release(weight: torch.Tensor) -> None:
    """A checkpoint is mapped whole, so the pages of a dropped weight would stay in the process."""
    if sys.platform == "linux":
        start = weight.data_ptr() + -weight.data_ptr() % mmap.PAGESIZE
        pages = max(0, weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE
        span = ctypes.c_void_p(start), ctypes.c_size_t(pages * mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(*span, mmap.MADV_DONTNEED)
