"""The study's two answers: which runs are closest to people, and what analogies change."""

from collections.abc import Iterator
from itertools import groupby

from ..tables import Table, cell_text, with_interval
from . import tables
from .measures import FEWEST_FOR_INTERVALS, MAIN_MEASURES, Comparison
from .scores import BASELINES, SET_NAMES, GainTest, RunScores, main_gains
from .tables import Humans, Runs, participants

_RUNS_SHOWN = 5
_CHANGES_SHOWN = 6
_LEADS = {"f1_concept": "Closest to", "axis": "On the axis alone, closest to"}
_PROMPTINGS = {"analogy": "Asking for an analogy", "zero-shot": "Zero-shot reasoning"}


def closest_runs(runs: Runs, humans: Humans) -> Iterator[str]:
    for people in (each.name for each in humans):
        for measure, lead in _LEADS.items():
            if ranked := _ranked(runs, people, measure):
                yield f"{lead} {participants(people)}: {_leader(ranked, people, measure)}"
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
    if not any(test.run.prompting == "analogy" for test in tests):
        yield "Whether analogies help is untested: that needs a model's analogy and regular runs."
    for prompting, subject in _PROMPTINGS.items():
        if own := [test for test in tests if test.run.prompting == prompting]:
            yield (
                f"{subject} {_verdict(own)}, after Holm's correction for "
                f"{_count(len(tests), 'test')}. Uncorrected, p < 0.05 in "
                f"{sum((test.gain.p or 1) < 0.05 for test in own)} of its {len(own)} tests."
            )
            for title, clear in groupby(filter(_is_clear, own), lambda test: test.run.title):
                yield f"For {title} it {'; '.join(map(_change, clear))}."


def effects_table(runs: Runs) -> Table:
    tests = sorted(main_gains(runs), key=lambda test: test.gain.p or 1)
    caption = (
        "The clearest changes from regular prompting, with uncorrected 95% intervals. A star "
        f"marks p < 0.05 after Holm's correction for {_count(len(tests), 'test')}."
    )
    return tables.table_of("clearest", caption, map(tables.gain_row, tests[:_CHANGES_SHOWN]), 5)


def _is_clear(test: GainTest) -> bool:
    return (test.gain.p_corrected or 1) < 0.05


def _verdict(tests: list[GainTest]) -> str:
    runs = _count(len({test.run.title for test in tests}), "run")
    clear = {(test.run.title, (test.gain.gain or 0) > 0) for test in tests if _is_clear(test)}
    if not clear:
        return f"made no clear difference in {runs}"
    helped = sum(is_gain for _, is_gain in clear)
    return f"clearly helped in {helped} of {runs} and clearly hurt in {len(clear) - helped}"


def _change(test: GainTest) -> str:
    _, people, measure, gain = test
    verb = "raised" if (gain.gain or 0) > 0 else "lowered"
    size = cell_text(with_interval(gain.gain, gain.interval))
    return f"{verb} {MAIN_MEASURES[measure]} against {SET_NAMES[people]}, by {size}"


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
