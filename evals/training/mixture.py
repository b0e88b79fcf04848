"""What the shipped adapters learn from: the corpus and some public rows, and how much of each."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from random import Random
from statistics import fmean

from .corpus import Group
from .sampling import Contrast, edit_contrast, plot_contrast, proverb_contrast

_EDITED = 0.75
"""How often a group with marked stories is drawn for its edits rather than for its plots."""
_UNRELATED = {"anecdotes": 0.3, "lessons": 0.2, "morals": 0.2, "sayings": 0.35, "languages": 0.15}
_USUALLY_UNRELATED = 0.08


class Mixture:
    """Draws contrasts so that each brief or public set has its share of the text."""

    def __init__(
        self,
        shares: Mapping[str, float],
        groups: Sequence[Group],
        public: Mapping[str, Sequence[Contrast]],
    ) -> None:
        self._sources: list[Callable[[Random], Contrast]] = []
        self._weights = []
        for name, share in shares.items():
            own = [group for group in groups if group.brief == name]
            if own or public.get(name):
                draw = _source(name, own) if own else partial(_from_rows, public[name])
                self._sources.append(draw)
                self._weights.append(share / fmean(_size(draw(Random(n))) for n in range(60)))

    def __call__(self, random: Random) -> Contrast:
        return random.choices(self._sources, self._weights)[0](random)


def _source(brief: str, groups: Sequence[Group]) -> Callable[[Random], Contrast]:
    if brief == "proverbs":
        return partial(proverb_contrast, [story for group in groups for story in group.stories])
    return partial(_from_groups, groups)


def _from_groups(groups: Sequence[Group], random: Random) -> Contrast:
    group, other = random.choice(groups), random.choice(groups)
    if random.random() < _EDITED and (contrast := edit_contrast(group, random)):
        return contrast
    unrelated = _UNRELATED.get(group.brief, _USUALLY_UNRELATED) if other is not group else 0
    return plot_contrast(group, random.choice(other.stories), unrelated, random)


def _from_rows(contrasts: Sequence[Contrast], random: Random) -> Contrast:
    return random.choice(contrasts)


def _size(contrast: Contrast) -> int:
    return sum(len(text.encode()) for each in contrast for story in each.stories for text in story)
