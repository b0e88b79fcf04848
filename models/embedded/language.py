"""Which languages a pair is in, and the little English grammar that names an entity briefly."""

import re
from collections.abc import Sequence
from functools import lru_cache

import py3langid  # type: ignore[import-untyped]

TESTED = frozenset({"en", "de", "es", "ja", "ru", "zh"})
"""The languages in which the model's accuracy has been measured."""

_CHINESE = {"wuu": "zh", "yue": "zh"}
_STORY_MARGIN, _SENTENCE_MARGIN = 14, 40
"""By how much, in log-likelihood, another language must beat English. Short English texts that
are mostly names resemble many languages."""


def _listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PRONOUNS = _listed(
    """i me my mine myself we us our ours ourselves you your yours yourself he him his himself she
    her hers herself it its itself they them their theirs themselves this that these those one"""
)
_AFTER_HEAD = _listed("at by downstairs for from in next of on that to upstairs who with")
_SUBJECTS = {"me": "I", "my": "I", "i": "I", "us": "we", "our": "we", "your": "you"}
_FUNCTION_WORDS = _PRONOUNS | _AFTER_HEAD | _listed("a an and are as but is no not so the was were")


@lru_cache(maxsize=4096)
def languages(story: tuple[str, ...]) -> frozenset[str]:
    """The ISO 639 code of the story's language, and of any other in which a sentence is."""
    whole = _language(" ".join(story), _STORY_MARGIN)
    if whole != "en" or len(story) == 1:
        return frozenset({whole})
    return frozenset({whole, *(_language(sentence, _SENTENCE_MARGIN) for sentence in story)})


def _language(text: str, margin: float) -> str:
    ranking = py3langid.rank(text)
    language, score = ranking[0]
    is_latin = not re.search(r"[^\W\d_\x00-\u024f]", text)
    is_english = score - dict(ranking)["en"] < (margin if is_latin else margin / 4)
    return "en" if is_english else _CHINESE.get(language, language)


def is_prose(story: Sequence[str]) -> bool:
    """Whether an English story has any of the small words that a bare list lacks."""
    return not _FUNCTION_WORDS.isdisjoint(re.findall(r"\w+", " ".join(story).lower()))


def head_word(phrase: str) -> str:
    """The word that an English noun phrase is about: `keeper` in `the old keeper of the bridge`."""
    words = re.findall(r"\w+(?:-\w+)*", re.sub(r"['’](s|d|m|ll|re|ve)\b", "", phrase)) or [phrase]
    ends = (at for at, word in enumerate(words) if at and word in _AFTER_HEAD)
    head = words[next(ends, len(words)) - 1]
    return "" if head.lower() in ("a", "an", "the") else _SUBJECTS.get(head.lower(), head)


def is_name(word: str) -> bool:
    """Whether it tells who is meant. A narrator has no better name than `I` or `we`."""
    return word.lower() not in _PRONOUNS or word.lower() in ("i", "we", "you")
