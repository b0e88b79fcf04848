"""Scores against the recorded runs and hand-worked cases, and people's answers."""

import json
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import f1_score
from spatial_runs import LIKE_PEOPLE, UNLIKE_PEOPLE, responses
from support import SHARED, a3e, needs_shared, write_jsonl

from a3e import A3EError
from a3e.evals.stats import resampled_f1, resampled_spearman
from a3e.spatial import kappa, label, score
from a3e.stimuli.spatial.design import DIRECTIONS, LABELS

DATA = SHARED / "spatial"
DIFFERING_CELLS = {
    ("llama-3.1-70b-instruct__pseudo-visual__zero-shot", "invalid"): 0.97,
    ("llama-3.1-70b-instruct__pseudo-visual__zero-shot", "bueno right"): 0.58,
    ("llama-3.1-70b-instruct__textual__zero-shot", "invalid"): 0.56,
    ("llama-3.1-70b__textual__analogy", "invalid"): 12.22,
    ("llama-3.1-70b__textual__analogy", "richardson left"): 0.49,
    ("llama-3.1-70b__textual__analogy", "bueno left"): 0.49,
}
"""Where a stated choice counts here although its line mentions another option. See figures.md."""


def cells(run, expected):
    yield "invalid", run.invalid_percent, expected["invalid"]["invalid_percent"]["recomputed"]
    for people, found in run.comparisons().items():
        theirs = expected[people] | expected[people]["spearman"]
        corrected = expected.get("corrected", {}).get(people, {})
        for name in (*DIRECTIONS, "axis", "f1_concept", "f1_direction"):
            yield (
                f"{people} {name}",
                found.value(name),
                corrected.get(name, theirs[name]["recomputed"]),
            )


@needs_shared
def test_the_recorded_runs_give_the_published_figures_but_for_six_cells():
    expected = json.loads((DATA / "expected.json").read_text())
    runs, differing = score([DATA / "responses", DATA / "analogy_labels"]), {}
    assert len(runs) == 30
    for run in runs:
        key = f"{run.model}__{run.rendering}__{run.prompting}"
        for cell, ours, theirs in cells(run, expected["runs"][key]):
            if ours != pytest.approx(theirs, abs=0.02):
                differing[key, cell] = round(ours, 2)
        if run.prompting == "analogy":
            theirs = expected["analogy_labels"][f"{run.model}__{run.rendering}"]
            names = ("entropy", "js_divergence", "internal_coherence")
            wanted = {name: theirs[name]["recomputed"] for name in names}
            wanted["spearman"] = theirs["label_spearman"]["four_labels"]
            assert {n: getattr(run.labels, n) for n in wanted} == pytest.approx(wanted, abs=1e-3)
    assert differing == DIFFERING_CELLS


@needs_shared
def test_kappa_is_the_published_one():
    found = kappa(DATA / "analogy_labels/annotator_agreement.jsonl")
    assert (found.cohen[0].kappa, found.fleiss) == pytest.approx((0.6277, 0.6024), abs=1e-4)


def test_item_agreement_is_that_of_table_2():
    agreement = [people.agreement for people in score(humans=True).humans]
    assert [(round(a.mean, 2), round(a.sd, 2)) for a in agreement] == [(0.49, 0.15), (0.62, 0.26)]


def test_invalid_answers_are_imputed_ties_go_up_and_empty_verbs_are_removed():
    lifted = [("lifted", text) for text in ("down", "up", "?", "?")]
    (run,) = score(responses([*lifted, ("sank", "?"), ("fled", "left")]))
    assert run.agreement.verbs == {"lifted": 0.75**2 + 0.25**2, "fled": 1}
    assert (run.invalid_percent, run.verbs_with_invalid, run.verbs_removed) == (50, 2, 1)
    assert (run.bueno.verbs, run.bueno.f1_concept, run.bueno.spearman["up"]) == (2, 1, None)


def test_every_form_of_the_same_rows_gives_the_same_scores():
    rows = responses(LIKE_PEOPLE, options=list(DIRECTIONS))
    rows[0] |= {"rejected": [{"response": "?"}]}
    frame = pd.DataFrame(rows)
    Path("folder").mkdir()
    path = write_jsonl("folder/run.jsonl", rows)
    table = datasets.Dataset.from_pandas(frame).with_format("numpy")
    forms = [
        path,
        "folder",
        [path, str(path)],
        iter(rows),
        [frame.rename(columns=str.upper)],
        table,
    ]
    found = [[run | {"source": ""} for run in score(form).as_json()] for form in forms]
    assert found == [found[0]] * len(forms)
    assert found[0][0]["first_try_invalid_percent"] == pytest.approx(100 / 30)


def test_scoring_loads_no_langgraph_torch_or_matplotlib():
    write_jsonl("run.jsonl", responses(LIKE_PEOPLE))
    code = "import sys, a3e; a3e.spatial.score('run.jsonl'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert {"scipy", "langgraph", "torch", "matplotlib"} & set(loaded.split()) == {"scipy"}


def test_resampling_uses_the_same_measures_as_scipy_and_scikit_learn():
    one, other, drawn = np.random.default_rng(0).integers([[4], [4], [30]], size=(3, 30))
    counts, pair = np.bincount(drawn, minlength=30), (one[drawn], other[drawn])
    assert resampled_spearman(one, other, counts) == pytest.approx(spearmanr(*pair).statistic)
    assert resampled_f1(one, other, counts) == pytest.approx(f1_score(*pair, average="weighted"))


def test_three_verbs_prove_nothing():
    answers = [("fled", "left"), ("bombed", "down"), ("owned", "down"), ("owned", "left")]
    scores = score(responses(answers))
    found = scores[0].richardson
    assert (found.spearman["axis"], found.human_baseline["axis"]) == pytest.approx((1, 1))
    assert found.spearman_p["axis"] == pytest.approx(2 / 6)
    assert set(found.intervals.values()) == {None}
    assert "*" not in str(scores).splitlines()[2]


def test_gains_have_intervals_and_are_corrected_for_all_tests():
    runs = [responses(UNLIKE_PEOPLE), responses(LIKE_PEOPLE, prompting="analogy")]
    runs.append(responses(UNLIKE_PEOPLE, prompting="zero-shot"))
    _, better, same = (run.richardson.versus_regular for run in score(runs))
    gain = better["f1_concept"]
    assert 0.5 < gain.interval[0] < gain.gain < gain.interval[1]
    assert (gain.p, gain.p_corrected) == pytest.approx((1e-4, 12e-4))
    assert (same["axis"].gain, same["axis"].p, same["axis"].p_corrected) == (0, 1, 1)


def test_labels_are_compared_as_shares_with_the_authors_file():
    physical, cultural, *_ = LABELS
    Path("people.txt").write_text(f"fled\tA, B\tone ||| two\t{physical}, {cultural}\t\n")
    rows = [{"source": "m", "verb": "fled", "label": name} for name in (physical, cultural) * 3]
    labels = score(rows, human_analogies="people.txt")[0].labels
    figures = [labels.f1, labels.spearman, labels.js_divergence, labels.entropy]
    assert figures == pytest.approx([1, 1, 0, 1])


def test_kappa_pairs_rows_by_their_analogy_not_their_place():
    rows = [{"analogy": f"text {n}", "label": LABELS[n % 3]} for n in range(6)]
    files = write_jsonl("one.jsonl", rows), write_jsonl("other.jsonl", rows[:0:-1])
    found = json.loads(a3e("spatial", "kappa", *files, "--json").stdout)
    assert (found["items"], found["left_out"], found["fleiss"]) == (5, 1, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rendering": "audio"}, "line 2: the rendering is 'audio'"),
        ({"options": ["up", "up"]}, "line 2: the options"),
        ({"verb": None}, "line 2: there is no verb"),
        ({"label": "Poetic"}, "line 2: the label 'Poetic'"),
    ],
)
def test_a_bad_row_is_named_and_never_scored(change, message):
    (row,) = responses([("fled", "up")])
    with pytest.raises(A3EError, match=message):
        score(write_jsonl("run.jsonl", [row, row | change]))


@pytest.mark.parametrize(
    ("header", "verbs"),
    [
        ("Timestamp;Consent;Your age;fled: analogy;fled: choice;Analogy (sank);Choice (sank)", []),
        ("Timestamp;Do you agree to take part?;Age;Analogy;Choice;Analogy;Choice", "fled,sank"),
    ],
)
def test_a_forms_export_is_a_further_human_set(header, verbs):
    rows = ['1;Yes;30;"a hare;\nruns";B;stone;D', "2;Yes;41;x;left;;", "3;No;50;x;A;x;A"]
    Path("form.csv").write_text("\r\n".join(["My survey", header, *rows]), encoding="utf-16")
    survey = score("form.csv", verbs=verbs).humans[-1]
    assert survey.shares == {"fled": [0, 0, 1, 0, 0, 1], "sank": [0, 1, 0, 0, 1, 0]}
    assert survey.demographics["age"] == {"30-39": 1, "40-49": 1}


YES = [
    "Yes",
    " y ",
    True,
    1,
    1.0,
    "Ja",
    "I agree",
    "Yes, I consent.",
    "I have read this and agree.",
]
NO = ["", None, 0, "0", "N", False, "I decline", "Nein", "No, I do not agree", "I don't consent"]
UNCLEAR = [
    "Maybe",
    "はい",
    "Yes, but do not publish it",
    "I agree only to the first part",
    "yesterday",
]


def form(replies):
    return [
        {"ID": number, "Consent": said, "fled: analogy": f"said {said}", "fled: choice": "B"}
        for number, said in enumerate(replies)
    ]


def test_only_a_yes_is_consent_and_other_wordings_are_named():
    scores = score(form([*YES, *NO, *UNCLEAR]))
    assert scores.humans[-1].demographics["participants"] == len(YES)
    (warning,) = scores.warnings
    assert f"left out {len(NO) + len(UNCLEAR)} people" in warning
    assert f"Not understood: {', '.join(map(repr, UNCLEAR))}." in warning
    with pytest.raises(A3EError, match=r"'はい'.*Nothing is left"):
        score(form(["はい"]))


def test_no_judge_sees_the_words_of_someone_who_did_not_consent(server):
    server.script = lambda body: LABELS[0]
    long = [{"verb": "fled", "analogy": f"said {said}", "consent": said} for said in ("yes", "no")]
    for rows in (form(["yes", "no"]), long):
        assert [row["analogy"] for row in label(rows, base_url=server.url)] == ["said yes"]
    assert "said no" not in json.dumps(server.requests)


def test_another_spelling_of_a_model_or_verb_splits_no_run():
    rows = responses([*LIKE_PEOPLE, *[("sautéed", "up")] * 2], model="Modèle")
    (clean,) = score(rows)
    rows[1]["model"], rows[2]["model"], rows[3]["model"] = " Modèle ", "MODÈLE", "Mode\u0300le"
    rows[-1]["verb"] = "saute\u0301ed"
    assert list(score(rows)) == [clean]
