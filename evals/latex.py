"""Tables and figures as LaTeX floats that fit the text of an A4 page, in one column or two.

A table needs no package. Its columns are sized here, from an estimate of each character's width
that errs on the wide side. One that is too wide or too long goes on in further floats.
"""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from .tables import Table

UNICODE_TEST = r"\ifdefined\Umathchar"
"""Opens each character that only XeLaTeX and LuaLaTeX can set. pdfLaTeX prints its code point."""

_SIZES = {"footnotesize": 38, "scriptsize": 42}
"""How many ems of each size a line of the standard classes holds. All widths here are in ems."""
_GAP, _NAME = 0.5, 11
_LINES_A_PAGE = {"footnotesize": 40, "scriptsize": 48}
_LONGEST_WORD, _LONGEST_CELL = 12, 120
_SPECIAL = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\N{NO-BREAK SPACE}": "~",
    "\N{MINUS SIGN}": "$-$",
    "\N{ZERO WIDTH SPACE}": r"\hspace{0pt}",
    # After a row's end, these two would be read as options of the line break.
    "[": "{[}",
    "*": "{*}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_WIDTHS = {
    "\N{ZERO WIDTH SPACE}": 0,
    "il.,:;'[]": 0.3,
    "jtfrs()- \N{NO-BREAK SPACE}": 0.41,
    "0123456789acegoz*": 0.51,
    "mwMWæÆœŒ%@#": 1.03,
}
_IN_EVERY_FONT = "ßøØæÆœŒłŁ‘’“”–"


def latex_table(table: Table) -> str:
    rows, names = _prepared(table), table.names
    if not _fits(_least_widths(rows), _SIZES["footnotesize"]):
        rows, names = [[", ".join(row[:names]), *row[names:]] for row in rows], 1
    size = next((n for n, line in _SIZES.items() if _fits(_least_widths(rows), line)), "scriptsize")
    floats: list[str] = []
    for kept in _column_groups(_least_widths(rows), _SIZES[size]):
        titles, *body = ([row[at] for at in kept] for row in rows)
        widths = _widths([titles, *body], _SIZES[size])
        for page in _pages(body, widths, _LINES_A_PAGE[size]):
            caption = _caption(table.caption, f"tab:{table.name}", is_continued=bool(floats))
            floats.append(_float("table", caption, _tabular([titles, *page], widths, names, size)))
    return "\n".join(floats)


def latex_figure(name: str, caption: str) -> str:
    """Includes `name`.pdf from this file's own folder, which needs the package graphicx."""
    folder = r"\ifx\CurrentFilePath\empty\else\CurrentFilePath/\fi"
    size = r"width=\textwidth,height=0.8\textheight,keepaspectratio"
    image = rf"\includegraphics[{size}]{{{folder} {name}.pdf}}"
    return _float("figure", image, _caption(caption, f"fig:{name}"))


def _float(kind: str, *parts: str) -> str:
    return "\n".join(
        [rf"\begin{{{kind}*}}[tp]", r"\centering\sloppy", *parts, rf"\end{{{kind}*}}", ""]
    )


def _caption(text: str, label: str, is_continued: bool = False) -> str:
    text = _escaped(_breakable(text, longest=2000, word=20))
    if is_continued:
        return rf"\addtocounter{{table}}{{-1}}\caption{{{text} (Continued.)}}\smallskip"
    return rf"\caption{{{text}}}\label{{{label}}}\smallskip"


def _tabular(rows: list[list[str]], widths: list[float], names: int, size: str) -> str:
    sides = [r"\raggedright"] * names + [r"\raggedleft"] * (len(widths) - names)
    header, *body = (
        " & ".join(f"{side} {_escaped(text)}" for side, text in zip(sides, row, strict=True))
        + r" \tabularnewline"
        for row in rows
    )
    gap, *lengths = (rf"{width / _SIZES[size]:.4f}\textwidth" for width in (_GAP / 2, *widths))
    columns = "".join(f"p{{{length}}}" for length in lengths)
    opening = [
        rf"\{size}\setlength{{\tabcolsep}}{{{gap}}}",
        rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
    ]
    return "\n".join([*opening, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])


def _prepared(table: Table) -> list[list[str]]:
    header, *rows = table.cells()
    names = table.names
    return [header, *([*map(_breakable, row[:names]), *map(_number, row[names:])] for row in rows)]


def _fits(widths: Sequence[float], line: float) -> bool:
    return sum(widths) + _GAP * len(widths) <= line


def _column_groups(widths: list[float], line: float) -> Iterator[list[int]]:
    """As many columns as fit beside the first, then the next ones."""
    kept = [0]
    for at in range(1, len(widths)):
        if not _fits([widths[each] for each in (*kept, at)], line):
            yield kept
            kept = [0]
        kept.append(at)
    yield kept


def _least_widths(rows: list[list[str]]) -> list[float]:
    """That of each column's widest word. The first also gets room for a few words a line."""
    columns = list(zip(*rows, strict=True))
    least = [max(_width(word.strip()) for text in c for word in _words(text)) for c in columns]
    return [max(least[0], min(_NAME, max(map(_width, columns[0])))), *least[1:]]


def _widths(rows: list[list[str]], line: float) -> list[float]:
    """Spare room goes to each column in turn, from the right, until its cells take one line."""
    widths, columns = _least_widths(rows), list(zip(*rows, strict=True))
    for at in reversed(range(len(widths))):
        spare = line - sum(widths) - _GAP * len(widths)
        wanted = max(map(_width, columns[at][1:]), default=0) - widths[at]
        if wanted > 0 and (wanted <= spare or at == 0):
            widths[at] += min(wanted, spare)
    return widths


def _pages(rows: list[list[str]], widths: list[float], most: int) -> Iterator[list[list[str]]]:
    page: list[list[str]] = []
    used = 0
    for row in rows:
        lines = max(map(_count_lines, row, widths))
        if page and used + lines > most:
            yield page
            page, used = [], 0
        page.append(row)
        used += lines
    yield page


def _count_lines(text: str, width: float) -> int:
    lines, used = 1, 0.0
    for word in _words(text):
        if used and used + _width(word) > width + 0.01:
            lines, used = lines + 1, 0
        used += _width(word)
    return lines


def _words(text: str) -> list[str]:
    """The pieces between which a line may break."""
    return re.split("(?<=\\w-)(?=\\w)|(?= )|\N{ZERO WIDTH SPACE}", text)


def _width(text: str) -> float:
    return sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if UNICODE_TEST in _character(character):
        return 5.5
    listed = (width for characters, width in _WIDTHS.items() if character in characters)
    return next(listed, 0.57 if character.islower() else 0.85)


def _number(text: str) -> str:
    """An interval stays on one line, and a minus is no hyphen."""
    return re.sub(r"-(?=\d)", "\N{MINUS SIGN}", text).replace(", ", ",\N{NO-BREAK SPACE}")


def _breakable(text: str, longest: int = _LONGEST_CELL, word: int = _LONGEST_WORD) -> str:
    """With places to break inside long words, and around characters that print as code points."""
    text = "".join(
        each if each.isprintable() else " " for each in unicodedata.normalize("NFC", text)
    )
    text = text if len(text) <= longest else f"{text[:longest]}..."
    space = "\N{ZERO WIDTH SPACE}"
    text = "".join(f"{space}{c}{space}" if UNICODE_TEST in _character(c) else c for c in text)
    text = re.sub(r"(?<=[/_])(?=\w)", space, text)
    return re.sub(rf"[^ {space}]+", lambda run: space.join(textwrap.wrap(run[0], word)), text)


def _escaped(text: str) -> str:
    return "".join(map(_character, text))


def _character(character: str) -> str:
    if character in _SPECIAL or character.isascii() or character in _IN_EVERY_FONT:
        return _SPECIAL.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, accents = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and (accent := _ACCENTS.get(accents)):
        return f"\\{accent}{{{letter}}}"
    return rf"{UNICODE_TEST} {character}\else U+{ord(character):04X}\fi{{}}"
