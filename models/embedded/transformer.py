"""The forward passes of BERT and DeBERTa-v3, on the checkpoints' own weights.

transformers has both, but its classes take seconds to import, and its DeBERTa projects every
relative position again for each batch. A test holds these passes to its results.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from .hardware import Hardware
from .hub import Checkpoint

LONGEST = 768
"""The most tokens that DeBERTa is given at once."""

_WORDS = "embeddings.word_embeddings.weight"


class Transformer(ABC):
    def __init__(self, checkpoint: Checkpoint, hardware: Hardware) -> None:
        self.config, self.hardware = checkpoint.config(), hardware
        stored = load_file(checkpoint.file("model.safetensors"))
        weights = {name.removeprefix("deberta."): each for name, each in stored.items()}
        # The vocabulary is half of the file. Left mapped, only the rows in use are ever read.
        self._words = weights.pop(_WORDS)
        self.weights = {name: each.to(*hardware) for name, each in weights.items()}

    def __call__(self, texts: Sequence[Sequence[int]], width: int) -> list[Tensor]:
        """Each layer's state for each token, with every text padded to `width`."""
        ids = torch.tensor([[*text, *[0] * (width - len(text))] for text in texts])
        padding = torch.arange(width) >= torch.tensor([[len(text)] for text in texts])
        mask = (padding * -1e4).to(*self.hardware)[:, None, :]
        layers = [self._norm(self._embed(self._words[ids].to(*self.hardware)), "embeddings")]
        for layer in range(self.config["num_hidden_layers"]):
            layers.append(self._layer(layers[-1], mask, f"encoder.layer.{layer}"))
        return layers[1:]

    def linear(self, states: Tensor, name: str) -> Tensor:
        weights = self.weights
        return functional.linear(states, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def _embed(self, words: Tensor) -> Tensor:
        return words

    @abstractmethod
    def _attend(self, states: Tensor, mask: Tensor, name: str) -> Tensor: ...

    def _layer(self, states: Tensor, mask: Tensor, name: str) -> Tensor:
        attended = self._attend(states, mask, f"{name}.attention.self").movedim(0, -2).flatten(-2)
        states = self._add(states, attended, f"{name}.attention.output")
        widened = functional.gelu(self.linear(states, f"{name}.intermediate.dense"))
        return self._add(states, widened, f"{name}.output")

    def _add(self, states: Tensor, change: Tensor, name: str) -> Tensor:
        return self._norm(states + self.linear(change, f"{name}.dense"), name)

    def _norm(self, states: Tensor, name: str) -> Tensor:
        scale, shift = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        epsilon = self.config["layer_norm_eps"]
        return functional.layer_norm(states, scale.shape, scale, shift, epsilon)

    def _by_head(self, states: Tensor, name: str) -> Tensor:
        """A projection, with the attention heads as the first dimension."""
        heads = self.config["num_attention_heads"]
        return (
            self.linear(states, name)
            .view(*states.shape[:-1], heads, -1)
            .movedim(-2, 0)
            .contiguous()
        )


class Bert(Transformer):
    def _embed(self, words: Tensor) -> Tensor:
        positions = self.weights["embeddings.position_embeddings.weight"][: words.shape[1]]
        return words + positions + self.weights["embeddings.token_type_embeddings.weight"][0]

    def _attend(self, states: Tensor, mask: Tensor, name: str) -> Tensor:
        parts = ("query", "key", "value")
        query, key, value = (self._by_head(states, f"{name}.{part}") for part in parts)
        return (query @ key.mT / math.sqrt(key.shape[-1]) + mask).softmax(-1) @ value


class Deberta(Transformer):
    def __init__(self, checkpoint: Checkpoint, hardware: Hardware) -> None:
        super().__init__(checkpoint, hardware)
        head_size = self.config["hidden_size"] // self.config["num_attention_heads"]
        self._scale = 1 / math.sqrt(3 * head_size)
        # Projected here, before any adapter is added, in training and in use alike.
        layers = range(self.config["num_hidden_layers"])
        names = [f"encoder.layer.{layer}.attention.self" for layer in layers]
        self._positions = {name: self._project_positions(name) for name in names}

    def _project_positions(self, name: str) -> list[Tensor]:
        """A key and a query for each distance from -LONGEST up."""
        table = self._norm(self.weights["encoder.rel_embeddings.weight"], "encoder")
        middle = self.config["position_buckets"]
        buckets = _buckets(middle // 2, self.config["max_position_embeddings"])
        rows = {"key_proj": middle - buckets, "query_proj": middle + buckets}
        return [
            (self._by_head(table, f"{name}.{part}") * self._scale)[:, row.clamp(0, 2 * middle - 1)]
            for part, row in rows.items()
        ]

    def _attend(self, states: Tensor, mask: Tensor, name: str) -> Tensor:
        parts = ("query_proj", "key_proj", "value_proj")
        query, key, value = (self._by_head(states, f"{name}.{part}") for part in parts)
        position_keys, position_queries = self._positions[name]
        bias = _by_distance(query, position_keys) + _by_distance(key, position_queries).mT + mask
        return ((query * self._scale) @ key.mT + bias).softmax(-1) @ value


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
