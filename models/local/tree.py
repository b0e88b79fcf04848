"""Decoding many prompts as one tree of tokens, so that what they share is computed once.

All generations live in a single attention cache. Each knows which slots of it are its own path,
and a mask hides the rest. They join and leave between steps, so none waits for a longer one.
"""

import inspect
from collections import deque
from itertools import accumulate, takewhile
from typing import Any

import torch
from transformers import DynamicCache, DynamicLayer

from .attention import ATTENTION, GrowingLayer, attend_by_blocks, blocks_of
from .generation import Generation

_NEW_TOKENS_A_STEP = 256
# Past this many slots for each unit of the model's width, the cache costs more than batching saves:
# in time on a GPU, where every token attends to all of it, and in memory on a CPU.
_SLOTS_PER_WIDTH = 6
_MOST_SLOTS = 32_768


def fits_tree(network: Any) -> bool:
    """Whether attention goes by a mask and positions alone: no windows, recurrence or ALiBi."""
    config, parameters = network.config, inspect.signature(network.forward).parameters
    return (
        {"position_ids", "logits_to_keep", "cache"} <= parameters.keys()
        and config._attn_implementation in ("sdpa", "eager", ATTENTION)
        and not getattr(config, "alibi", False)
        and all(type(layer) is DynamicLayer for layer in DynamicCache(config=config).layers)
    )


class TreeDecoder:
    """Advances all active generations by one forward pass a step."""

    def __init__(self, network: Any) -> None:
        self.active: list[Generation] = []
        self._network = network
        self._capacity = min(_SLOTS_PER_WIDTH * network.config.hidden_size, _MOST_SLOTS)
        self._cache: Any = DynamicCache(config=network.config)
        self._cache.layers = [GrowingLayer() for _ in self._cache.layers]  # type: ignore[no-untyped-call]
        self._paths: dict[Generation, list[int]] = {}
        self._size = 0
        self._by_blocks = attend_by_blocks(network)

    def step(self, waiting: deque[Generation]) -> None:
        """Admit what there is room for, and give every active generation one more token."""
        self._prune()
        fresh = [self._extend(generation) for generation in self.active]
        began = self._size
        while waiting and (not self.active or self._has_room(began)):
            self.active.append(generation := waiting.popleft())
            self._paths[generation] = self._shared_path(generation)
            fresh.append(self._extend(generation))
        for generation, logits in zip(self.active, self._forward(fresh), strict=True):
            generation.advance(logits, skip_ahead=True)
        self.active = [generation for generation in self.active if not generation.finished.done()]

    def _has_room(self, began: int) -> bool:
        return self._size < self._capacity and self._size - began < _NEW_TOKENS_A_STEP

    def _shared_path(self, generation: Generation) -> list[int]:
        # The last token is always computed, because its logits are needed.
        start = generation.prompt[:-1]
        shared = (path[: _common(start, other.prompt)] for other, path in self._paths.items())
        return max(shared, key=len, default=[])

    def _extend(self, generation: Generation) -> list[int]:
        """Give slots to the generation's tokens that have none, and return those tokens."""
        path = self._paths[generation]
        tokens = (generation.prompt + generation.written)[len(path) :]
        path.extend(range(self._size, self._size + len(tokens)))
        self._size += len(tokens)
        return tokens

    def _forward(self, fresh: list[list[int]]) -> torch.Tensor:
        paths = [self._paths[generation] for generation in self.active]
        places = [range(len(p) - len(new), len(p)) for p, new in zip(paths, fresh, strict=True)]
        device = self._network.device
        mask = torch.cat(list(map(self._mask, paths, places)))
        logits: torch.Tensor = self._network(
            input_ids=torch.tensor([[token for new in fresh for token in new]], device=device),
            position_ids=torch.tensor([[at for each in places for at in each]], device=device),
            attention_mask=mask[None, None].to(device),
            # A tensor would be sent to the first GPU, where the last layer may not be.
            logits_to_keep=[end - 1 for end in accumulate(map(len, fresh))],
            cache=self._cache,
            use_cache=True,
            **({"blocks": blocks_of(mask, list(map(len, fresh)))} if self._by_blocks else {}),
        ).logits
        return logits[0]

    def _mask(self, path: list[int], places: range) -> torch.Tensor:
        """For each new token, zero at the slots of its own past and a large penalty elsewhere."""
        place_of_slot = torch.full((self._size,), len(path))
        place_of_slot[path] = torch.arange(len(path))
        hidden = place_of_slot > torch.tensor(places)[:, None]
        return hidden.to(self._network.dtype) * torch.finfo(self._network.dtype).min

    def _prune(self) -> None:
        """Free finished generations' slots. The newest stays, as the next may start like it."""
        wanted = dict.fromkeys([*self.active, *list(self._paths)[-1:]])
        self._paths = {
            generation: path for generation, path in self._paths.items() if generation in wanted
        }
        kept = sorted(set().union(*self._paths.values()))
        if len(kept) >= 0.8 * self._size:
            return
        for layer in self._cache.layers:
            layer.keep(kept)
        moved = {old: new for new, old in enumerate(kept)}
        self._paths = {
            generation: [moved[old] for old in path] for generation, path in self._paths.items()
        }
        self._size = len(kept)


def _common(one: list[int], other: list[int]) -> int:
    return sum(takewhile(bool, map(int.__eq__, one, other)))
