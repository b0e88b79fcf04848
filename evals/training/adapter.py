"""Tuning the judge: a low-rank adapter on its upper layers, and the readout above them."""

from collections.abc import Mapping, Sequence
from functools import partial
from random import Random

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR
from tqdm import tqdm

from a3e.models import embedded

from .examples import Example
from .families import Lesson

RANK = 16
FIRST_LAYER = 5
_LESSONS_PER_PASS, _PASSES_PER_STEP, _WARM_UP_STEPS = 2, 4, 10
_LATER_PEAK = 0.6
"""The learning rate for an adapter that has been tuned before, as a share of the first."""
_LOSS_WEIGHTS = torch.tensor([0.5, 0.5, 1.0])
"""For entities, events and causes: the first two are easy and must not crowd out the third."""


class _Tunable(embedded.Deberta):
    def __init__(self, hardware: embedded.Hardware) -> None:
        self.adapter: dict[str, Tensor] = {}
        super().__init__(embedded.JUDGE, hardware)
        for key, weight in self.weights.items():
            if ".layer." in key and weight.ndim == 2 and int(key.split(".")[2]) >= FIRST_LAYER:
                name, (outputs, inputs) = key.removesuffix(".weight"), weight.shape
                self._learn(f"{name}.down", torch.randn(RANK, inputs) / inputs**0.5)
                self._learn(f"{name}.up", torch.zeros(outputs, RANK))

    def _learn(self, name: str, start: Tensor) -> None:
        self.adapter[name] = start.to(self.hardware.device).requires_grad_()

    def linear(self, states: Tensor, name: str) -> Tensor:
        plain = super().linear(states, name)
        if f"{name}.down" not in self.adapter:
            return plain
        down, up = (self.adapter[f"{name}.{part}"].to(states.dtype) for part in ("down", "up"))
        return plain.flatten(0, -2).addmm((states @ down.T).flatten(0, -2), up.T).view_as(plain)


def tune_adapter(
    lessons: Sequence[Lesson], random: Random, start: Mapping[str, Tensor] | None = None
) -> dict[str, Tensor]:
    torch.manual_seed(random.getrandbits(32))
    network = _Tunable(embedded.Hardware.best())
    readout = torch.zeros(network.config["hidden_size"] + 1, 3, device=network.hardware.device)
    learnt = network.adapter | {"readout": readout}
    for name, weights in (start or {}).items():
        learnt[name].detach().copy_(weights)
    judge = embedded.Judge(network, readout.requires_grad_())
    steps = _steps(lessons, random)
    schedules = _schedules(
        list(network.adapter.values()), readout, len(steps), _LATER_PEAK if start else 1
    )
    for passes in (progress := tqdm(steps, "Tuning the judge", unit="step", mininterval=10)):
        loss = sum(_backward(judge, examples, random) for examples in passes) / len(passes)
        torch.nn.utils.clip_grad_norm_(network.adapter.values(), 1.0)
        _advance(schedules)
        progress.set_postfix(loss=loss, refresh=False)
    return {name: each.detach().cpu().half() for name, each in learnt.items()}


def _steps(lessons: Sequence[Lesson], random: Random) -> list[list[list[Example]]]:
    """A pass holds lessons of like length, to spare padding; a step mixes passes at random."""
    ordered = sorted(lessons, key=_length)
    starts = range(0, len(ordered), _LESSONS_PER_PASS)
    passes = [
        [e for lesson in ordered[at : at + _LESSONS_PER_PASS] for e in lesson] for at in starts
    ]
    random.shuffle(passes)
    return [passes[at : at + _PASSES_PER_STEP] for at in range(0, len(passes), _PASSES_PER_STEP)]


def _length(lesson: Lesson) -> int:
    return max(len(example.pair.base) + len(example.pair.target) for example in lesson)


def _schedules(adapter: list[Tensor], readout: Tensor, steps: int, peak: float) -> list[LambdaLR]:
    optimizers = [
        torch.optim.Muon(adapter, 1e-3, 0, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([readout], 5e-4, betas=(0.9, 0.98), weight_decay=0),
    ]
    return [LambdaLR(optimizer, partial(_rate, steps=steps, peak=peak)) for optimizer in optimizers]


def _rate(step: int, steps: int, peak: float) -> float:
    return peak * min((step + 1) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / steps) + 0.02)


def _advance(schedules: list[LambdaLR]) -> None:
    for schedule in schedules:
        schedule.optimizer.step()
        schedule.optimizer.zero_grad()
        schedule.step()


def _backward(judge: embedded.Judge, examples: list[Example], random: Random) -> float:
    backwards = random.random() < 0.5
    parts = [judge.windows(example.stories, backwards) for example in examples]
    logits = torch.stack([scores.logits for scores in judge.score_at_once(parts)])
    known = torch.tensor([[each is not None for each in example.truth] for example in examples])
    truth = torch.tensor([[bool(each) for each in example.truth] for example in examples]).float()
    loss = functional.binary_cross_entropy_with_logits(logits, truth, known * _LOSS_WEIGHTS) * 3
    torch.autograd.backward(loss / _PASSES_PER_STEP)
    return loss.item()
