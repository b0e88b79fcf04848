"""Tuning a low-rank adapter on the cross-encoder's upper layers, and the readouts above them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import count, islice
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from a3e.models.embedded import cross_encoder
from a3e.models.embedded.cross_encoder import CrossEncoder, Stories
from a3e.models.embedded.hub import Checkpoint
from a3e.models.embedded.linear import Dense, Hardware, Int8Product, Linear
from a3e.models.embedded.network import Deberta
from a3e.store.outputs import replacing

from .losses import WEIGHTS, Proverbs, contrast_losses
from .sampling import Contrast

Weights = dict[str, Tensor]

_FIRST_LAYER, _RANK = 5, 32
_TOKENS_PER_STEP, _WARM_UP_STEPS, _STEPS_PER_SAVE = 2400, 10, 20
_ADAPTER_RATE = 8e-4
_READOUT_RATES = {"scores": 4e-4, "middle": 1e-3, "points": 1e-3, "proverbs": 3e-3}


class Tuner:
    """Holds the weights that are being learnt, from `start` on.

    With `readouts_only` the adapter stays as it is, and a step takes half as long.
    """

    def __init__(
        self,
        base: Checkpoint,
        start: Mapping[str, Tensor],
        proverbs: Sequence[str],
        readouts_only: bool,
    ) -> None:
        hardware = Hardware.best()
        self.weights = _new_readouts() | {name: each.float() for name, each in start.items()}
        self.weights.setdefault(
            "proverbs", torch.randn(len(proverbs), cross_encoder.POINT_SIZE) * 0.1
        )
        if readouts_only:
            network = Deberta(base, hardware, start)
        else:
            ranges = {name: each for name, each in start.items() if name.endswith(".ranges")}
            network = Deberta(base, hardware, ranges, self._adapt)
        adapter = [each for each in self.weights.values() if each.requires_grad]
        readouts = [{"params": self._learn(n), "lr": rate} for n, rate in _READOUT_RATES.items()]
        self._proverbs = Proverbs(
            {p: row for row, p in enumerate(proverbs)}, self.weights["proverbs"]
        )
        self.encoder = CrossEncoder(network, base.tokenizer(), self.weights)
        self._optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(readouts, betas=(0.9, 0.98), weight_decay=0)
        ]
        if adapter:
            muon = partial(torch.optim.Muon, momentum=0.9, adjust_lr_fn="match_rms_adamw")
            self._optimizers.append(muon(adapter, _ADAPTER_RATE, 0))
        self._groups = [(g, g["lr"]) for each in self._optimizers for g in each.param_groups]

    def _learn(self, name: str) -> Tensor:
        self.weights[name] = self.weights[name].to(Hardware.best().device).requires_grad_()
        return self.weights[name]

    def _adapt(self, name: str, dense: Dense) -> Linear | None:
        """Put an adapter beside a linear layer; a smaller one to start from is widened."""
        if int(name.split(".")[0]) < _FIRST_LAYER:
            return None
        (outputs, inputs), hardware = dense.weight.shape, Hardware.best()
        down = self.weights.get(f"{name}.down", torch.zeros(0, inputs))
        up = self.weights.get(f"{name}.up", torch.zeros(outputs, 0))
        more = max(_RANK - len(down), 0)
        self.weights[f"{name}.down"] = torch.cat([down, torch.randn(more, inputs) / inputs**0.5])
        self.weights[f"{name}.up"] = torch.cat([up, torch.zeros(outputs, more)], 1)
        learnt = [self._learn(f"{name}.{part}") for part in ("down", "up")]
        transposed = _transposed(
            dense.weight.T.clone(memory_format=torch.contiguous_format), hardware
        )
        # GELU's few large values rule out plain 8-bit inputs for the layer after it.
        frozen = hardware.linear(dense._replace(ranges=None) if "narrow" in name else dense)
        return lambda states: _Adapted.apply(states, *learnt, frozen, transposed)  # type: ignore[no-untyped-call]

    def step(self, draw: Callable[[], Contrast], rate: float, random: Random) -> dict[str, float]:
        """Learn from a step's worth of contrasts. Returns the tokens read and the mean losses."""
        contrasts, tokens = [], list[cross_encoder.Tokens]()
        while (size := sum(each.edges[-1] for each in tokens)) < _TOKENS_PER_STEP:
            contrasts.append(contrast := draw())
            backwards = random.random() < 0.5
            tokens += [self.encoder.tokenize(each.stories, backwards) for each in contrast]
        given, read = iter(tokens), iter(self.encoder.read(tokens))
        losses = defaultdict(list)
        for contrast in contrasts:
            own = list(islice(given, len(contrast))), list(islice(read, len(contrast)))
            for each in contrast_losses(contrast, *own, self._proverbs):
                for name, loss in each.items():
                    losses[name].append(loss)
        sums = {name: torch.stack(each).sum() for name, each in losses.items()}
        torch.autograd.backward(sum(WEIGHTS[name] * each / 16 for name, each in sums.items()))  # type: ignore[arg-type]
        self._update(rate)
        means = {name: each.item() / len(losses[name]) for name, each in sums.items()}
        return means | {"tokens": size}

    def _update(self, rate: float) -> None:
        for group, peak in self._groups:
            group["lr"] = peak * rate
            torch.nn.utils.clip_grad_norm_(group["params"], 3.0)
        for optimizer in self._optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def learnt(self) -> Weights:
        return {name: each.detach().cpu().clone() for name, each in self.weights.items()}


def _new_readouts() -> Weights:
    rows = cross_encoder.MIDDLE_ROWS
    return {
        "scores": torch.zeros(cross_encoder.SCORE_ROWS, 4),
        "middle": torch.randn(rows, 3 + 4 * cross_encoder.VECTOR_SIZE) * 0.02,
        "points": torch.randn(rows, cross_encoder.POINT_SIZE) * 0.01,
    }


def tune(
    base: Checkpoint,
    start: Mapping[str, Tensor],
    draw: Callable[[Random], Contrast],
    proverbs: Sequence[str],
    tokens: int,
    progress_file: Path,
    averaged_with: float = 1,
    readouts_only: bool = False,
) -> Weights:
    """Learn from so many tokens, saving to `progress_file` and going on from what it holds.

    The result is the mean of the last weights and those at the share `averaged_with` of the way,
    which fits the corpus's own style less closely.
    """
    state: dict[str, Any] = {"weights": start, "step": 0, "tokens": 0}
    state |= torch.load(progress_file) if progress_file.exists() else {}
    torch.manual_seed(0)
    tuner, recent = Tuner(base, state["weights"], proverbs, readouts_only), defaultdict(list)
    with tqdm(
        desc=progress_file.stem, total=tokens, initial=state["tokens"], mininterval=30
    ) as bar:
        for steps in count(1):
            if state["tokens"] >= tokens:
                break
            rate = min(steps / _WARM_UP_STEPS, 1, 1.7 * (1 - state["tokens"] / tokens) + 0.02)
            random = Random(f"{progress_file.stem} {state['step']}")
            figures = tuner.step(partial(draw, random), rate, random)
            bar.update(read := figures.pop("tokens"))
            state |= {"step": state["step"] + 1, "tokens": state["tokens"] + read}
            if "earlier" not in state and state["tokens"] >= averaged_with * tokens:
                state["earlier"] = tuner.learnt()
            for name, loss in figures.items():
                recent[name].append(loss)
            if steps % _STEPS_PER_SAVE == 0 or state["tokens"] >= tokens:
                bar.set_postfix(
                    {n: f"{fmean(recent[n][-60:]):.2f}" for n in WEIGHTS if n in recent}
                )
                with replacing(progress_file) as draft:
                    torch.save(state | {"weights": tuner.learnt()}, draft)
    last = tuner.learnt()
    return {name: (each + state.get("earlier", last)[name]) / 2 for name, each in last.items()}


def measure_ranges(base: Checkpoint, weights: Weights, pairs: Iterable[Stories]) -> Weights:
    """The least, mean and greatest input of each linear layer, which 8-bit layers need."""
    hardware, seen = Hardware.best()._replace(int8=False), defaultdict(list)

    def record(name: str, linear: Linear, states: Tensor) -> Tensor:
        seen[name].append(torch.stack([states.amin(0), states.mean(0), states.amax(0)]).float())
        return linear(states)

    network = Deberta(base, hardware, weights, lambda n, d: partial(record, n, hardware.linear(d)))
    encoder = CrossEncoder(network, base.tokenizer(), _new_readouts() | weights)
    with torch.no_grad():
        encoder.read([encoder.tokenize(stories, False) for stories in pairs])
    stacks = {name: torch.stack(each, 1).cpu() for name, each in seen.items()}
    return {
        f"{name}.ranges": torch.stack([low.amin(0), mean.mean(0), high.amax(0)])
        for name, (low, mean, high) in stacks.items()
    }


class _Adapted(torch.autograd.Function):
    """A frozen layer plus its adapter, where the frozen part may run in 8 bits both ways."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, down: Tensor, up: Tensor, frozen: Linear, transposed: Linear
    ) -> Tensor:
        down, up = down.to(states.dtype), up.to(states.dtype)
        narrowed = states @ down.T
        ctx.save_for_backward(states, narrowed, down, up)
        ctx.transposed = transposed
        return frozen(states).addmm_(narrowed, up.T)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (states, narrowed, down, up) = gradients, ctx.saved_tensors
        inner = gradient @ up
        below = ctx.transposed(gradient).addmm_(inner, down) if ctx.needs_input_grad[0] else None
        return below, (inner.T @ states).float(), (narrowed.T @ gradient).T.float(), None, None


def _transposed(weight: Tensor, hardware: Hardware) -> Linear:
    """A layer without a bias, for gradients. In 8 bits, each token's gradient has its own scale."""
    if not hardware.int8:
        return partial(torch.nn.functional.linear, weight=hardware.place(weight))
    zero, bias = torch.full((weight.shape[1],), 128.0), torch.zeros(len(weight))
    product = Int8Product(weight, zero, bias)

    def multiply(gradient: Tensor) -> Tensor:
        largest = torch.maximum(gradient.amax(1, True), -gradient.amin(1, True))
        step = largest.clamp_(min=1e-20) / 126
        whole = (gradient / step).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128)
        return product(whole, gradient.dtype).mul_(step)

    return multiply
