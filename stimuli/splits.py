"""Choosing a data set's rows: no duplicates, no story in two splits, and labels in balance.

A row is three numbers here: its two stories' and its label's.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from .duplicates import DisjointSets, StoryIndex

Numbers = NDArray[np.int32]
Places = NDArray[np.int16]
"""For each row, the index of its split, or why it has none."""

DUPLICATE, NEAR_DUPLICATE, BRIDGE, SURPLUS, MERGED = -1, -2, -3, -4, -5
"""Why a row is in no split."""
_COMPARED = 8
"""A row is compared with this many of the last rows kept of its label and clusters."""


def repeats(rows: Numbers) -> Iterator[list[int]]:
    """The rows of each pair that comes more than once, either way round."""
    return _equal_rows(np.sort(rows[:, :2]))


def assign(
    rows: Numbers, places: Places, stories: StoryIndex, shares: Sequence[float], seed: int
) -> None:
    """Of the rows that have a place, remove the near-duplicates and deal the others to splits."""
    pairs, labels = stories.clusters()[rows[:, :2]], rows[:, 2]
    _mark_near_duplicates(rows, places, pairs, stories)
    kept = places == 0
    if len(shares) > 1:
        places[kept] = _split(pairs[kept], labels[kept], np.array(shares), seed)


def limit_labels(
    places: Places, labels: Numbers, shares: Sequence[float], most: int, seed: int
) -> None:
    """Mark all but `most` rows of each label as surplus, so that each split keeps its share."""
    shuffled = np.random.RandomState(seed).permutation(len(places))
    for label in np.unique(labels):
        rows = shuffled[(labels[shuffled] == label) & (places[shuffled] >= 0)]
        turns = np.zeros(len(rows))
        for split, share in enumerate(shares):
            is_here = places[rows] == split
            turns[is_here] = np.arange(is_here.sum()) / share
        places[rows[np.argsort(turns, kind="stable")[most:]]] = SURPLUS


def _equal_rows(table: Numbers) -> Iterator[list[int]]:
    _, kinds, counts = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    order = np.argsort(kinds, kind="stable")
    for _, alike in groupby(order[counts[kinds[order]] > 1], kinds.__getitem__):
        yield list(alike)


def _mark_near_duplicates(
    rows: Numbers, places: Places, pairs: Numbers, stories: StoryIndex
) -> None:
    """A pair is the same either way round. The first of its kind stays."""
    for alike in _equal_rows(np.column_stack([np.sort(pairs), rows[:, 2]])):
        kept: list[list[int]] = []
        for at in (at for at in alike if places[at] == 0):
            pair = rows[at, :2].tolist()
            # A cluster may be a chain, whose ends are far apart.
            if any(_is_near(pair, other, stories) for other in kept[-_COMPARED:]):
                places[at] = NEAR_DUPLICATE
            else:
                kept.append(pair)


def _is_near(pair: list[int], other: list[int], stories: StoryIndex) -> bool:
    return any(all(map(stories.are_near, pair, each)) for each in (other, other[::-1]))


def _split(pairs: Numbers, labels: Numbers, shares: NDArray[np.float64], seed: int) -> Numbers:
    """Rows that share a story stay together, unless that leaves a split under half of its share.

    Then groups are kept small, and the rows that would join two splits are given up.
    """
    tries = []
    for largest in (len(pairs), shares.min() * len(pairs) / 4):
        groups = _groups(pairs, labels, largest)
        sides = _deal(groups[:, 0], labels, shares, seed, int(groups.max()) + 1)[groups]
        places = np.where(sides[:, 0] == sides[:, 1], sides[:, 0], BRIDGE)
        sizes = np.bincount(places[places >= 0], minlength=len(shares))
        if (filled := (sizes / shares).min() / len(pairs)) >= 0.5:
            return places
        tries.append((filled, places))
    return max(tries, key=lambda each: each[0])[1]


def _groups(pairs: Numbers, labels: Numbers, largest: float) -> Numbers:
    """The groups of each row's two stories. Labels with lower numbers are kept whole first."""
    count = int(pairs.max()) + 1
    sets, sizes = DisjointSets(count), np.bincount(pairs[:, 0], minlength=count).tolist()
    for base, target in zip(*pairs[np.argsort(labels, kind="stable")].T, strict=True):
        ours, theirs = sets.find(int(base)), sets.find(int(target))
        if ours != theirs and (not sizes[theirs] or sizes[ours] + sizes[theirs] <= largest):
            sets.join(ours, theirs)
            sizes[ours] += sizes[theirs]
    return sets.roots()[pairs]


def _deal(
    groups: Numbers, labels: Numbers, shares: NDArray[np.float64], seed: int, count: int
) -> Numbers:
    """Each group goes to the split that is furthest behind in the group's labels."""
    names, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    holds = np.zeros((len(names), labels.max() + 1), np.int32)
    np.add.at(holds, (index, labels), 1)
    order = np.random.RandomState(seed).permutation(len(names))
    # Groups that could overfill a split go first, so that the small ones can even things out.
    large = np.where(sizes > shares.min() * len(groups) / 2, sizes, 0)
    order = order[np.argsort(-large[order], kind="stable")]
    dealt, sides = np.zeros((len(shares), holds.shape[1])), np.zeros(count, np.int32)
    empty = set(range(len(shares)))
    for left, group in zip(range(len(order), 0, -1), order, strict=True):
        held = holds[group]
        side = min(empty) if left <= len(empty) else ((dealt + held / 2) @ held / shares).argmin()
        empty.discard(int(side))
        dealt[side] += held
        sides[names[group]] = side
    return sides
