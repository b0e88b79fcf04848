"""Which pairs a page shows. A pair's chance depends on its text and the seed alone."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from a3e.jsontext import digest

from .cases import Case, Entry, outcome
from .joining import annotation_of

_Ticket = tuple[int, int, Case]


@dataclass(frozen=True)
class View:
    limit: int
    """The most pairs to list."""
    sample: int
    """How many pairs of each label to audit."""
    seed: int = 0
    blind: bool = False
    """The page holds the audit and nothing else."""

    def listed(self, cases: Sequence[Case]) -> list[int]:
        return [] if self.blind else sorted(self._draw(self.limit, cases, range(len(cases))))

    def audited(self, cases: Sequence[Case], entry: Entry) -> list[int]:
        by_label = defaultdict(list)
        for at, annotation in enumerate(entry.annotations):
            if annotation and annotation.label:
                by_label[annotation.label].append(at)
        drawn = [at for alike in by_label.values() for at in self._draw(self.sample, cases, alike)]
        return random.Random(self.seed).sample(drawn, len(drawn))

    def thin(self, cases: Iterable[Case]) -> tuple[list[Case], Counter[str]]:
        """Count the labels in a stream, and keep only what the page can show or score."""
        census: Counter[str] = Counter()
        kept: dict[int, Case] = {}
        draws: dict[str | None, list[_Ticket]] = defaultdict(list)
        for at, case in enumerate(cases):
            ticket = (self._ticket(case), -at, case)
            _offer(draws[None], ticket, self.limit)
            if annotation := annotation_of("", case):
                census[outcome(annotation)] += 1
                _offer(draws[outcome(annotation)], ticket, self.sample)
            if case.gold is not None:
                kept[at] = case
        kept |= {-at: case for draw in draws.values() for _, at, case in draw}
        return [kept[at] for at in sorted(kept)], census

    def _draw(self, size: int, cases: Sequence[Case], among: Iterable[int]) -> list[int]:
        return heapq.nlargest(size, among, key=lambda at: self._ticket(cases[at]))

    def _ticket(self, case: Case) -> int:
        return int(digest(self.seed, case.pair), 16)


def _offer(heap: list[_Ticket], ticket: _Ticket, size: int) -> None:
    if len(heap) < size:
        heapq.heappush(heap, ticket)
    else:
        heapq.heappushpop(heap, ticket)
