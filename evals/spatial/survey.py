"""The human study as one page. It sends nothing anywhere: participants save a file."""

import math
from pathlib import Path

from a3e.stimuli import spatial as stimuli

from .. import pages

_LIST_LENGTH = 10
_HERE = Path(__file__).parent


def survey_page(verbs: list[str], consent: str | None = None) -> str:
    # Dealing the verbs out gives every list its share of each category.
    count = math.ceil(len(verbs) / _LIST_LENGTH)
    lists = [verbs[start::count] for start in range(count)]
    signs = dict(zip(stimuli.LETTERS, stimuli.EXAMPLE_IDS.values(), strict=True))
    body = pages.fill(
        _HERE / "survey.html",
        consent=consent,
        length=len(lists[0]),
        example={letter: stimuli.example_picture(sign) for letter, sign in signs.items()},
        example_answer=next(letter for letter, sign in signs.items() if sign == "ring"),
        pictures={letter: stimuli.picture(way) for letter, way in stimuli.LETTERS.items()},
    )
    return pages.render_page(
        "Words and pictures",
        body,
        data={"lists": lists, "letters": stimuli.LETTERS},
        styles=[_HERE / "spatial.css"],
        scripts=[_HERE / "survey.js"],
    )
