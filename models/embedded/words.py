"""The little English grammar that the embedded model needs: which words name things."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*|[^\w\s]")


def _listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


_DETERMINERS = _listed("a an the his her its their my our your each every another some s")
FUNCTION_WORDS = _DETERMINERS | _listed(
    """about above across after again against all along already also although always am among and
    any are around as at away back be because been before behind being below beside between both
    but by can could d did do does down during either else even ever few finally first for from had
    has have he here herself him himself how however i if in inside instead into is it itself just
    last later less like ll m many may me meanwhile might more most much must near neither never
    next no nobody nor not nothing now of off often on once one only onto or other others out over
    own re same she should since so soon still such t than that them themselves then there
    therefore these they this those though through thus to too toward towards two under unless
    until up upon us ve very was we well were what when whenever where whether which while who whom
    whose why will with within without would yet you"""
)
_PAST_TENSES = _listed(
    """ate became began bought broke brought built came caught chose drew drove fell felt flew
    forgot fought found gave got grew heard held hid kept knew lay left let lost made met paid put
    ran rose said sang sat saw sent set sold spent stole stood swam taught thought threw told took
    went woke won wore wrote"""
)


class Word(NamedTuple):
    text: str
    start: int
    is_noun: bool
    """A guess from its neighbours: a name, or the head of a phrase that a determiner opens."""


def words_in(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if word[0].isalpha()]


def is_prose(story: Iterable[str]) -> bool:
    return any(word.lower() in FUNCTION_WORDS for text in story for word in words_in(text))


def content_words(sentence: str) -> list[Word]:
    matches = list(_WORD.finditer(sentence))
    texts = [match[0] for match in matches]
    heads = {_head(texts, at + 1) for at, text in enumerate(texts) if text.lower() in _DETERMINERS}
    return [
        Word(text, matches[at].start(), (at in heads or text.istitle()) and not _is_modifier(text))
        for at, text in enumerate(texts)
        if _is_content(text)
    ]


def _head(texts: list[str], start: int) -> int:
    """The last word of the phrase that begins at `start`."""
    end = start
    while end + 1 < len(texts) and _is_content(texts[end]) and _goes_on(*texts[end : end + 2]):
        end += 1
    return end


def _goes_on(word: str, following: str) -> bool:
    is_verb = following in _PAST_TENSES or _is_modifier(following)
    # A plural ends its phrase, and what ends in "s" after a singular is as often its verb.
    return _is_content(following) and not is_verb and "s" not in (word[-1], following[-1])


def _is_modifier(word: str) -> bool:
    return len(word) > 5 and word.endswith(("ed", "ly", "ing", "ous", "ful"))


def _is_content(text: str) -> bool:
    return text[0].isalpha() and text.lower() not in FUNCTION_WORDS
