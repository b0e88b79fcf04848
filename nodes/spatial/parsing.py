"""Reading the choice and the analogy out of a free-text answer."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from a3e.models.chat import Reply

_ARROW_SPELLINGS = {
    "↑": r"[⬆⇧⇑]|\\uparrow",
    "↓": r"[⬇⇩⇓]|\\downarrow",
    "←": r"[⬅⇦⇐]|\\leftarrow",
    "→": r"[➡⇨⮕]|\\rightarrow",
}
# A base model goes on to write the next question, and answers that too.
_END_OF_TURN = re.compile(
    r"<[|｜][\w▁]{1,30}[|｜]>|</s>|<end_of_\w+>|\}user\b|\n[ \t]*(?:user|(?:example )?task)[:\n]",
    re.IGNORECASE,
)
_CUE = r"\b(?:concept|choice|answer|selection|image|picture|option)"
_FENCED = r"""(?<!\#)\#\#(?!['"][\s.,])\s{0,9}[^#\n]{1,60}?\s{0,9}\#\#(?!\#)"""
# A model that answers the example too numbers its two answers; the second is the task's.
_NUMBERING = r"(?:1\.\s(?:.{1,12}\n2\.\s(?!.*\n3\.))?)?"
_MARKER = re.compile(
    rf"""{_CUE}[*_"' ]{{0,4}}[:：][\s*_]*{_NUMBERING}(?=(?P<line>.{{0,400}}))
    | \bfinal\ answer\ is:?\s*(?=(?P<final>.{{0,400}}))
    | \A['"][^'"\n]{{1,60}}['"]:\s*(?=(?P<after_verb>.{{0,400}}))
    | (?P<fenced>{_FENCED}(?:['"*,\s]+(?:or|and)['"*\s]+{_FENCED})*)
    | \\boxed\{{(?:\\text\w*\{{)?(?=(?P<boxed>[^}}\n]{{1,60}}))""",
    re.IGNORECASE | re.VERBOSE,
)
_STATEMENT = re.compile(
    r"""(?:\bbest\ represent[^.\n]{0,80}?\b(?:is|would\ be|by)
    | \bI(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|select))
    \ (?:the\ )?(?=(?P<choice>[^.\n]{1,400}))""",
    re.IGNORECASE | re.VERBOSE,
)
_WRAPPING = r"""[\s'"`‘’“”*_#$.,:;!()\[\]{}<>\ufe0f-]"""
_OPENING = re.compile(rf"(?:{_WRAPPING}|(?:image|picture|concept|option)\b)*", re.IGNORECASE)
_ALTERNATIVE = re.compile(rf"(?:{_WRAPPING}|/|&|\b(?:or|and|maybe|possibly|perhaps|then|to)\b)*")
_HEDGE = re.compile(r"\b(?:or|either|both|depend\w*)\b", re.IGNORECASE)
_RETRACTION = re.compile(r"""['"\s]*\(no,""", re.IGNORECASE)
_HEADING = re.compile(r"^[\s*#_]*analogy[\s*_]*(?::|\n)[\s*_]*", re.IGNORECASE)
_MOST_WORDS_IN_AN_ANSWER = 3


class Choice(NamedTuple):
    option: str | None
    """None where the answer is invalid."""
    from_prose: bool = False


def read_choice(response: str, options: Sequence[str]) -> Choice:
    """The last explicit answer decides. Without one, prose must point to a single option."""
    finder = _finder(tuple(sorted(options)))
    text = _spoken(response)
    marked = [_explicit(each[str(each.lastgroup)], finder) for each in _MARKER.finditer(text)]
    # A remark such as "Why this choice: ..." does not overrule the answer before it.
    if choices := sorted(filter(None, marked), key=lambda choice: not choice.from_prose):
        return choices[-1]
    return _unmarked(text, finder)


def analogy_in(response: str) -> str:
    """All that the answer says, less its heading and the line that gives the choice."""
    text = _spoken(response)
    if markers := [marker for marker in _MARKER.finditer(text) if marker.lastgroup == "line"]:
        before, after = text[: markers[-1].start()], text[markers[-1].end() :].partition("\n")[2]
        before = re.sub(r"(?i)(?:^|(?<=\n))[ \t*#]{0,80}(?:image|final|my|chosen)? ?$", "", before)
        text = f"{before.rstrip()}\n{after}"
    return _HEADING.sub("", text).strip()


class _Finder:
    def __init__(self, options: tuple[str, ...]) -> None:
        self._options = options
        self.pattern = re.compile("|".join(f"({_spellings(o)})" for o in options), re.IGNORECASE)

    def option(self, match: re.Match[str]) -> str:
        return self._options[(match.lastindex or 1) - 1]

    def named(self, text: str) -> set[str]:
        return set(map(self.option, self.pattern.finditer(text)))

    def leading(self, text: str) -> re.Match[str] | None:
        return self.pattern.match(text, _end(_OPENING, text))


_finder = lru_cache(_Finder)


def _spellings(option: str) -> str:
    if option in _ARROW_SPELLINGS:
        return f"{option}|{_ARROW_SPELLINGS[option]}"
    # Whole words only, but an underscore is Markdown's emphasis and no part of a word.
    return rf"(?<![^\W_]){re.escape(option)}(?![^\W_])"


def _spoken(response: str) -> str:
    """The answer without its thinking, an echo of the example, or turns that it invents after."""
    answer = Reply(text=response).answer
    if not answer and "<think" not in response:
        # A started answer is sometimes finished first, and only then is the thinking closed.
        answer = response.partition("</think>")[0]
    turns = filter(None, map(str.strip, _END_OF_TURN.split(answer)))
    return next((turn for turn in turns if not turn.lower().startswith("example task")), "")


def _unmarked(text: str, finder: _Finder) -> Choice:
    lines = text.splitlines() or [""]
    # The prompt ends in a cue, so an answer needs no marker when it has a line to itself.
    for line in (lines[-1], lines[0]):
        if option := _alone(line, finder):
            return Choice(option)
    stated = [match["choice"] for match in _STATEMENT.finditer(text)]
    verdicts = (_explicit(span, finder) for span in reversed(stated) if finder.leading(span))
    if verdict := next(verdicts, None):
        return Choice(verdict.option, from_prose=bool(verdict.option))
    for stretch in (text, lines[-1]):
        if len(named := finder.named(stretch)) == 1:
            return Choice(named.pop(), from_prose=True)
    return Choice(None)


def _explicit(span: str, finder: _Finder) -> Choice | None:
    """What a marked answer says; None if the marker turns out to introduce something else."""
    named, first = finder.named(span), finder.leading(span)
    if first and _RETRACTION.match(span, first.end()):
        return Choice(None)
    if first and len(named) > 1:
        return Choice(None if _hedges(span[first.end() :], finder) else finder.option(first))
    words = len(re.findall(r"\w+", span))
    if len(named) == 1:
        return Choice(named.pop(), from_prose=not first and words > _MOST_WORDS_IN_AN_ANSWER)
    is_quoted = re.match(r"""['"‘“][^'"’”]{1,20}['"’”]\s*(?:$|[(.])""", span)
    return Choice(None) if is_quoted or 0 < words <= _MOST_WORDS_IN_AN_ANSWER else None


def _hedges(rest: str, finder: _Finder) -> bool:
    """Whether the other options after an answer are offered too, rather than merely mentioned."""
    return bool(finder.pattern.match(rest, _end(_ALTERNATIVE, rest)) or _HEDGE.search(rest))


def _alone(line: str, finder: _Finder) -> str | None:
    first = finder.leading(line)
    if first and len(finder.named(line)) == 1 and not re.match(r"[ -]\w", line[first.end() :]):
        return finder.option(first)
    return None


def _end(pattern: re.Pattern[str], text: str) -> int:
    match = pattern.match(text)
    return match.end() if match else 0
