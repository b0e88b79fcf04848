"""Telling English, the one language that the embedded model reads, from anything else."""

import unicodedata
from functools import cache, lru_cache
from typing import Literal

from .hub import ENCODER
from .words import FUNCTION_WORDS, words_in

English = Literal["yes", "partly", "no"]

_ALSO_FOREIGN = frozenset(
    {
        "a",
        "also",
        "am",
        "an",
        "as",
        "at",
        "d",
        "for",
        "do",
        "had",
        "he",
        "her",
        "i",
        "in",
        "is",
        "m",
        "me",
    }
    | {"no", "of", "on", "or", "over", "s", "so", "t", "to", "was", "we", "will"}
)
_ONLY_ENGLISH = FUNCTION_WORDS - _ALSO_FOREIGN
_FOREIGN, _DOUBTFUL = 0.4, 0.2
_WORDS_TO_TELL = 5


@lru_cache(maxsize=2048)
def is_english(sentences: tuple[str, ...]) -> English:
    story = " ".join(sentences)
    whole = _strangeness(story)
    if whole >= _FOREIGN or _other_script(story) > 0.3:
        return "no"
    telling = (each for each in sentences if len(words_in(each)) >= _WORDS_TO_TELL)
    mixed = any(_strangeness(each) >= _FOREIGN for each in telling)
    return "partly" if mixed or whole >= _DOUBTFUL or _other_script(story) > 0.02 else "yes"


def _strangeness(text: str) -> float:
    """The share of unknown words, less that of the small words that even jargon is full of."""
    words = words_in(text.replace("-", " "))
    # Names are unknown in any language.
    common = [word for word in words if not word.istitle()] or words
    unknown = sum(not _is_known(word.lower()) for word in common) / max(len(common), 1)
    return unknown - 2 * sum(word.lower() in _ONLY_ENGLISH for word in words) / max(len(words), 1)


def _is_known(word: str) -> bool:
    if len(word) < 3:  # Every pair of letters is in the vocabulary.
        return word in FUNCTION_WORDS
    vocabulary = _vocabulary()
    stems = (word.removesuffix(ending) for ending in ("s", "d", "ed", "ing"))
    return word in vocabulary or any(len(stem) > 3 and stem in vocabulary for stem in stems)


@cache
def _vocabulary() -> frozenset[str]:
    return frozenset(ENCODER.tokenizer().get_vocab())


def _other_script(text: str) -> float:
    if text.isascii():
        return 0
    names = [unicodedata.name(letter, "") for letter in text if letter.isalpha()]
    return sum("LATIN" not in name for name in names) / max(len(names), 1)
