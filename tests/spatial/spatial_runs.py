"""Made-up runs of the spatial study."""

from a3e.stimuli.spatial.design import DIRECTIONS
from a3e.stimuli.spatial.verbs import norms

_BEST = {verb: norm.richardson.index(max(norm.richardson)) for verb, norm in norms().items()}
LIKE_PEOPLE = [(verb, DIRECTIONS[best]) for verb, best in _BEST.items()]
UNLIKE_PEOPLE = [
    (verb, DIRECTIONS[best if at % 5 == 0 else best - 2])
    for at, (verb, best) in enumerate(_BEST.items())
]
"""Right for one verb in five, and on the other axis for the rest."""


def responses(answers, model="m", **fields):
    condition = {"model": model, "rendering": "textual", "prompting": "regular"} | fields
    return [condition | {"verb": verb, "response": text} for verb, text in answers]
