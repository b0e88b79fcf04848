"""Figures from people's labels: a blind audit's precision, and agreement among label files."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import combinations
from statistics import fmean

from a3e.errors import A3EError
from a3e.schema import Label

from .. import stats
from ..tables import Table, cell_text
from . import scores
from .comparison import Comparison, Key, Predictions, class_name, is_binary
from .inputs import Case


class Agreement(scores.Figures):
    """How far several people's labels agree. `str()` gives the table that the command prints.

    Attributes:
        pairs: How many have a label in two files or more; `labelled_once` counts the others.
        fleiss_kappa: Among all files.
        between: The figures for each two.
        unreadable: How many rows could not be read.
    """

    files: list[str]
    pairs: int
    labelled_once: int
    fleiss_kappa: float | None
    between: list[scores.PairwiseAgreement]
    unreadable: int

    def __str__(self) -> str:
        kappa = cell_text(self.fleiss_kappa)
        caption = f"Fleiss' kappa {kappa}, on the {self.pairs:,} pairs labelled twice or more"
        header = ["file", "with", "pairs", "agreement", "Cohen's kappa"]
        return Table(caption, header, [[*dict(each).values()] for each in self.between], 2).text()


def measure_agreement(files: Mapping[str, Mapping[Key, Case]], unreadable: int) -> Agreement:
    """If anyone answered only yes or no, everyone is compared on that."""
    binary = True in [is_binary(cases.values()) for cases in files.values()]
    labels = {
        name: {
            k: class_name(case.gold, binary) for k, case in cases.items() if case.gold is not None
        }
        for name, cases in files.items()
    }
    ratings = defaultdict(list)
    for key, label in (item for own in labels.values() for item in own.items()):
        ratings[key].append(label)
    if not (shared := [given for given in ratings.values() if len(given) > 1]):
        raise A3EError("No pair has a label in two of the files, so there is nothing to compare.")
    return Agreement(
        files=list(files),
        pairs=len(shared),
        labelled_once=len(ratings) - len(shared),
        fleiss_kappa=stats.fleiss_kappa(shared),
        between=[_between(labels, *two) for two in combinations(labels, 2)],
        unreadable=unreadable,
    )


def _between(
    labels: Mapping[str, Mapping[Key, str]], first: str, second: str
) -> scores.PairwiseAgreement:
    both = [(label, labels[second][k]) for k, label in labels[first].items() if k in labels[second]]
    return scores.PairwiseAgreement(
        first=first,
        second=second,
        pairs=len(both),
        agreement=fmean(one == other for one, other in both) if both else None,
        kappa=stats.cohen_kappa([one for one, _ in both], [other for _, other in both]),
    )


def audited_annotators(comparison: Comparison) -> list[Predictions]:
    """A sample that was drawn by one annotator's labels gives no fair figure for another."""
    keys = {case.audit.audited for case in comparison.cases.values() if case.audit}
    if downloads := [own for own in comparison.predictions if own.source.is_audit]:
        return [own for own in downloads if not own.source.run]
    return [own for own in comparison.predictions if keys & {own.audit_key, None}][:1]


def audit_precision(own: Predictions, cases: Mapping[Key, Case]) -> scores.Audit:
    """The review page works out the same figures as a person goes along."""
    given = [
        (label, case.audit)
        for key, case in cases.items()
        if case.audit and case.training_hash not in own.learnt and key in own.by_key
        if (label := own.by_key[key].label)
    ]
    sizes: Mapping[Label, int | None] = own.unseen_counts
    whole: int | None = own.unseen_counts.total()
    if own.source.is_audit:
        sizes = {label: answer.label_count for label, answer in given}
        whole = given[0][1].set_size if given else None
    audited = Counter(label for label, _ in given)
    agreed = Counter(label for label, answer in given if answer.label == label)
    share = worth = 0.0
    if whole and sum(weights := [(sizes[label] or 0) for label in audited]) == whole:
        share = fmean([agreed[label] / count for label, count in audited.items()], weights)
        # Unequal weights make the sample worth fewer pairs (Kish).
        worth = whole**2 / sum(w**2 / n for w, n in zip(weights, audited.values(), strict=True))
    return scores.Audit(
        labels={
            label: _audited(
                sizes[label], n := audited[label], agreed[label], agreed[label] / (n or 1), n
            )
            for label in Label
            if label in sizes
        },
        weighted=_audited(whole, audited.total(), agreed.total(), share, worth),
    )


def _audited(
    in_set: int | None, audited: int, agreed: int, share: float, worth: float
) -> scores.AuditedPrecision:
    return scores.AuditedPrecision(
        in_set=in_set,
        audited=audited,
        agreed=agreed,
        precision=share if worth else None,
        interval=stats.wilson(share * worth, worth),
    )
