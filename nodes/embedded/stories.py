"""A pair as the embedded model takes it, and whether it is text that the model can judge."""

from a3e.errors import RowError
from a3e.models import embedded
from a3e.schema import Item

_MOST_SENTENCES = 30
_FEWEST_WORDS = 4


def stories_in(pair: Item) -> embedded.Stories:
    return tuple(pair["base_sentences"]), tuple(pair["target_sentences"])


def check_language(stories: embedded.Stories) -> None:
    for name, story in zip(("base", "target"), stories, strict=True):
        if embedded.is_english(story) == "no":
            raise RowError(
                f"the {name} story does not seem to be in English, the only language that the "
                "embedded model reads; name a language model with --model or --base-url"
            )


def doubt_about(pair: Item, comparison: embedded.Comparison) -> str | None:
    """Why the confidence, which was measured on other kinds of text, may not hold for this."""
    stories = stories_in(pair)
    if (parts := comparison.scores.windows) > 1:
        return f"the stories are so long that they were compared in {parts} parts"
    if max(map(len, stories)) > _MOST_SENTENCES:
        return "a story has far more sentences than those that the model learnt from"
    if min(len(" ".join(story).split()) for story in stories) < _FEWEST_WORDS:
        return "a story is only a few words long"
    if not all(map(embedded.is_prose, stories)):
        return "a story reads like a list of words"
    if any(embedded.is_english(story) != "yes" for story in stories):
        return "part of a story may not be in English"
    return None
