"""The results of `evaluate` and `agreement`, with the fields that `eval --json` prints.

An interval is a 95% one, as `[low, high]`. A figure that is undefined is None.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

Interval = list[float] | None


class Figures(BaseModel):
    """In JSON, a field that ends in `_` is without it."""

    model_config = ConfigDict(serialize_by_alias=True, defer_build=True)


class LabelScores(Figures):
    """One label's scores, and how many pairs have it as gold, as prediction and as both."""

    precision: float
    recall: float
    f1: float
    gold: int
    predicted: int
    right: int
    precision_interval: Interval


class Accuracy(Figures):
    """The accuracy on some of the pairs."""

    pairs: int
    accuracy: float


class Majority(Figures):
    """The accuracy of always giving the commonest gold label."""

    label: str
    accuracy: float


class Choice(Figures):
    """Picking a question's analogy. `majority` always picks the place that is most often right."""

    accuracy: float
    interval: Interval
    questions: int
    majority: float


class CalibrationBin(Figures):
    """The rows within one tenth of the range of confidence."""

    rows: int
    confidence: float
    accuracy: float


class Calibration(Figures):
    """Whether an annotator is right as often as it says. `sure` rows need no review."""

    rows: int
    ece: float
    brier: float
    sure_share: float
    sure_accuracy: float | None
    bins: list[CalibrationBin]


class Failure(Figures):
    """A row that got no label."""

    place: str
    id: Any
    error: str | None


class Difference(Figures):
    """The lead in accuracy over another annotator, on the pairs that both were scored on."""

    with_: str = Field(serialization_alias="with")
    pairs: int
    difference: float | None
    interval: Interval
    p_value: float | None


class Cascade(Difference):
    """The lead over the embedded model alone, on the pairs that it passed on."""

    accuracy: float | None
    embedded_accuracy: float | None


class AuditedPrecision(Figures):
    """How often a person, labelling blind, agreed with the annotator."""

    in_set: int | None
    audited: int
    agreed: int
    precision: float | None
    interval: Interval


class Audit(Figures):
    """A blind audit: each label's precision, and the whole set's, weighted by label."""

    labels: dict[str, AuditedPrecision]
    weighted: AuditedPrecision


class Threshold(Figures):
    """A `min_score` for `filter`, and what it keeps of the sample.

    Attributes:
        precision: The share of the kept pairs that have a wanted label.
        lower_bound: A 95% bound on the precision for new pairs like these. It allows for the
            threshold's having been chosen on this sample.
        yield_: The share of all pairs that is kept.
        recall: The share of the wanted pairs that is kept.
        kept: How many pairs are kept.
    """

    min_score: float
    precision: float
    lower_bound: float
    yield_: float = Field(serialization_alias="yield")
    recall: float
    kept: int


class Scores(Figures):
    """How one annotator did against the gold labels. A failed row is wrong.

    Attributes:
        annotator: Its name in the tables; `method` and `model` are the parts.
        run: The number of its run in the database.
        precision: Like `recall` and `f1`, a macro average over the labels that are gold or
            predicted.
        intervals: For those three and `accuracy`, from bootstrap draws of base stories.
        auc: How often an analogy has a higher `score` than another pair, failed rows apart.
        confusion: The counts by gold label, then by prediction.
        pairs: How many were scored; `failed` of them got no label.
        kappa: Cohen's, with the gold.
        judgements: The accuracy on entities, events and causes.
        kinds: The accuracy for each value of a `kind` column.
        threshold: For the `precision` that was asked for. Where that is out of reach it is None,
            and `threshold_reason` says why.
        trained_on: Rows left out because the embedded model learnt from them.
        unannotated: Rows left out because only other annotators have them.
        without_gold: Rows left out because they have no gold label.
        calls: Like the tokens, all that are behind the results, whenever they were spent.
        seconds: None if part of the work came from the store.
        published: Others' figures for the public data set.
    """

    method: str
    model: str | None
    annotator: str
    run: int | None
    accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    intervals: dict[str, Interval]
    majority: Majority | None
    auc: float | None
    labels: dict[str, LabelScores]
    confusion: dict[str, dict[str, int]]
    pairs: int
    failed: int
    base_stories: int
    kappa: float | None
    judgements: dict[str, float | None]
    kinds: dict[str, Accuracy]
    choice: Choice | None
    calibration: Calibration | None
    threshold: Threshold | None = None
    threshold_reason: str | None = None
    cascade: Cascade | None
    audit: Audit | None
    failures: list[Failure]
    trained_on: int
    unannotated: int
    without_gold: int
    calls: int | None
    prompt_tokens: int | None
    completion_tokens: int | None
    seconds: float | None
    comparisons: list[Difference]
    published: list[dict[str, Any]]


class PairwiseAgreement(Figures):
    """The share of pairs on which two files agree, and Cohen's kappa."""

    first: str
    second: str
    pairs: int
    agreement: float | None
    kappa: float | None
