"""What a reader must know before trusting the scores."""

from collections.abc import Iterator, Sequence

from a3e.stimuli import datasets

from .cases import Case
from .scoring import Score

_FEW_STORIES = 10


def score_notes(
    cases: Sequence[Case], scores: Sequence[Score], dataset: str | None = None
) -> Iterator[str]:
    if scores and (count := scores[0]["without_gold"]):
        yield f"Rows left out for want of a gold label: {count:,}."
    for score in scores:
        if count := score["trained_on"]:
            yield f"Rows left out for {score['annotator']}, which was trained on them: {count:,}."
        if count := score["unannotated"]:
            yield f"Rows left out for {score['annotator']}, which did not annotate them: {count:,}."
    if few := [s["base_stories"] for s in scores if 1 < s["base_stories"] < _FEW_STORIES]:
        yield f"With only {min(few)} base stories to draw from, the intervals may be too narrow."
    if dataset and len(cases) != (full := datasets.DATASETS[dataset].pairs):
        yield f"This copy has {len(cases):,} pairs; the full {dataset} set has {full:,}."
    if any(case.value("audit") for case in cases):
        yield (
            "These pairs were sampled label by label for an audit, "
            "so only each label's precision holds for the whole set."
        )
