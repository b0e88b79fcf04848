"""The human study as one page. It sends nothing anywhere: participants save a file."""

import math
from pathlib import Path

from a3e.jsontext import digest
from a3e.stimuli.spatial.design import LETTERS
from a3e.stimuli.spatial.pictures import DESCRIPTIONS, EXAMPLE_IDS, example_picture, picture

from .. import pages

_LIST_LENGTH = 10
_HERE = Path(__file__).parent


def survey_page(verbs: list[str], consent: str | None = None) -> str:
    # Dealing the verbs out gives every list its share of each category.
    count = math.ceil(len(verbs) / _LIST_LENGTH)
    lists = [verbs[start::count] for start in range(count)]
    signs = dict(zip(LETTERS, EXAMPLE_IDS.values(), strict=True))
    body = pages.fill(
        _HERE / "survey.html",
        consent=consent,
        length=len(lists[0]),
        example={
            letter: (example_picture(sign), f"A {sign} between a black and a white triangle.")
            for letter, sign in signs.items()
        },
        example_answer=next(letter for letter, sign in signs.items() if sign == "ring"),
        pictures={letter: (picture(way), DESCRIPTIONS[way]) for letter, way in LETTERS.items()},
    )
    # The browser keeps answers under this key, so another study does not find them.
    key = f"a3e-survey-{digest(lists, consent)}"
    return pages.render_page(
        "Words and pictures",
        body,
        data={"key": key, "lists": lists, "letters": LETTERS},
        styles=[_HERE / "survey.css"],
        scripts=[_HERE / "survey.js"],
    )
