"""Examples that the frozen models have read, and how well heads do on them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm import tqdm

from a3e.models import embedded

from .examples import Example


@dataclass(frozen=True)
class Observed:
    examples: Sequence[Example]
    inputs: Tensor
    allowed: Tensor
    """For each example, which of the six labels agree with what is known about it."""

    @classmethod
    def by(cls, model: embedded.EmbeddedModel, examples: Sequence[Example]) -> Observed:
        size, inputs = model.hardware.pairs_per_batch, []
        with tqdm(desc="Reading", total=len(examples), unit="pair", disable=None) as progress:
            for start in range(0, len(examples), size):
                batch = [example.stories for example in examples[start : start + size]]
                inputs += [comparison.inputs for comparison in model.compare(batch)]
                progress.update(len(batch))
        allowed = [list(map(each.truth.allows, embedded.LABELS)) for each in examples]
        return cls(examples, torch.stack(inputs), torch.tensor(allowed))

    @classmethod
    def joined(cls, parts: Sequence[Observed]) -> Observed:
        examples = [example for part in parts for example in part.examples]
        inputs, allowed = [part.inputs for part in parts], [part.allowed for part in parts]
        return cls(examples, torch.cat(inputs), torch.cat(allowed))

    def only(self, rows: Iterable[int]) -> Observed:
        rows = list(rows)
        return Observed([self.examples[row] for row in rows], self.inputs[rows], self.allowed[rows])

    def loss(self, logits: Tensor) -> Tensor:
        """Minus the mean log-likelihood; a partly known truth is any label that it allows."""
        chances = embedded.log_probabilities(logits).masked_fill(~self.allowed, -torch.inf)
        return -chances.logsumexp(1).mean()

    def outcomes(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Each example's assurance, and whether its most probable label is right."""
        best = embedded.log_probabilities(logits).max(1)
        pairs = (example.pair for example in self.examples)
        assurance = torch.tensor(list(map(embedded.assurance, best.values.exp().tolist(), pairs)))
        return assurance, self.allowed.gather(1, best.indices[:, None])[:, 0]
