"""The embedded model as its callers see it: ask about one pair, and it is read in a batch."""

import asyncio
import os
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from a3e.errors import A3EError, RowError

from .alignment import Alignment, align
from .cores import spread
from .cross_encoder import CrossEncoder, Stories
from .fitted import adapter_file, read_fitted
from .hub import BASES, Checkpoint
from .judgement import Judgement, judge
from .language import languages
from .linear import Hardware
from .network import Deberta

_REVISION = 2
"""Raise it when the same weights come to give other results."""
_PAIRS_REMEMBERED = 8192


class EmbeddedModel:
    """Judges pairs in this process. A network is loaded, or downloaded, when first needed.

    `fitted` is a file that `fit` wrote; without it the shipped heads are used.
    """

    def __init__(self, fitted: Path | None = None) -> None:
        self._fitted = read_fitted(fitted)
        self.name = f"embedded:{fitted.name}" if fitted else "embedded"
        bases = " and ".join("@".join(each) for each in BASES.values())
        self.identity = f"embedded {_REVISION} {self._fitted.digest} on {bases}"
        """Changes whenever results may."""
        self.batch_size = 512 if Hardware.best().device == "cuda" else 64
        """How many pairs to ask about at once."""
        self._waiting: deque[tuple[Stories, Future[Judgement]]] = deque()
        self._known: OrderedDict[Stories, Judgement] = OrderedDict()
        self._unavailable: dict[str, str] = {}

    async def ask(self, base: Sequence[str], target: Sequence[str]) -> Judgement:
        """Judge two stories, given as their sentences. Recent pairs are remembered.

        Raises RowError for a pair that cannot be judged, and A3EError if none can.
        """
        stories = tuple(base), tuple(target)
        if known := self._known.get(stories):
            return known
        self._waiting.append((stories, answer := Future[Judgement]()))
        # Lets the callers that are ready join the batch.
        asyncio.get_running_loop().call_soon(_worker(os.getpid()).submit, self._answer_batch)
        return await asyncio.wrap_future(answer)

    def _answer_batch(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), self.batch_size))]
        asked = [each for each in taken if each[1].set_running_or_notify_cancel()]
        try:
            results = self._judge_all(list(dict.fromkeys(stories for stories, _ in asked)))
        except Exception as error:  # noqa: BLE001 - every caller is handed it
            results = dict.fromkeys((stories for stories, _ in asked), error)
        for stories, answer in asked:
            result = results[stories]
            answer.set_exception(result) if isinstance(result, Exception) else answer.set_result(
                result
            )

    def _judge_all(self, pairs: list[Stories]) -> Mapping[Stories, Judgement | Exception]:
        results: dict[Stories, Judgement | Exception]
        results = {stories: self._known[stories] for stories in pairs if stories in self._known}
        for name in BASES:
            if own := [each for each in pairs if each not in results and reader_of(each) == name]:
                results.update(zip(own, self._judge(name, own), strict=True))
        self._known.update(each for each in results.items() if isinstance(each[1], Judgement))  # type: ignore[misc]
        while len(self._known) > _PAIRS_REMEMBERED:
            self._known.popitem(last=False)
        return results

    def _judge(self, name: str, pairs: list[Stories]) -> Iterator[Judgement | RowError]:
        heads = self._fitted.heads[name]
        if not (encoder := self._encoder(name)):
            yield from (RowError(self._unavailable[name]) for _ in pairs)
            return
        for stories, alignment in zip(pairs, align_all(encoder, pairs), strict=True):
            if np.isfinite(alignment.inputs).all():
                yield judge(stories, alignment, heads)
            else:
                yield RowError("the embedded model's scores for this pair are not numbers")

    def _encoder(self, name: str) -> CrossEncoder | None:
        """Offline, a few pairs in other languages must not stop a run on English ones."""
        try:
            if name not in self._unavailable:
                return load_encoder(BASES[name], adapter_file(self._fitted.heads[name].adapter))
        except A3EError as error:
            if name == "english":
                raise
            self._unavailable[name] = f"this pair is not all in English. {error}"
        return None


def reader_of(stories: Stories) -> str:
    """Which of BASES reads this pair."""
    return "english" if languages(stories[0]) | languages(stories[1]) == {"en"} else "multilingual"


@cache
def load_encoder(base: Checkpoint, adapter: Path) -> CrossEncoder:
    weights = load_file(adapter)
    return CrossEncoder(Deberta(base, Hardware.best(), weights), base.tokenizer(), weights)


def align_all(encoder: CrossEncoder, pairs: Sequence[Stories]) -> list[Alignment]:
    """The stories are read in an order of their own, so which is the base changes no score."""
    tokens = [encoder.tokenize(stories, stories[0] > stories[1]) for stories in pairs]
    batches = encoder.batches([each.edges[-1] for each in tokens])

    @torch.inference_mode()
    def align_batch(batch: list[int]) -> list[Alignment]:
        own = [tokens[at] for at in batch]
        read = zip(own, encoder.read(own), strict=True)
        return [align(*each, encoder, reader_of(each[0].stories) == "english") for each in read]

    on_processor = encoder.network.hardware.device == "cpu"
    aligned = spread(align_batch, batches) if on_processor else map(align_batch, batches)
    found = dict(zip(chain(*batches), chain(*aligned), strict=True))
    return [found[at] for at in range(len(pairs))]


@cache
def _worker(process: int) -> ThreadPoolExecutor:
    """One thread, since a batch uses every core; and one for each process, as a fork has none."""
    return ThreadPoolExecutor(1, "a3e-embedded")
