"""Screens for what generators write in place of a target. No model is asked."""

import re
from collections import Counter
from difflib import SequenceMatcher
from statistics import fmean

from a3e.stimuli.duplicates import contained

from . import screen_phrases as phrases

REFUSAL = "the target is a refusal"
CHAT = "the target has chat around the story"
EXPLANATION = "the target explains its own analogy"
CUT_OFF = "the target is cut off before its end"
COPY = "the target is a copy of the base, with few or no words changed"

_COPIED_WORDING = 0.8
_FEWEST_WORDS, _MOST_WORDS = 6, 600
"""The lengths at which two stories are also compared word by word."""
_OPENING = 300


def screen(base: str, target: str) -> str | None:
    """Why the target is not worth judging, or None."""
    if _is_copy(base, target):
        return COPY
    base, target = _plain(base), _plain(target)
    ours, theirs = _narration(base), _narration(target)
    if is_refusal(target) and not is_refusal(base):
        return REFUSAL
    # A phrase that the base has too belongs to the kind of text, as in a letter.
    if (is_lead_in(theirs) and not is_lead_in(ours)) or _is_only_in(theirs, ours, phrases.CHAT):
        return CHAT
    if _ends_with_the_user(theirs):
        return CHAT
    if _is_only_in(theirs, ours, phrases.EXPLANATION) or _points_at_base(ours, theirs):
        return EXPLANATION
    return CUT_OFF if _is_cut_off(base, target) else None


def is_refusal(text: str) -> bool:
    return bool(phrases.REFUSAL.search(_narration(_plain(text))[:_OPENING]))


def is_lead_in(text: str) -> bool:
    """Whether the text opens with a heading, or with words to the user."""
    return bool(phrases.LEAD_IN.search(_plain(text[:_OPENING])))


def _plain(text: str) -> str:
    return text.replace("’", "'").strip()


def _narration(story: str) -> str:
    """Without the characters' speech, in which they may well refuse or explain."""
    return story[1:-1] if phrases.SPEECH.fullmatch(story) else phrases.SPEECH.sub('""', story)


def _is_only_in(target: str, base: str, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.search(target) and not pattern.search(base))


def _ends_with_the_user(story: str) -> bool:
    """Whether a story in the third person turns to its reader in its last sentence."""
    *earlier, last = re.split(r"(?<=[.!?]) ", story)
    if not earlier or len(last) > _OPENING or phrases.SAYING.search(last):
        return False
    return bool(phrases.TO_THE_USER.search(last)) and not any(map(phrases.PERSON.search, earlier))


def _words(story: str) -> list[str]:
    return phrases.WORD.findall(story.casefold())


def _points_at_base(base: str, target: str) -> bool:
    """Whether it compares something with a character that only the base has introduced."""
    for found in phrases.COMPARISON.finditer(target := target.casefold()):
        name = found[found.lastindex or 0]
        if target.count(name) == 1 and re.search(
            rf"\b(?:an?|the|his|her) (?:\w+ )?{name}\b", base.casefold()
        ):
            return True
    return False


def _is_copy(base: str, target: str) -> bool:
    """A few words are a fifth of a story, or up to five of a short one."""
    if contained(base, target) >= _COPIED_WORDING:
        return True
    ours, theirs = _words(base), _words(target)
    length = max(len(ours), len(theirs))
    least = length - max(min(5, 0.3 * length), 0.2 * length)
    if (
        not _FEWEST_WORDS <= length <= _MOST_WORDS
        or (Counter(ours) & Counter(theirs)).total() < least
    ):
        return False
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) >= least


def _is_cut_off(base: str, target: str) -> bool:
    """People leave off their last full stop, so its lack counts only with another sign."""
    text = target.removesuffix("...").removesuffix("…").rstrip()
    if phrases.OPEN_END.search(text[-2:]):
        return True
    if not text[-1:].isalpha():
        return False
    last = text.split()[-1]
    if last in phrases.OPEN_WORDS:
        return True
    if text != target or base[-1].isalnum():
        return False
    is_half_word = (
        len(last) < 3 and last.isascii() and last.islower() and last not in phrases.SHORT_WORDS
    )
    is_in_speech = text.count('"') % 2 == 1 or text.count("“") > text.count("”")
    return is_half_word or is_in_speech or _ends_short(base, text)


def _ends_short(base: str, target: str) -> bool:
    """Whether the story, its last sentence or its last clause is too short to be whole."""
    *earlier, last = (len(each.encode()) for each in re.split("[.!?。！？]+", target))
    is_short = len(target.encode()) < (0.5 if earlier else 0.7) * len(base.encode())
    is_short |= bool(earlier) and last < 0.5 * fmean(earlier)
    return is_short or bool(phrases.STUMP.search(target[-_OPENING:].lower()))
