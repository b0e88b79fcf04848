"""Where the embedded model runs, in which precision, and in batches of which shape."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import torch


class Hardware(NamedTuple):
    device: str
    dtype: torch.dtype

    @classmethod
    def best(cls) -> Hardware:
        """bfloat16 only where it is native: emulated, it is slower than float32."""
        if torch.cuda.is_available():
            device, native = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
        elif torch.backends.mps.is_available():
            device, native = "mps", False
        else:
            device, native = "cpu", torch.cpu._is_avx512_bf16_supported()
        return cls(device, torch.bfloat16 if native else torch.float32)

    @property
    def pairs_per_batch(self) -> int:
        return 512 if self.device == "cuda" else 64

    def batches(self, lengths: Sequence[int]) -> Iterator[tuple[list[int], int]]:
        """Indices to run together, and the length to pad them to.

        That length depends on a text alone, so its neighbours do not change how it is rounded.
        """
        step, tokens = (32, 65_536) if self.device == "cuda" else (16, 1024)
        padded = [-(-length // step) * step for length in lengths]
        order = sorted(range(len(lengths)), key=padded.__getitem__)
        for width, group in groupby(order, key=padded.__getitem__):
            indices, size = list(group), max(1, tokens // width)
            for start in range(0, len(indices), size):
                yield indices[start : start + size], width
