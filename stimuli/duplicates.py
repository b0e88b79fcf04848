"""How much wording stories share, in runs of six bytes, which serve scripts without spaces too.

MinHash bands find the stories worth comparing. Each story meets only the last one before it in
each of its bands, so time stays linear even where a stock opening puts most stories in one band.
"""

import hashlib
import re
import unicodedata
from array import array
from typing import IO

import numpy as np
from numpy.typing import NDArray

NEAR_DUPLICATE = 0.7
"""The share of their pooled shingles that two stories must have in common."""

_SHINGLE_BYTES = 6
_BANDS, _HASHES = 24, 96
_WORTH_COMPARING = 0.58
"""The share of equal hashes, which estimates that of common shingles to within about 0.05."""
_PAIRS_AT_ONCE = 65_536
# RandomState's stream is the one that NumPy promises never to change.
_MULTIPLIERS = np.random.RandomState(0).randint(2**32, size=(_HASHES, 1), dtype="u4") | 1
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_NOT_LETTERS = re.compile(r"[\W_]+")


def contained(first: str, second: str) -> float:
    """The share of the shorter story's wording that is also in the other."""
    ours, theirs = _shingle_set(_letters(first)), _shingle_set(_letters(second))
    return len(ours & theirs) / min(len(ours), len(theirs))


class NearDuplicates:
    """For stories that must be decided one by one."""

    def __init__(self) -> None:
        self._stories: list[tuple[str, bytes]] = []
        self._last_in_band: list[dict[int, int]] = [{} for _ in range(_BANDS)]

    def find_or_add(self, name: str, story: str) -> str | None:
        """The name of an earlier story that this one nearly repeats; a new one is remembered."""
        text = _letters(story)
        bands = list(zip(self._last_in_band, _signature(text).view("u8").tolist(), strict=True))
        ours = _shingle_set(text)
        for number in sorted({last[key] for last, key in bands if key in last}):
            if _are_near(ours, _shingle_set(self._stories[number][1])):
                return self._stories[number][0]
        number = len(self._stories)
        for last, key in bands:
            last[key] = number
        self._stories.append((name, text))
        return None


class DisjointSets:
    """Union-find over the numbers below `size`, in far less memory than SciPy's."""

    def __init__(self, size: int) -> None:
        self._parents = array("i", range(size))

    def find(self, member: int) -> int:
        parents = self._parents
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    def join(self, first: int, second: int) -> None:
        self._parents[self.find(second)] = self.find(first)

    def roots(self) -> NDArray[np.int32]:
        return np.fromiter(map(self.find, range(len(self._parents))), np.int32)


class StoryIndex:
    """For millions of stories at once. Their texts lie in `file`, and only hashes in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._ends = file, array("q", [0])
        self._numbers: dict[bytes, int] = {}
        self._signatures = bytearray()

    def add(self, story: str) -> int:
        """The story's number, which it shares with any that differs only in case or punctuation."""
        text, new = _letters(story), len(self._numbers)
        number = self._numbers.setdefault(hashlib.sha256(text).digest()[:12], new)
        if number == new:
            self._ends.append(self._ends[-1] + self._file.write(text))
            self._signatures += _signature(text).tobytes()
        return number

    def clusters(self) -> NDArray[np.int32]:
        """For each story, a number that its near-duplicates share. No story may be added after."""
        sets = DisjointSets(len(self._numbers))
        self._numbers.clear()
        signatures = np.frombuffer(self._signatures, np.uint16).reshape(-1, _HASHES)
        for keys in signatures.view("u8").T:
            order = np.argsort(keys, kind="stable")
            repeats = np.flatnonzero(np.diff(keys[order]) == 0)
            for at in np.split(repeats, range(_PAIRS_AT_ONCE, len(repeats), _PAIRS_AT_ONCE)):
                pairs = np.stack([order[at], order[at + 1]], axis=1)
                equal = (signatures[pairs[:, 0]] == signatures[pairs[:, 1]]).mean(axis=1)
                for first, second in pairs[equal >= _WORTH_COMPARING].tolist():
                    if sets.find(first) != sets.find(second) and self.are_near(first, second):
                        sets.join(first, second)
        self._signatures = bytearray()
        return sets.roots()

    def are_near(self, first: int, second: int) -> bool:
        return first == second or _are_near(self._shingles(first), self._shingles(second))

    def _shingles(self, number: int) -> set[int]:
        start = self._file.seek(self._ends[number])
        return _shingle_set(self._file.read(self._ends[number + 1] - start))


def _letters(story: str) -> bytes:
    return _NOT_LETTERS.sub("", unicodedata.normalize("NFKC", story).casefold()).encode()


def _shingles(text: bytes) -> NDArray[np.uint64]:
    """Each run of bytes as a number: eight are read at every offset, and two masked out."""
    count = max(1, len(text) - _SHINGLE_BYTES + 1)
    words: NDArray[np.uint64] = np.ndarray((count,), "<u8", text + bytes(8), strides=(1,))
    return words & np.uint64(256**_SHINGLE_BYTES - 1)


def _shingle_set(text: bytes) -> set[int]:
    return set(_shingles(text).tolist())


def _signature(text: bytes) -> NDArray[np.uint16]:
    """The low bits of each least hash. Four of them make a band, read as one 64-bit key."""
    hashes = (_shingles(text) * _MIXER >> np.uint64(32)).astype(np.uint32)
    least: NDArray[np.uint32] = (_MULTIPLIERS * hashes).min(axis=1)
    return least.astype(np.uint16)


def _are_near(ours: set[int], theirs: set[int]) -> bool:
    common = len(ours & theirs)
    return common >= NEAR_DUPLICATE * (len(ours) + len(theirs) - common)
