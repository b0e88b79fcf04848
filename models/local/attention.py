"""Attention over a cache that many generations share, without reading or copying all of it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

ATTENTION = "a3e_tree"
_MOST_QUERIES = 128
_GATHERING = 8
"""Gathering a slot takes about as long as this many queries take to read it."""
_SPARE_SLOTS = 1024


class Block(NamedTuple):
    """A run of queries, as their mask over the slots that any of them sees."""

    slots: Tensor
    mask: Tensor


class GrowingLayer(DynamicLayer):  # type: ignore[no-untyped-call]
    """One layer's cache, with room to spare. Its parent copies everything to add a token."""

    _stores: tuple[Tensor, ...] = ()

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        """Add the new tokens' keys and values, and return all."""
        keys, values, used = key_states, value_states, self.get_seq_length()
        size = used + keys.shape[2]
        if not self._stores:
            self.lazy_initialization(keys, values)
            self._stores = keys[:, :, :0], values[:, :, :0]
        if size > self._stores[0].shape[2]:
            self._stores = tuple(_grown(store, used, size + _SPARE_SLOTS) for store in self._stores)
        return self._write(used, keys, values)

    def keep(self, slots: list[int]) -> None:
        """Move these slots to the front, and drop the rest."""
        self._write(0, *(store[:, :, slots] for store in self._stores))

    def _write(self, start: int, *states: Tensor) -> tuple[Tensor, Tensor]:
        end = start + states[0].shape[2]
        for store, new in zip(self._stores, states, strict=True):
            store[:, :, start:end] = new
        self.keys, self.values = (store[:, :, :end] for store in self._stores)
        return self.keys, self.values


def attend_by_blocks(network: Any) -> bool:
    """Have a network on a CPU take `blocks` beside its mask, and return whether it now does."""
    is_able = network.device.type == "cpu" and network.is_backend_compatible()
    if is_able and network.config._attn_implementation == "sdpa":
        AttentionInterface.register(ATTENTION, _attend)
        AttentionMaskInterface.register(ATTENTION, sdpa_mask)
        network.set_attn_implementation(ATTENTION)
    return bool(network.config._attn_implementation == ATTENTION)


def blocks_of(mask: Tensor, lengths: list[int]) -> list[Block]:
    """Split a mask by its generations, of these `lengths`. Neighbours that see much alike join."""
    runs: list[tuple[int, Tensor]] = []
    for rows in (
        rows for own in torch.split(mask, lengths) for rows in torch.split(own, _MOST_QUERIES)
    ):
        run = len(rows), rows[-1] == 0  # A generation's last token sees all that its others do.
        joined = (runs[-1][0] + run[0], runs[-1][1] | run[1]) if runs else None
        if (
            joined
            and joined[0] <= _MOST_QUERIES
            and _cost(*joined) < _cost(*runs[-1]) + _cost(*run)
        ):
            runs[-1] = joined
        else:
            runs.append(run)
    parts = zip(torch.split(mask, [queries for queries, _ in runs]), runs, strict=True)
    return [Block(seen.nonzero()[:, 0], rows[:, seen]) for rows, (_, seen) in parts]


def _cost(queries: int, seen: Tensor) -> int:
    return (queries + _GATHERING) * int(seen.count_nonzero())


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    if not (blocks := options.pop("blocks", None)):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)[0], None
    runs = torch.split(query, [len(block.mask) for block in blocks], 2)
    parts = [
        _attend_in(block, queries, key, value, options.get("scaling"))
        for block, queries in zip(blocks, runs, strict=True)
    ]
    return torch.cat(parts, 2).transpose(1, 2).contiguous(), None


def _attend_in(block: Block, query: Tensor, key: Tensor, value: Tensor, scale: Any) -> Tensor:
    """Heads that share their keys go as more queries of one head, which reads those keys once."""
    heads, key_heads = query.shape[1], key.shape[1]
    found = torch.nn.functional.scaled_dot_product_attention(
        query.reshape(1, key_heads, -1, query.shape[3]),
        key.index_select(2, block.slots),
        value.index_select(2, block.slots),
        block.mask.repeat(heads // key_heads, 1),
        scale=scale,
    )
    return found.reshape(1, heads, -1, value.shape[3])


def _grown(store: Tensor, used: int, size: int) -> Tensor:
    larger = store.new_empty(*store.shape[:2], size, store.shape[3])
    larger[:, :, :used] = store[:, :, :used]
    return larger
