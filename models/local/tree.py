"""Decoding many prompts as one tree of tokens, so that what they share is computed once.

All drafts live in a single attention cache. Each knows which slots of it are its own path, and a
mask hides the rest. Drafts join and leave between steps, so none waits for a longer one.
"""

import inspect
from collections import deque
from itertools import takewhile
from typing import Any

import torch
from transformers import DynamicCache, DynamicLayer

from .drafts import Draft

_NEW_TOKENS_A_STEP = 256
# Every token attends to the whole cache. Past this many slots for each unit of the model's width,
# that costs more than batching saves.
_SLOTS_PER_WIDTH = 8
_MOST_SLOTS = 32_768


def fits_tree(network: Any) -> bool:
    """Whether attention goes by a mask and positions alone: no windows, recurrence or ALiBi."""
    config, parameters = network.config, inspect.signature(network.forward).parameters
    return (
        {"position_ids", "logits_to_keep", "cache"} <= parameters.keys()
        and config._attn_implementation in ("sdpa", "eager")
        and not getattr(config, "alibi", False)
        and all(type(layer) is DynamicLayer for layer in DynamicCache(config=config).layers)
    )


class TreeDecoder:
    def __init__(self, network: Any) -> None:
        self.active: list[Draft] = []
        self._network = network
        self._capacity = min(_SLOTS_PER_WIDTH * network.config.hidden_size, _MOST_SLOTS)
        self._cache: Any = DynamicCache(config=network.config)
        self._paths: dict[Draft, list[int]] = {}
        self._size = 0

    def step(self, waiting: deque[Draft]) -> None:
        """Admit what there is room for, and give every active draft one more token."""
        self._prune()
        fresh = [self._extend(draft) for draft in self.active]
        began = self._size
        while waiting and (not self.active or self._has_room(began)):
            self.active.append(draft := waiting.popleft())
            self._paths[draft] = self._shared_path(draft)
            fresh.append(self._extend(draft))
        for draft, logits in zip(self.active, self._forward(fresh), strict=True):
            draft.advance(logits)
        self.active = [draft for draft in self.active if not draft.finished.done()]

    def _has_room(self, began: int) -> bool:
        return self._size < self._capacity and self._size - began < _NEW_TOKENS_A_STEP

    def _shared_path(self, draft: Draft) -> list[int]:
        # The last token is always computed, because its logits are needed.
        start = draft.prompt[:-1]
        shared = (path[: _common(start, other.prompt)] for other, path in self._paths.items())
        return max(shared, key=len, default=[])

    def _extend(self, draft: Draft) -> list[int]:
        """Give slots to the draft's tokens that have none, and return those tokens."""
        path = self._paths[draft]
        tokens = (draft.prompt + draft.written)[len(path) :]
        path.extend(range(self._size, self._size + len(tokens)))
        self._size += len(tokens)
        return tokens

    def _forward(self, fresh: list[list[int]]) -> torch.Tensor:
        paths = [self._paths[draft] for draft in self.active]
        places = [range(len(p) - len(new), len(p)) for p, new in zip(paths, fresh, strict=True)]
        device = self._network.device
        logits: torch.Tensor = self._network(
            input_ids=torch.tensor([[token for new in fresh for token in new]], device=device),
            position_ids=torch.tensor([[at for each in places for at in each]], device=device),
            attention_mask=torch.cat(list(map(self._mask, paths, places)))[None, None].to(device),
            logits_to_keep=torch.tensor(list(map(len, fresh)), device=device).cumsum(0) - 1,
            cache=self._cache,
            use_cache=True,
        ).logits
        return logits[0]

    def _mask(self, path: list[int], places: range) -> torch.Tensor:
        """For each new token, zero at the slots of its own past and a large penalty elsewhere."""
        place_of_slot = torch.full((self._size,), len(path))
        place_of_slot[path] = torch.arange(len(path))
        hidden = place_of_slot > torch.tensor(places)[:, None]
        return hidden.to(self._network.dtype) * torch.finfo(self._network.dtype).min

    def _prune(self) -> None:
        """Free the slots of finished drafts. The newest stays, as the next may start like it."""
        wanted = dict.fromkeys([*self.active, *list(self._paths)[-1:]])
        self._paths = {draft: path for draft, path in self._paths.items() if draft in wanted}
        kept = sorted(set().union(*self._paths.values()))
        if len(kept) >= 0.8 * self._size:
            return
        for layer in self._cache.layers:
            layer.keys, layer.values = layer.keys[:, :, kept], layer.values[:, :, kept]
        moved = {old: new for new, old in enumerate(kept)}
        self._paths = {draft: [moved[old] for old in path] for draft, path in self._paths.items()}
        self._size = len(kept)


def _common(one: list[int], other: list[int]) -> int:
    return sum(takewhile(bool, map(int.__eq__, one, other)))
