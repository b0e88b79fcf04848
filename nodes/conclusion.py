"""From the three judgements to a label, and from several votes to one. No model is asked."""

from collections import Counter
from statistics import fmean

from langgraph.runtime import Runtime

from a3e.schema import Annotation, Item, Label

from .state import Context, PairState, Votes


async def conclude(state: PairState, runtime: Runtime[Context]) -> PairState:
    return {"annotation": build_annotation(state, runtime.context.annotator)}


def error_in(state: PairState) -> str | None:
    return next(filter(None, state.get("errors", {}).values()), None)


def build_annotation(state: PairState, annotator: str) -> Item:
    """Needs the three judgements, or an error. Reasons and other evidence are optional."""
    if error := error_in(state):
        return Annotation.failed(annotator, error)
    label = Label.from_judgements(
        state["entities_similar"], state["events_similar"], state["causes_similar"]
    )
    probabilities = state.get("probabilities")
    fields = {
        "label": label,
        **label.judgements._asdict(),
        "score": state.get("score"),
        "confidence": probabilities[label] if probabilities else None,
        "probabilities": probabilities,
        "needs_review": state.get("needs_review", False),
        "doubt": state.get("doubt"),
        "entities": state.get("entities", []),
        "mapping": state.get("mapping", []),
        "reason": state.get("reason") or _reason(state, label),
        "annotator": annotator,
    }
    return Annotation.model_validate(fields).model_dump(mode="json")


def _reason(state: PairState, label: Label) -> str:
    is_implied = label.judgements.events_similar != state["events_similar"]
    reasons = {
        "Entities": state.get("entities_reason"),
        "Events": "implied by the shared causes" if is_implied else state.get("events_reason"),
        "Causes": state.get("causes_reason"),
    }
    parts = []
    for (aspect, why), similar in zip(reasons.items(), label.judgements, strict=True):
        finding = f"{aspect} {'match' if similar else 'differ'}"
        parts.append(f"{finding}: {why.strip().rstrip('.。')}." if why else f"{finding}.")
    if doubt := state.get("doubt"):
        parts.append(f"Review it, because {doubt.rstrip('.')}.")
    return " ".join(parts)


async def cast_vote(state: PairState, runtime: Runtime[Context]) -> Votes:
    return {"votes": {str(state["vote_number"]): state["annotation"]}}


async def tally_votes(state: Votes, runtime: Runtime[Context]) -> PairState:
    votes = state["votes"]
    return {"annotation": majority([votes[number] for number in sorted(votes, key=int)])}


def majority(votes: list[Item]) -> Item:
    """A tie goes to the label voted first. The evidence is that of the first winning vote."""
    annotator = f"{votes[0]['annotator']} ({len(votes)} votes)"
    valid = [vote for vote in votes if vote["label"]]
    if 2 * len(valid) <= len(votes):
        cause = next(vote["error"] for vote in votes if vote["error"])
        failed = f"{len(votes) - len(valid)} of {len(votes)} votes failed"
        return Annotation.failed(annotator, f"{failed}: {cause}")
    counts = Counter(vote["label"] for vote in valid)
    winner, support = counts.most_common(1)[0]
    scores = [vote["score"] for vote in valid if vote["score"] is not None]
    evidence = next(vote for vote in valid if vote["label"] == winner)
    return evidence | {
        "score": round(fmean(scores), 4) if scores else None,
        "confidence": support / len(valid),
        "probabilities": {label.value: counts[label] / len(valid) for label in Label},
        "needs_review": support < len(votes) or any(vote["needs_review"] for vote in valid),
        "doubt": next((vote["doubt"] for vote in valid if vote["doubt"]), None),
        "annotator": annotator,
    }
