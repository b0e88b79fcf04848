"""Where the network runs, and its linear layers in floating point or in 8-bit integers."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

Linear = Callable[[Tensor], Tensor]

_GPU_BYTES_PER_TOKEN = 400_000
"""Twice what attention needs at the greatest length."""
_HEADROOM = 1.1
_LARGE_NEURONS, _LEAST_GELU = 64, -0.17


class Dense(NamedTuple):
    """A linear layer's numbers, in float32. Whatever is built from them may overwrite them."""

    weight: Tensor
    bias: Tensor
    ranges: Tensor | None = None
    """The least, mean and greatest value of each input channel."""


class Hardware(NamedTuple):
    device: str
    dtype: torch.dtype
    int8: bool = False

    @classmethod
    def best(cls) -> Self:
        """bfloat16 only where it is native: emulated, it is slower than float32."""
        if torch.cuda.is_available():
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls("cuda", torch.bfloat16 if native else torch.float32)
        if torch.backends.mps.is_available():
            return cls("mps", torch.float32)
        capability = torch.backends.cpu.get_cpu_capability()
        native = capability == "AVX512" and torch.cpu.get_capabilities().get("avx512_bf16")
        int8 = capability.startswith("AVX") and hasattr(torch.ops.onednn, "qlinear_pointwise")
        return cls("cpu", torch.bfloat16 if native else torch.float32, int8)

    def tokens_per_batch(self) -> int:
        """What fits a processor's cache, or the memory that is free on a GPU."""
        if self.device != "cuda":
            return 768
        free, _ = torch.cuda.mem_get_info()
        free += torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return min(65_536, free // _GPU_BYTES_PER_TOKEN)

    def place(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self.dtype)

    def linear(self, dense: Dense) -> Linear:
        """An 8-bit layer where that is fast and the ranges of its inputs are known."""
        if self.int8 and dense.ranges is not None:
            return Int8Linear(dense.weight, dense.bias, dense.ranges)
        weight, bias = self.place(dense.weight), self.place(dense.bias)
        return partial(functional.linear, weight=weight, bias=bias)

    def feed_forward(self, widen: Dense, narrow: Dense) -> Linear:
        """Both layers, with GELU between them."""
        if self.int8 and widen.ranges is not None and narrow.ranges is not None:
            return Int8FeedForward(widen, narrow, self._replace(int8=False))
        return feed_forward(self.linear(widen), self.linear(narrow))


def feed_forward(widen: Linear, narrow: Linear) -> Linear:
    return lambda states: narrow(functional.gelu(widen(states)))


class Int8Linear:
    """A linear layer on oneDNN's 8-bit kernel, which is twice as fast as floating point.

    Fixed scales keep a pair's result independent of its batch. As in SmoothQuant (Xiao et al.
    2023), an input channel with a wide range passes half of it on to the weights.
    """

    def __init__(self, weight: Tensor, bias: Tensor, ranges: Tensor) -> None:
        low, mean, high = ranges.float()
        width = (high - low).clamp(min=0.5)
        step = (width * width.max()).sqrt() * _HEADROOM / 255
        self._factor = 1 / step
        # Each channel's mean falls on a whole number, and the half rounds the others.
        centre = (127.5 + (mean - (low + high) / 2) / step).round()
        self._shift = centre - mean / step + 0.5
        bias = torch.addmv(bias, weight, mean)
        self.product = Int8Product(weight.mul_(step), centre, bias)

    def to_bytes(self, states: Tensor) -> Tensor:
        return torch.addcmul(self._shift, states, self._factor).clamp_(0, 255).to(torch.uint8)

    def __call__(self, states: Tensor) -> Tensor:
        return self.product(self.to_bytes(states), states.dtype)


class Int8FeedForward:
    """The kernel applies GELU itself and hands bytes straight on to the second layer.

    A few neurons reach twenty times the values of the rest, which one scale would round to
    nothing. They stay in floating point.
    """

    def __init__(self, widen: Dense, narrow: Dense, floating: Hardware) -> None:
        assert widen.ranges is not None and narrow.ranges is not None
        _, mean, high = narrow.ranges.float()
        large, rest = high.argsort(descending=True).tensor_split([_LARGE_NEURONS])
        self._large = floating.feed_forward(
            Dense(widen.weight[large], widen.bias[large]),
            Dense(narrow.weight[:, large], narrow.bias),
        )
        self._step = (float(high[rest[0]]) * _HEADROOM - _LEAST_GELU) / 255
        self._zero = round(-_LEAST_GELU / self._step)
        # Zeroing the large neurons is quicker than copying all the others.
        narrow.weight[:, large] = 0
        self._widen = Int8Linear(widen.weight, widen.bias, widen.ranges)
        bias, centre = narrow.weight @ mean, mean / self._step + self._zero
        self._narrow = Int8Product(narrow.weight.mul_(self._step), centre, bias)

    def __call__(self, states: Tensor) -> Tensor:
        widened = self._widen.product.gelu(self._widen.to_bytes(states), self._step, self._zero)
        return self._narrow(widened, states.dtype).add_(self._large(states))


class Int8Product:
    """Computes (bytes - zero) @ weight.T + bias. It overwrites `weight`."""

    def __init__(self, weight: Tensor, zero: Tensor, bias: Tensor, levels: int = 0) -> None:
        largest = torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=1e-12)
        scales = largest / (levels or _weight_levels())
        whole = weight.div_(scales[:, None]).round_()
        packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None)
        zeros = torch.zeros(len(weight), dtype=torch.long)
        self._weights = 1.0, 0, packed, scales, zeros, bias - whole @ zero * scales

    def __call__(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        return self._run(values, 1.0, 0, dtype, "none", [], "")

    def gelu(self, values: Tensor, step: float, zero: int) -> Tensor:
        """The GELU of the product, as bytes of this `step` and `zero`."""
        return self._run(values, step, zero, None, "gelu", [], "none")

    def _run(self, values: Tensor, *output: object) -> Tensor:
        result: Tensor = torch.ops.onednn.qlinear_pointwise(values, *self._weights, *output)
        return result


@cache
def _weight_levels() -> int:
    """Processors without VNNI add products in 16 bits, which overflow unless weights have 7."""
    product = Int8Product(torch.ones(64, 64), torch.zeros(64), torch.zeros(64), levels=127)
    total = product(torch.full((64, 64), 255, dtype=torch.uint8), torch.float32)
    return 127 if total.min() > 0.99 * 64 * 255 else 63
