"""The scores as tables and notes, which a terminal and the page show alike."""

from collections.abc import Iterator, Sequence

from a3e.stimuli.datasets import DATASETS

from ..tables import Formatted, Table, p_value, with_interval
from .comparison import Comparison
from .metrics import HEADLINE
from .scores import Scores

_HEADLINE_TITLES = ["accuracy", "precision", "recall", "F1"]
_FAILURES_SHOWN = 5
_FEW_STORIES = 10
_PARTLY_LEARNT = ("analobench", "parallelparc-voted")


def overview_tables(scores: Sequence[Scores]) -> list[Table]:
    """Those in which something was measured."""
    makers = (_headline, _audit, _threshold, _cascade, _published, _paired, _judgements, _kinds)
    tables = (make(scores) for make in (*makers, _calibration, _cost, _failures))
    filled = (t for t in tables if any(cell is not None for row in t.rows for cell in row[1:]))
    return [table.without_empty_columns() for table in filled]


def label_table(own: Scores) -> Table:
    rows = [
        [
            name,
            with_interval(s.precision, s.precision_interval),
            s.recall,
            s.f1,
            s.gold,
            s.predicted,
        ]
        for name, s in own.labels.items()
    ]
    header = ["label", "precision", "recall", "F1", "gold", "predicted"]
    return Table(f"By label: {own.annotator}", header, rows)


def confusion_table(own: Scores) -> Table:
    columns = [*own.labels, *["failed"] * bool(own.failed)]
    rows = [[gold, *map(own.confusion[gold].get, columns)] for gold in own.labels]
    header = ["gold \\ predicted", *(name.split()[0] for name in columns)]
    return Table(f"Confusion: {own.annotator}", header, rows)


def score_notes(
    comparison: Comparison, scores: Sequence[Scores], dataset: str | None
) -> Iterator[str]:
    """What a reader must know before trusting the scores."""
    if count := scores[0].without_gold:
        yield f"Rows left out for want of a gold label: {count:,}."
    for name, count in comparison.unmatched.items():
        if count:
            yield f"Labels in {name} that are for no annotated pair: {count:,}."
    for own, predictions in zip(scores, comparison.predictions, strict=True):
        yield from _annotator_notes(own, predictions.is_cascade)
    if few := [own.base_stories for own in scores if 1 < own.base_stories < _FEW_STORIES]:
        yield f"With only {min(few)} base stories to draw from, the intervals may be too narrow."
    if dataset and (count := comparison.pair_counts.total()) != (full := DATASETS[dataset].pairs):
        yield f"This copy has {count:,} pairs; the full {dataset} set has {full:,}."
    if dataset in _PARTLY_LEARNT and any(own.learnt for own in comparison.predictions):
        yield (
            "The embedded model learnt from some of this set's stories. Only the very pairs that "
            "it saw are left out, so its score here is too high."
        )
    if all(case.audit for case in comparison.cases.values()):
        yield (
            "These pairs were sampled label by label for an audit, so only the audited "
            "annotator's table of precision holds for the whole set."
        )


def _annotator_notes(own: Scores, is_cascade: bool) -> Iterator[str]:
    if count := own.trained_on:
        yield f"Rows left out for {own.annotator}, which was trained on them: {count:,}."
    if count := own.unannotated:
        yield f"Rows left out for {own.annotator}, which did not annotate them: {count:,}."
    if is_cascade and not own.cascade:
        yield "To see whether the cascade helps, add a file annotated by the embedded model."


def _headline(scores: Sequence[Scores]) -> Table:
    rows = [
        [
            *(own.annotator, own.pairs, own.failed),
            *(with_interval(getattr(own, name), own.intervals[name]) for name in HEADLINE),
            *(own.kappa, own.auc),
        ]
        for own in scores
    ]
    baselines = {(m.label, own.pairs, m.accuracy): None for own in scores if (m := own.majority)}
    rows += [[f"always {label}", n, None, share, *[None] * 5] for label, n, share in baselines]
    header = ["annotator", "pairs", "failed", *_HEADLINE_TITLES, "kappa", "AUC"]
    return Table("Measured here (macro averages, 95% intervals; failures are wrong)", header, rows)


def _audit(scores: Sequence[Scores]) -> Table:
    rows = [
        [own.annotator, name, s.in_set, s.audited, s.agreed, with_interval(s.precision, s.interval)]
        for own in scores
        if own.audit
        for name, s in (own.audit.labels | {"whole set, weighted": own.audit.weighted}).items()
    ]
    header = ["annotator", "label", "in the set", "audited", "agreed", "precision"]
    return Table("Blind audit", header, rows, names=2)


def _threshold(scores: Sequence[Scores]) -> Table:
    rows = [
        # Rounded, the threshold would keep other rows.
        [
            *(own.annotator, Formatted(t.min_score, str(t.min_score))),
            *(t.precision, t.lower_bound, t.yield_, t.recall, t.kept),
        ]
        for own in scores
        if (t := own.threshold)
    ]
    header = ["annotator", "--min-score", "precision", "at least", "yield", "recall", "kept"]
    return Table("Threshold for filtering (95% lower bound on new pairs like these)", header, rows)


def _cascade(scores: Sequence[Scores]) -> Table:
    rows = [
        [
            *(own.annotator, c.pairs, c.embedded_accuracy, c.accuracy),
            *(with_interval(c.difference, c.interval), p_value(c.p_value)),
        ]
        for own in scores
        if (c := own.cascade)
    ]
    header = ["annotator", "passed on", "embedded alone", "cascade", "gain", "p"]
    return Table("Accuracy on the pairs that the cascade passed on", header, rows)


def _published(scores: Sequence[Scores]) -> Table:
    names = ("method", "model", "source", *HEADLINE, "choice_accuracy")
    rows = {tuple(map(row.get, names)): None for own in scores for row in own.published}
    people_last = sorted(rows, key=lambda row: row[1] is None)
    header = ["method", "model", "source", *_HEADLINE_TITLES, "choice accuracy"]
    return Table("Published, on the full set (not measured here)", header, people_last, names=3)


def _paired(scores: Sequence[Scores]) -> Table:
    """The best against each of the others; `--json` has every two."""
    best = max(scores, key=lambda own: own.accuracy or 0)
    rows = [
        [d.with_, d.pairs, with_interval(d.difference, d.interval), p_value(d.p_value)]
        for d in best.comparisons
    ]
    caption = f"Lead in accuracy of {best.annotator} (paired by base story)"
    return Table(caption, ["over", "pairs", "difference", "p"], rows)


def _judgements(scores: Sequence[Scores]) -> Table:
    rows = []
    for own in scores:
        c = own.choice
        chosen = (
            [with_interval(c.accuracy, c.interval), c.questions, c.majority] if c else [None] * 3
        )
        rows.append([own.annotator, *own.judgements.values(), *chosen])
    header = ["annotator", "entities", "events", "causes", "choice", "questions", "commonest place"]
    return Table("Accuracy by judgement", header, rows)


def _kinds(scores: Sequence[Scores]) -> Table:
    kinds = sorted({kind for own in scores for kind in own.kinds})
    rows = [
        [own.annotator, *(each.accuracy if each else None for each in map(own.kinds.get, kinds))]
        for own in scores
    ]
    return Table("Accuracy by kind", ["annotator", *kinds], rows)


def _calibration(scores: Sequence[Scores]) -> Table:
    rows = [
        [own.annotator, c.ece, c.brier, c.sure_share, c.sure_accuracy]
        for own in scores
        if (c := own.calibration)
    ]
    header = ["annotator", "ECE", "Brier", "need no review", "of those, right"]
    return Table("Calibration", header, rows)


def _cost(scores: Sequence[Scores]) -> Table:
    rows = [
        [own.annotator, own.run, own.calls, own.prompt_tokens, own.completion_tokens, own.seconds]
        for own in scores
        if own.calls or own.seconds
    ]
    return Table("Cost", ["annotator", "run", "calls", "tokens in", "tokens out", "seconds"], rows)


def _failures(scores: Sequence[Scores]) -> Table:
    rows = [
        [own.annotator, failure.place, str(failure.error)[:200]]
        for own in scores
        for failure in own.failures[:_FAILURES_SHOWN]
    ]
    caption = f"Failures (up to {_FAILURES_SHOWN} of each annotator)"
    return Table(caption, ["annotator", "where", "cause"], rows, names=3)
