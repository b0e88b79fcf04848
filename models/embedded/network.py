"""DeBERTa-v3's forward pass, on a checkpoint's own weights with a low-rank adapter added.

transformers has one, but it takes seconds to import, pads every text to the longest, and projects
the relative positions again for each batch. A test holds this pass to its results.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from .cores import spread
from .hub import Checkpoint
from .linear import Dense, Hardware, Linear, feed_forward

LONGEST = 1280
"""The most tokens that the network reads at once."""

_LARGEST_SCORE = 100
_PROJECTIONS = {
    "qkv": [f"attention.self.{part}_proj" for part in ("query", "key", "value")],
    "attended": ["attention.output.dense"],
    "widen": ["intermediate.dense"],
    "narrow": ["output.dense"],
}


class Deberta:
    """`adapter` may hold an `up`, a `down` and `ranges` for each linear layer, as in `5.qkv.up`.

    Training passes `build`, which makes a linear layer from its name and numbers, or declines.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        hardware: Hardware,
        adapter: Mapping[str, Tensor],
        build: Callable[[str, Dense], Linear | None] | None = None,
    ) -> None:
        self._adapter, self._build = adapter, build
        self.config, self.hardware = checkpoint.config(), hardware
        stored = load_file(checkpoint.file("model.safetensors"))
        self._stored = {name.removeprefix("deberta."): each for name, each in stored.items()}
        # The vocabulary is most of the file. Left mapped, only the rows in use are ever read.
        self.embeddings = self._stored["embeddings.word_embeddings.weight"]
        self._norms = {n: hardware.place(w) for n, w in self._stored.items() if "LayerNorm" in n}
        self._heads = self.config["num_attention_heads"]
        self._scale = math.log2(math.e) / math.sqrt(3 * self.config["hidden_size"] / self._heads)
        layers = range(self.config["num_hidden_layers"])
        self._positions = spread(self._project_positions, layers)
        # A trainer's layers draw random numbers, which must come in the same order every time.
        self._linears = list((map if build else spread)(self._layer_linears, layers))

    def __call__(self, texts: Sequence[Sequence[int]]) -> Iterator[Tensor]:
        """Each layer's states: a row for each token, text after text, each `padded`."""
        rows = [[*text, *[-1] * (self.padded(len(text)) - len(text))] for text in texts]
        # Few different shapes mean few kernels to compile.
        rows += [[0] * filler] if (filler := -sum(map(len, rows)) % 32) else []
        runs = [torch.tensor(list(run)) for _, run in groupby(rows, len)]
        masks = [self.hardware.place(run >= 0)[..., None] for run in runs]
        ids = torch.cat([run.flatten() for run in runs]).clamp(min=0)
        states = self._norm(self.hardware.place(self.embeddings[ids]), "embeddings")
        for layer in range(len(self._positions)):
            yield (states := self._layer(states, masks, layer))

    def padded(self, length: int) -> int:
        """It depends on a text alone, so that its neighbours do not change how it is rounded."""
        return length + -length % (32 if self.hardware.device == "cuda" else 8)

    def _layer_linears(self, layer: int) -> tuple[Linear, Linear, Linear]:
        dense = {f"{layer}.{name}": self._dense(layer, name) for name in _PROJECTIONS}
        qkv, attended, widen, narrow = (
            self._build and self._build(*each) for each in dense.items()
        )
        if qkv and attended and widen and narrow:
            return qkv, attended, feed_forward(widen, narrow)
        numbers, linear = list(dense.values()), self.hardware.linear
        return linear(numbers[0]), linear(numbers[1]), self.hardware.feed_forward(*numbers[2:])

    def _dense(self, layer: int, projection: str) -> Dense:
        parts = [f"encoder.layer.{layer}.{part}" for part in _PROJECTIONS[projection]]
        weight, bias = (
            torch.cat([self._stored[f"{part}.{kind}"] for part in parts]).float()
            for kind in ("weight", "bias")
        )
        up, down, ranges = (
            self._adapter.get(f"{layer}.{projection}.{part}") for part in ("up", "down", "ranges")
        )
        if up is not None and down is not None:
            weight.addmm_(up.float(), down.float())
        return Dense(weight, bias, ranges)

    def _layer(self, states: Tensor, masks: list[Tensor], layer: int) -> Tensor:
        qkv, attended, transform = self._linears[layer]
        runs = qkv(states).split_with_sizes([mask.numel() for mask in masks])
        mixed = [self._attend(run, mask, layer) for run, mask in zip(runs, masks, strict=True)]
        name = f"encoder.layer.{layer}"
        states = self._norm(states + attended(torch.cat(mixed)), f"{name}.attention.output")
        return self._norm(states + transform(states), f"{name}.output")

    def _attend(self, qkv: Tensor, real: Tensor, layer: int) -> Tensor:
        """Attention within each of some texts of one padded length. `real` is 0 for padding."""
        by_head = qkv.view(*real.shape[:2], 3, self._heads, -1).permute(2, 3, 0, 1, 4).contiguous()
        # A few heads at a time, so that a long text's scores stay in the processor's cache.
        at_once = self._heads if self.hardware.device != "cpu" or real.shape[1] < 200 else 3
        parts = (each.split(at_once) for each in (*by_head, *self._positions[layer]))
        mixed = [_mix(real, self._scale, *part) for part in zip(*parts, strict=True)]
        return torch.cat([each.permute(1, 2, 0, 3) for each in mixed], 2).view(len(qkv), -1)

    def _norm(self, states: Tensor, name: str) -> Tensor:
        scale, shift = (self._norms[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        epsilon = self.config["layer_norm_eps"]
        return functional.layer_norm(states, scale.shape, scale, shift, epsilon)

    def _project_positions(self, layer: int) -> list[Tensor]:
        """A key and a query for each distance from -LONGEST up. The adapter does not touch them."""
        place, middle = self.hardware.place, self.config["position_buckets"]
        table = self._norm(place(self._stored["encoder.rel_embeddings.weight"]), "encoder")
        buckets = _buckets(middle // 2, self.config["max_position_embeddings"])
        projected = []
        for part, rows in (("key", middle - buckets), ("query", middle + buckets)):
            name = f"encoder.layer.{layer}.attention.self.{part}_proj"
            weights = (place(self._stored[f"{name}.{kind}"]) for kind in ("weight", "bias"))
            by_head = functional.linear(table, *weights).view(len(table), self._heads, -1)
            rows = rows.clamp(0, 2 * middle - 1).to(table.device)
            projected.append((by_head * self._scale).transpose(0, 1).index_select(1, rows))
        return projected


def _mix(real: Tensor, scale: float, *parts: Tensor) -> Tensor:
    """Values weighted by a softmax of the scores, which are in powers of two.

    Dividing the weighted values, rather than the weights, saves most of a softmax's time.
    """
    query, key, value, position_keys, position_queries = parts
    scores = _by_distance(key, position_queries).mT.contiguous()
    scores += _by_distance(query, position_keys)
    flat = scores.flatten(0, 1).baddbmm_(query.flatten(0, 1), key.flatten(0, 1).mT, alpha=scale)
    weights = flat.clamp_(-_LARGEST_SCORE, _LARGEST_SCORE).exp2_().view_as(scores)
    mixed: Tensor = weights @ (value * real) / (weights @ real)
    return mixed


def _buckets(exact: int, farthest: int) -> Tensor:
    """Distances up to `exact` have a bucket each; longer ones share them on a log scale."""
    distance = torch.arange(-LONGEST, LONGEST)
    size = distance.abs().clamp(min=exact)
    shared = (torch.log(size / exact) / math.log((farthest - 1) / exact) * (exact - 1)).ceil()
    return torch.where(size == exact, distance, (shared.long() + exact) * distance.sign())


def _by_distance(tokens: Tensor, positions: Tensor) -> Tensor:
    """Element [i, j] scores token i against the distance j - i."""
    length = tokens.shape[2]
    scores = tokens.flatten(1, 2) @ positions[:, LONGEST - length : LONGEST + length].mT
    # Rows that are one shorter slide each token's distances into place, without a gather.
    rows = scores.view(*tokens.shape[:2], -1)[..., length:]
    return torch.unflatten(rows, -1, (length, 2 * length - 1))[..., :length]
