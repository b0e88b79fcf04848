"""The study's two answers: which runs are closest to people, and what analogies change."""

from collections.abc import Iterator

from ..tables import Table, cell_text, with_interval
from . import tables
from .measures import FEWEST_FOR_INTERVALS, MAIN_MEASURES, Comparison
from .scores import BASELINES, SET_NAMES, RunScores, main_gains
from .tables import Humans, Runs, participants

_RUNS_SHOWN = 5
_CHANGES_SHOWN = 6
_PROMPTINGS = {"analogy": "Asking for an analogy", "zero-shot": "Zero-shot reasoning"}


def closest_runs(runs: Runs, humans: Humans) -> Iterator[str]:
    for people in (each.name for each in humans):
        if ranked := _ranked(runs, people, "f1_concept"):
            sentences = [
                f"Closest to {participants(people)}: {_leader(ranked, people, 'f1_concept')}"
            ]
            if by_axis := _ranked(runs, people, "axis"):
                sentences.append(f"On the axis alone: {_leader(by_axis, people, 'axis')}")
            yield " ".join(sentences)
    answered = tables.answered(runs)
    if few := [run for run in answered if not any(map(_has_enough, run.comparisons().values()))]:
        yield (
            f"Not ranked, for having fewer than {FEWEST_FOR_INTERVALS} verbs to compare with "
            f"people: {len(few)} of {_count(len(answered), 'run')}."
        )
    if blind := sum(run.is_blind for run in answered):
        yield f"Not ranked, for failing to see the arrows: {_count(blind, 'run')}."


def closest_table(runs: Runs, humans: Humans) -> Table:
    rows = (
        tables.about(run, each.name)
        | {"verbs": found.verbs}
        | {
            MAIN_MEASURES[name]: tables.interval_cell(found, name)
            for name in ("f1_concept", "axis")
        }
        for each in humans
        for run, found in _ranked(runs, each.name, "f1_concept")[:_RUNS_SHOWN]
    )
    caption = "The runs that are closest to each set of people, by concept F1, with 95% intervals."
    return tables.table_of("closest", caption, rows, 4)


def prompting_effects(runs: Runs) -> Iterator[str]:
    tests = list(main_gains(runs))
    if not any(run.prompting == "analogy" for run, *_ in tests):
        yield "Whether analogies help is untested: that needs a model's analogy and regular runs."
    for prompting, subject in _PROMPTINGS.items():
        if not (own := [test for test in tests if test[0].prompting == prompting]):
            continue
        clear = [test for test in own if (test[3].p_corrected or 1) < 0.05]
        helped = {run.title for run, *_, gain in clear if (gain.gain or 0) > 0}
        hurt = {run.title for run, *_, gain in clear if (gain.gain or 0) < 0}
        yield (
            f"{subject} clearly helped in {len(helped)} of "
            f"{_count(len({run.title for run, *_ in own}), 'run')} and clearly hurt in "
            f"{len(hurt)}, after Holm's correction for {_count(len(tests), 'test')}. Without it, "
            f"{sum((gain.p or 1) < 0.05 for *_, gain in own)} of these runs' {len(own)} tests "
            "would have p < 0.05."
        )
        for run in {run.title: run for run, *_ in clear}.values():
            changes = (
                f"{'raised' if (gain.gain or 0) > 0 else 'lowered'} {MAIN_MEASURES[name]} against "
                f"{SET_NAMES[people]}, by {cell_text(with_interval(gain.gain, gain.interval))}"
                for other, people, name, gain in clear
                if other is run
            )
            yield f"For {run.title} it {'; '.join(changes)}."


def effects_table(runs: Runs) -> Table:
    tests = sorted(main_gains(runs), key=lambda test: test[3].p or 1)
    caption = (
        "The clearest changes from regular prompting, with 95% intervals. A star marks p < 0.05 "
        f"after Holm's correction for {_count(len(tests), 'test')}."
    )
    return tables.table_of("clearest", caption, map(tables.gain_row, tests[:_CHANGES_SHOWN]), 5)


def _has_enough(found: Comparison) -> bool:
    return found.verbs >= FEWEST_FOR_INTERVALS


def _ranked(runs: Runs, people: str, measure: str) -> list[tuple[RunScores, Comparison]]:
    pairs = [(run, run.comparisons()[people]) for run in runs if not run.is_blind]
    pairs = [
        (r, found) for r, found in pairs if _has_enough(found) and found.value(measure) is not None
    ]
    return sorted(pairs, key=lambda pair: -(pair[1].value(measure) or 0))


def _leader(ranked: list[tuple[RunScores, Comparison]], people: str, measure: str) -> str:
    (run, best), *others = ranked
    interval = best.intervals[measure]
    score = cell_text(with_interval(best.value(measure), interval))
    text = f"{run.title}, with {MAIN_MEASURES[measure]} {score} over {best.verbs} verbs"
    if (baseline := (best.human_baseline or {}).get(measure)) is not None:
        text += f", where {participants(BASELINES[people])} reach {cell_text(baseline)}"
    if interval and (near := sum((f.value(measure) or 0) >= interval[0] for _, f in others)):
        text += f"; that interval also holds {_count(near, 'other run')}"
    return f"{text}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
