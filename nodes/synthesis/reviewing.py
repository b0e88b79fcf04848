"""Compare the annotation with the wanted label, and note for the generator what went wrong."""

from a3e.schema import Item, Judgements, Label

from ..sieve import Sieve


def review_annotation(job: Item, sieves: dict[Label, Sieve]) -> Item:
    """Adds this round to `attempts`."""
    wanted, annotation = Label(job["wanted"]), job["annotation"]
    attempt = new_attempt(job) | (job["objection"] or _verdict(annotation, wanted, sieves[wanted]))
    return {"attempts": [*job.get("attempts", []), attempt], "target": None}


def new_attempt(job: Item) -> Item:
    """Every attempt has every field, so that a table's columns keep one type."""
    earlier, usage = job.get("attempts", []), job.get("usage", {})
    spent = usage.get("prompt_tokens", 0) + usage.get("completion_tokens", 0)
    return {
        "round": len(earlier) + 1,
        "target": job.get("target"),
        "label": None,
        "outcome": None,
        "reason": None,
        "missed": [],
        "evidence": None,
        "failed_links": [],
        "tokens": spent - sum(attempt["tokens"] for attempt in earlier),
    }


def _verdict(annotation: Item, wanted: Label, sieve: Sieve) -> Item:
    fate, reason = sieve.decide(annotation)
    found = Label(annotation["label"]).judgements
    missed = [
        name.removesuffix("_similar")
        for name, ours, theirs in zip(Judgements._fields, wanted.judgements, found, strict=True)
        if ours != theirs
    ]
    return {
        "label": annotation["label"],
        "outcome": "accepted" if fate == "kept" else fate,
        "reason": reason,
        "missed": missed,
        "evidence": annotation["reason"],
        "failed_links": _failed_links(annotation["mapping"], wanted.judgements, found),
    }


def _failed_links(mapping: list[Item], wanted: Judgements, found: Judgements) -> list[Item]:
    """The links that broke where more should match, or that held where less should."""
    ours, theirs = (each.events_similar + each.causes_similar for each in (wanted, found))
    if ours > theirs:
        to_blame = {"dissimilar", "irrelevant"} if wanted.causes_similar else {"irrelevant"}
    elif ours < theirs:
        to_blame = {"similar"} if wanted.events_similar else {"similar", "dissimilar"}
    else:
        to_blame = set()
    return [link for link in mapping if link["verdict"] in to_blame]
