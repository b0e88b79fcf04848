"""The last layer: from what was measured on a pair to the probability of each label."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from a3e.schema import Label

from .saved import INPUTS, Saved

LABELS = tuple(Label)
STATE = slice(11, INPUTS)
"""In a row of inputs the judge's mean state follows its three log-odds and eight features."""

_CALIBRATED_WORDS = 130
_SIGNS = torch.tensor([label.judgements for label in LABELS]) * 2.0 - 1
# Causes are judged given that the events match, so they count only for labels where those do.
_COUNTED = torch.tensor([(1.0, 1.0, label.judgements.events_similar) for label in LABELS])


class Heads(NamedTuple):
    """A logistic regression for each of the three judgements."""

    weights: Tensor
    bias: Tensor
    sure_from: float
    """A label with less assurance than this needs review."""

    @classmethod
    def plain(cls) -> Heads:
        """Heads that take the judge at its word, and are sure of nothing."""
        return cls(torch.eye(INPUTS, 3), torch.zeros(3), float("inf"))

    @classmethod
    def of(cls, saved: Saved) -> Heads:
        return cls(torch.tensor(saved.weights), torch.tensor(saved.bias), saved.sure_from)

    def saved(self, trained: Iterable[int], adapter: bytes) -> Saved:
        weights, bias = self.weights.numpy(), self.bias.numpy()
        return Saved(weights, bias, self.sure_from, frozenset(trained), adapter)

    def logits(self, inputs: Tensor) -> Tensor:
        return inputs @ self.weights + self.bias


def log_probabilities(logits: Tensor) -> Tensor:
    """A column for each of LABELS."""
    return (logsigmoid(logits[..., None, :] * _SIGNS) * _COUNTED).sum(-1)


def assurance(confidence: float, stories: Iterable[str]) -> float:
    """Confident labels are wrong more often on long pairs, so their doubt counts for more."""
    words = sum(len(story.split()) for story in stories)
    return 1 - (1 - confidence) * max(1, words / _CALIBRATED_WORDS)
