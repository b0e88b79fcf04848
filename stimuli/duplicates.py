"""How much wording two stories share. Runs of characters serve languages without spaces too."""

import unicodedata
import zlib
from collections import defaultdict

import numpy as np

NEAR_DUPLICATE = 0.7
"""The share of their pooled runs that two stories must have in common."""

_RUN_BYTES = 6
_BANDS, _HASHES_A_BAND = 24, 4
# RandomState's stream is the one that NumPy promises never to change.
_MULTIPLIERS = np.random.RandomState(0).randint(2**63, size=_BANDS * _HASHES_A_BAND, dtype="u8") | 1


def shingles(story: str) -> set[bytes]:
    text = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", story).casefold())).encode()
    return {text[start : start + _RUN_BYTES] for start in range(max(1, len(text) - _RUN_BYTES + 1))}


def contained(first: str, second: str) -> float:
    """The share of the shorter story's wording that is also in the other."""
    ours, theirs = shingles(first), shingles(second)
    return len(ours & theirs) / min(len(ours), len(theirs))


class NearDuplicates:
    """MinHash bands find the few stories worth comparing, so that time stays linear."""

    def __init__(self) -> None:
        self._stories: list[tuple[str, str]] = []
        self._bands: defaultdict[bytes, list[int]] = defaultdict(list)

    def find_or_add(self, name: str, story: str) -> str | None:
        """The name of the first story that this one nearly repeats; a new one is remembered."""
        runs = shingles(story)
        bands = _bands_of(runs)
        for number in sorted({number for band in bands for number in self._bands.get(band, ())}):
            earlier, text = self._stories[number]
            theirs = shingles(text)
            if len(runs & theirs) >= NEAR_DUPLICATE * len(runs | theirs):
                return earlier
        for band in bands:
            self._bands[band].append(len(self._stories))
        self._stories.append((name, story))
        return None


def _bands_of(runs: set[bytes]) -> list[bytes]:
    hashes = np.fromiter(map(zlib.crc32, runs), np.uint64)
    least = np.outer(_MULTIPLIERS, hashes).min(axis=1)
    return [band.tobytes() for band in least.reshape(_BANDS, _HASHES_A_BAND)]
