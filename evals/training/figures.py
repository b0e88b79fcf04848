"""The figures in the model card, from pairs that the shipped model never learnt from."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import nan
from pathlib import Path
from statistics import fmean
from typing import Any

from a3e.jsontext import digest
from a3e.models.embedded.cross_encoder import Stories
from a3e.models.embedded.fitted import trained_on
from a3e.models.embedded.judgement import Judgement
from a3e.nodes.filtering import RULED_OUT, SURE
from a3e.schema import Label

from ..stats import auc
from .corpus import Group, Story
from .public import Row
from .sampling import Example, Truth, example

_CHOICES = ("analobench", "storyanalogy")

Ask = Callable[[list[Stories]], list[Judgement]]
TestSet = list[tuple[str, Example]]
"""Pairs, each with the question of which it is a choice, or else with an empty string."""
Figures = dict[str, float]


def read_rows(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_bytes().splitlines())) if path.exists() else []


def read_pairs(rows: Iterable[dict[str, Any]]) -> TestSet:
    pairs = []
    for row in rows:
        label = row.get("label") or row.get("ground_truth")
        truth = Truth.of(Label(label) if label else row["is_analogy"])
        stories = Story.of(row["base"]), Story.of(row["target"])
        pairs.append((row.get("question", ""), Example(*stories, truth)))
    return pairs


def test_sets(
    corpus: Path, groups: Sequence[Group], public: Sequence[Row], data: Path | None
) -> dict[str, TestSet]:
    """`data` is a folder of the public sets that are never trained on, as JSON lines."""
    sets = defaultdict[str, TestSet](list)
    for name in ("left-out-test", "left-out-long"):
        sets[name] = read_pairs(read_rows(corpus / f"{name}.jsonl"))
    for base, *targets in (group.stories for group in groups if group.brief.startswith("test-")):
        for target in targets:
            languages = "-".join(dict.fromkeys([base.language, target.language]))
            name = "letters" if languages == "en" else "mixed" if "-" in languages else languages
            sets[f"test: {name}"].append(("", example(base, target)))
    for row in (row for row in public if row.use == "test"):
        sets[row.source].append((row.group if row.source in _CHOICES else "", row.example))
    learnt = {row.group for row in public if row.use != "test"}
    for name in ("gentner", "gentner_zh", "parallelparc", "arn") if data else ():
        rows = read_rows(Path(data or "") / f"{name}.jsonl")
        sets[name] = read_pairs(row for row in rows if digest(row["group"])[:8] not in learnt)
    return {name: _unseen(pairs) for name, pairs in sets.items() if pairs}


def _unseen(pairs: TestSet) -> TestSet:
    """A few public pairs recur in other groups. Their whole questions are left out."""
    seen = {question for question, each in pairs if question and trained_on(*each.pair)}
    return [(q, each) for q, each in pairs if q not in seen and not trained_on(*each.pair)]


def label_figures(pairs: TestSet, ask: Ask) -> Figures:
    """Where only `is_analogy` is known, a label is right if it agrees with that."""
    truths = [each.truth for _, each in pairs]
    judged = ask([each.stories for _, each in pairs])
    right = list(map(_is_right, truths, judged))
    sure = [hit for hit, each in zip(right, judged, strict=True) if not each.needs_review]
    analogies = [each for truth, each in zip(truths, judged, strict=True) if truth.causes]
    kept = [t.causes for t, each in zip(truths, judged, strict=True) if _is_kept(each)]
    return {
        "pairs": len(pairs),
        "accuracy": fmean(right),
        "choice": _mean(_choices(pairs, judged)),
        "AUC": auc([truth.causes for truth in truths], [each.score for each in judged]) or nan,
        "unflagged": len(sure) / len(pairs),
        "right of those": _mean(sure),
        "found": fmean(each.label.is_analogy for each in analogies),
        "ruled out": fmean(each.score < RULED_OUT for each in analogies),
        "kept": sum(kept) / len(analogies),
        "right of kept": _mean(kept),
    }


def broken_figures(items: Sequence[dict[str, Any]], ask: Ask) -> Iterator[tuple[str, Figures]]:
    """Each item has a base, an analogy, and that analogy with one sentence broken in two ways."""
    for name, place in (("analogy", None), ("swapped", "swap_at"), ("changed", "change_at")):
        judged = ask([(tuple(item["base"]), tuple(item[name])) for item in items])
        both = list(zip(items, judged, strict=True))
        figures = {
            "passed": fmean(each.label.is_analogy for each in judged),
            "passed unflagged": fmean(map(_is_passed_unflagged, judged)),
            "unflagged": fmean(not each.needs_review for each in judged),
            "links F1": _f1(_link_counts(*each) for each in both),
            "entities F1": _f1(_entity_counts(*each) for each in both),
        }
        if place:
            figures["sentence marked"] = fmean(_marks(each, item[place] + 1) for item, each in both)
        yield name, figures


def _is_right(truth: Truth, judgement: Judgement) -> bool:
    if truth.entities is None:
        return judgement.label.is_analogy == truth.causes
    return truth.allows(judgement.label)


def _is_kept(judgement: Judgement) -> bool:
    """By `filter`, when it keeps both labels for an analogy."""
    return judgement.score >= SURE or _is_passed_unflagged(judgement)


def _is_passed_unflagged(judgement: Judgement) -> bool:
    return judgement.label.is_analogy and not judgement.needs_review


def _choices(pairs: TestSet, judged: list[Judgement]) -> list[bool]:
    """Whether each question's analogy has the highest score. A tie counts as wrong."""
    questions = defaultdict(list)
    for (question, each), judgement in zip(pairs, judged, strict=True):
        questions[question].append((judgement.score, not each.truth.causes))
    return [not max(choices)[1] for question, choices in questions.items() if question]


def _marks(judgement: Judgement, broken: int) -> bool:
    """Whether the broken target sentence is `dissimilar`, with at most one other."""
    marked = [link.targets for link in judgement.links if link.verdict == "dissimilar"]
    return len(marked) <= 2 and any(broken in targets for targets in marked)


def _link_counts(item: dict[str, Any], judgement: Judgement) -> tuple[int, int]:
    found = {(link.base - 1, target - 1) for link in judgement.links for target in link.targets}
    return len(found & set(map(tuple, item["links"]))), len(found) + len(item["links"])


def _entity_counts(item: dict[str, Any], judgement: Judgement) -> tuple[int, int]:
    """A gold pair lists each entity's names; a found pair is right if it has one of each."""
    found = [[set(re.findall(r"\w+", name.lower())) for name in p] for p in judgement.entities]
    hits = sum(
        any(base & set(bases) and target & set(targets) for base, target in found)
        for bases, targets in item["entities"]
    )
    return hits, len(found) + len(item["entities"])


def _f1(counts: Iterable[tuple[int, int]]) -> float:
    hits, total = map(sum, zip(*counts, strict=True))
    return 2 * hits / total


def _mean(values: Sequence[bool]) -> float:
    return fmean(values) if values else nan
