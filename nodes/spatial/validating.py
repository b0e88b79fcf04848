"""How much probability a prompt's ending leaves on the four valid answers."""

from a3e.errors import A3EError
from a3e.schema import Item

from .asking import Asker

ENDINGS = tuple(
    spelt
    for word in ("choice", "selection", "concept")
    for spelt in (word.upper(), word.title(), word)
)
_OPENINGS = (" ", ' "', " '")


async def weigh_ending(trial: Item, asker: Asker) -> Item:
    """An answer counts bare or in quotes. No spelling starts another, so they add up."""
    answers = tuple(opening + option for option in trial["options"] for opening in _OPENINGS)
    request = asker.request(trial, candidates=answers)
    if trial["ending"] not in request.prefill:
        raise A3EError(
            f"To compare endings, {asker.wording.prompt.path} must end in an [assistant] turn "
            "that uses {{ ending }}."
        )
    return {"validity": sum((await asker.model.reply(request)).probabilities or ())}
