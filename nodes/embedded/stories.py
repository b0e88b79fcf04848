"""A pair as the embedded model takes it, if it can read it."""

from collections.abc import Callable

from a3e.models import embedded
from a3e.schema import Item


def stories_of(pairs: list[Item]) -> list[embedded.Stories]:
    return [(pair["base_sentences"], pair["target_sentences"]) for pair in pairs]


def language_problem(stories: embedded.Stories) -> str | None:
    for name, story in zip(("base", "target"), stories, strict=True):
        if embedded.is_english(story) == "no":
            return (
                f"the {name} story does not seem to be in English, the only language that the "
                "embedded model reads; name a language model with --model or --base-url"
            )
    return None


def for_readable(pairs: list[Item], step: Callable[[list[Item]], list[Item]]) -> list[Item]:
    """The step's updates, and an error for each pair in another language."""
    problems = [language_problem(stories) for stories in stories_of(pairs)]
    updates = iter(step([pair for pair, bad in zip(pairs, problems, strict=True) if not bad]))
    return [{"error": problem} if problem else next(updates) for problem in problems]
