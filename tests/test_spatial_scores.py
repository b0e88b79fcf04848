"""Scores against recorded runs and hand-worked cases; the report; the survey."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from browser import browser, open_page  # noqa: F401
from support import SHARED, a3e, needs_shared, read_jsonl, write_jsonl

from a3e.errors import A3EError
from a3e.evals.spatial import gather, rater_agreement, score
from a3e.evals.spatial.measures import aligned, compare, measure_many, paired_test, shares_of
from a3e.stimuli.spatial import DIRECTIONS, LABELS, human_analogies, norms, read_table

DATA = SHARED / "spatial"
BUENO = {verb: shares_of(norm.bueno) for verb, norm in norms().items()}


def responses(answers, model="m", **fields):
    condition = {"model": model, "rendering": "textual", "prompting": "regular"} | fields
    return [condition | {"verb": verb, "response": text} for verb, text in answers]


def scored(*paths, **options):
    return score(gather(map(read_table, map(Path, paths)), **options))


def cells(run, expected):
    yield run["invalid_percent"], expected["invalid"]["invalid_percent"]["recomputed"]
    for people in ("richardson", "bueno"):
        theirs = expected[people] | expected[people]["spearman"]
        for name in (*DIRECTIONS, "axis", "f1_concept", "f1_direction"):
            corrected = expected.get("corrected", {}).get(people, {})
            ours = (run[people] | run[people]["spearman"])[name]
            yield ours, corrected.get(name, theirs[name]["recomputed"])


@needs_shared
def test_the_recorded_runs_give_the_published_figures():
    expected = json.loads((DATA / "expected.json").read_text())
    labels = DATA / "analogy_labels"
    runs = json.loads(a3e("spatial", "score", DATA / "responses", labels, "--json").stdout)
    close = []
    for run in runs:
        key = f"{run['model']}__{run['rendering']}"
        pairs = cells(run, expected["runs"][f"{key}__{run['prompting']}"])
        close += [ours == pytest.approx(theirs, abs=0.02) for ours, theirs in pairs]
        if run["prompting"] == "analogy":
            theirs = expected["analogy_labels"][key]
            wanted = {
                n: theirs[n]["recomputed"]
                for n in ("entropy", "js_divergence", "internal_coherence")
            }
            wanted["spearman"] = theirs["label_spearman"]["four_labels"]
            assert {name: run["labels"][name] for name in wanted} == pytest.approx(wanted, abs=1e-3)
    assert len(close) == 450
    assert sum(close) >= 444


@needs_shared
def test_kappa_is_the_published_one():
    found = rater_agreement([read_table(DATA / "analogy_labels/annotator_agreement.jsonl")])
    assert (found["cohen"][0]["kappa"], found["fleiss"]) == pytest.approx(
        (0.6277, 0.6024), abs=1e-4
    )


def test_item_agreement_is_that_of_table_2():
    agreement = [people["agreement"] for people in scored().humans]
    assert [(round(a["mean"], 2), round(a["sd"], 2)) for a in agreement] == [
        (0.49, 0.15),
        (0.62, 0.26),
    ]


def test_invalid_answers_are_imputed_ties_go_up_and_empty_verbs_are_removed():
    answers = [("lifted", text) for text in ("down", "up", "?", "?")] + [
        ("sank", "?"),
        ("fled", "left"),
    ]
    (run,) = scored(write_jsonl("run.jsonl", responses(answers))).runs
    assert run["agreement"]["verbs"] == {"lifted": 0.75**2 + 0.25**2, "fled": 1}
    assert (run["invalid_percent"], run["verbs_with_invalid"], run["verbs_removed"]) == (50, 2, 1)
    assert (run["bueno"]["verbs"], run["bueno"]["f1_concept"]) == (2, 1)
    assert run["bueno"]["spearman"]["up"] is None


def test_resampling_uses_the_same_measures_as_scipy_and_scikit_learn():
    counts = np.random.default_rng(0).multinomial(6, [0.25] * 4, 30).tolist()
    chance = dict(zip(BUENO, map(shares_of, counts), strict=True))
    found, many = compare(BUENO, chance, 0), measure_many(*aligned(BUENO, chance))
    assert {name: (found | found["spearman"])[name] for name in many} == pytest.approx(
        {name: float(x) for name, x in many.items()}
    )
    low, high = found["intervals"]["axis"]
    assert low < found["spearman"]["axis"] < high
    assert paired_test(BUENO, chance, BUENO, 0)["axis"]["p"] < 0.01
    assert paired_test(BUENO, chance, chance, 0)["axis"] == {"gain": 0, "p": 1}


def test_labels_are_compared_as_shares_with_the_authors_file():
    physical, cultural, *_ = LABELS
    Path("people.txt").write_text(f"fled\tA, B\tone ||| two\t{physical}, {cultural}\t\n")
    rows = [{"source": "m", "verb": "fled", "label": label} for label in (physical, cultural) * 3]
    material = gather([read_table(write_jsonl("labels.jsonl", rows))])
    material.add_human_labels(human_analogies(Path("people.txt")))
    labels = score(material).runs[0]["labels"]
    figures = [labels[name] for name in ("f1", "spearman", "js_divergence", "entropy")]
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
        scored(write_jsonl("run.jsonl", [row, row | change]))


@pytest.mark.parametrize(
    ("header", "verbs"),
    [
        ("Timestamp;Consent;Your age;fled: analogy;fled: choice;Analogy (sank);Choice (sank)", []),
        ("Timestamp;Consent;Age;Analogy;Choice;Analogy;Choice", ["fled", "sank"]),
    ],
)
def test_a_forms_export_is_a_further_human_set(header, verbs):
    rows = ['1;Yes;30;"a hare;\nruns";B;stone;D', "2;Yes;41;x;left;;", "3;No;50;x;A;x;A"]
    Path("form.csv").write_text("\r\n".join(["My survey", header, *rows]), encoding="utf-16")
    found = scored("form.csv", verbs=verbs)
    assert found.sets["survey"] == {
        "fled": shares_of([0, 0, 2, 0]),
        "sank": shares_of([0, 1, 0, 0]),
    }
    assert found.humans[-1]["demographics"]["age"] == {"30-39": 1, "40-49": 1}


def test_the_report_keeps_a_hostile_name_as_text_in_every_format(open_page):  # noqa: F811
    name = "=1+1 <script>alert(1)</script> $x_\\input{y}$"
    answers = [(verb, DIRECTIONS[np.argmax(shares[:4])]) for verb, shares in BUENO.items()]
    write_jsonl("run.jsonl", responses(answers, name, prompting="analogy", label=LABELS[0]))
    write_jsonl("people.jsonl", [{"source": "human", "verb": v, "label": LABELS[0]} for v in BUENO])
    a3e("spatial", "report", "run.jsonl", "people.jsonl", "--export", "out")
    page = open_page("spatial-report.html")
    captions = [
        text.split(":")[0].split(",")[0] for text in page.locator("figcaption").all_inner_texts()
    ]
    assert captions == ["Figure 3", "Figure 4", "Figure 5", "Figure 12"]
    assert page.locator("tbody th").first.inner_text() == name
    (row,) = csv.DictReader(Path("out/bueno.csv").read_text().splitlines())
    assert (row["model"], row["concept F1"]) == (f"'{name}", "1.0")
    assert r"\$x\_\textbackslash{}input\{y\}\$" in Path("out/bueno.tex").read_text()
    assert "&lt;script&gt;" in Path("out/figure-4.svg").read_text()


def test_a_participant_takes_the_survey_and_the_saved_file_is_scored(open_page):  # noqa: F811
    a3e("spatial", "survey")
    page = open_page("spatial-survey.html")
    lists = json.loads(page.locator("#page-data").text_content())["lists"]
    assert sorted(verb for each in lists for verb in each) == sorted(norms())
    page.click("#consent button")
    assert page.locator("#about").is_hidden()
    page.check("[name=agreed]")
    page.click("#consent button")
    page.fill("[name=age]", "34")
    page.click("#about button")
    page.click("#example button")
    for _ in range(10):
        assert page.locator("#question [value=B]").is_disabled()
        page.fill("#question textarea", 'like a "hare"\n<b>')
        page.check("#question [value=B]")
        page.click("#question button")
    with page.expect_download() as saved:
        page.click("#end button")
    saved.value.save_as("answers.jsonl")
    assert {row["analogy"] for row in read_jsonl("answers.jsonl")} == {'like a "hare"\n<b>'}
    found = scored("answers.jsonl", "answers.jsonl")
    assert list(found.sets["survey"].values()) == [shares_of([0, 0, 1, 0])] * 10
    assert (found.humans[-1]["answers"], found.humans[-1]["demographics"]["mean_age"]) == (10, 34)
