"""From the three judgements to a label. No model is asked."""

from a3e.schema import Annotation, Item, Label

_ASPECTS = ("entities", "events", "causes")


def conclude(pair: Item, annotator: str) -> Item:
    """Needs `<aspect>_similar` for the three aspects; reasons and other evidence are optional."""
    label = Label.from_judgements(*(pair[f"{aspect}_similar"] for aspect in _ASPECTS))
    probabilities = pair.get("probabilities")
    annotation = Annotation(
        label=label,
        **label.judgements._asdict(),
        confidence=probabilities[label] if probabilities else None,
        probabilities=probabilities,
        needs_review=pair.get("needs_review", False),
        entities=pair.get("entities", []),
        mapping=pair.get("mapping", []),
        reason=pair.get("reason") or _reason(pair, label),
        annotator=annotator,
    )
    return {"result": annotation.model_dump(mode="json")}


def _reason(pair: Item, label: Label) -> str:
    parts = []
    for aspect, similar in zip(_ASPECTS, label.judgements, strict=True):
        overruled = similar != pair[f"{aspect}_similar"]
        why = "implied by the shared causes" if overruled else pair.get(f"{aspect}_reason", "")
        finding = f"{aspect.capitalize()} {'match' if similar else 'differ'}"
        parts.append(f"{finding}: {why.strip().rstrip('.。')}." if why else f"{finding}.")
    return " ".join(parts)
