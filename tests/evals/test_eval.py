import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scripted_methods import scripted_methods
from support import ROOT, a3e, marked_pairs, read_jsonl, write_jsonl

import a3e as library
from a3e import A3EError, Label
from a3e.errors import RowError
from a3e.graphs.annotation import METHODS
from a3e.models.embedded import fitted
from a3e.schema import Pair
from a3e.stimuli.labels import annotation_in, parse_gold
from a3e.stimuli.pairs import PairLayout


def scores(*arguments, **options):
    return json.loads(a3e("eval", *arguments, "--json", **options).stdout)


def annotated(pairs, annotator="tool:1", **changes):
    return [
        p | {"annotation": {"label": p["gold"], "annotator": annotator} | changes} for p in pairs
    ]


def test_every_method_on_two_models_in_one_command(server):
    def script(body):
        weak = body["model"] == "small" and "Label: the label" in body["messages"][0]["content"]
        return "Label: Anomaly" if weak else scripted_methods(body)

    server.script, server.models = script, [{"id": "big"}, {"id": "small"}]
    write_jsonl("pairs.jsonl", marked_pairs(6))
    command = ("pairs.jsonl", "--base-url", server.url, "--model", "big", "--model", "small")

    found = scores(*command, "--method", "all")

    assert [(s["model"], s["method"], s["accuracy"]) for s in found] == [
        (model, method, 1 / 6 if model == "small" and "shot" in method else 1)
        for model in ("big", "small")
        for method in METHODS
    ]
    assert [found[0][name] for name in ("calls", "completion_tokens", "failed")] == [18, 180, 0]
    asked = len(server.requests)
    again = scores(*command, "--method", "a3e")
    assert len(server.requests) == asked and again[0]["seconds"] == found[0]["seconds"] > 0
    assert found[-1]["seconds"] is None  # An ablation reuses replies, so its time says nothing.


def test_failed_rows_are_wrong_and_shown_and_resume_mends_them(server):
    pairs = marked_pairs(5)
    pairs[0]["gold"], pairs[1]["gold"] = "", "true_analogy"
    write_jsonl("pairs.jsonl", pairs)
    server.script = lambda body: "Hm." if "Fox 2" in str(body) else scripted_methods(body)

    done = a3e("eval", "pairs.jsonl", "--base-url", server.url, "--method", "zero-shot", status=1)

    assert done.stdout.splitlines()[2].split()[:4] == ["zero-shot:scripted", "4", "1", "0.75"]
    assert "line 3  question: no usable reply" in done.stdout
    assert "for want of a gold label: 1." in done.stderr
    server.script = scripted_methods
    assert a3e("resume").stdout.splitlines()[2].split()[1:4] == ["4", "0", "1.00"]


def test_an_annotated_file_scores_as_its_run_did_in_any_format(server, monkeypatch):
    pairs = marked_pairs(8)
    pairs[0]["gold"], pairs[1]["base"] = "Anomaly", ""
    write_jsonl("pairs.jsonl", pairs)
    monkeypatch.setenv("A3E_BASE_URL", server.url)
    (run,) = scores("pairs.jsonl", "--votes", 2, status=1)
    names = ["out.jsonl", "out.csv", "out.parquet"]
    for name in names:
        a3e("export", "-o", name)
    server.requests.clear()

    for file in scores(*names, status=1):
        for figure in ("method", "model", "f1", "intervals", "confusion", "calibration", "failed"):
            assert file[figure] == run[figure]
    assert run["accuracy"] == 0.75 and not server.requests


def test_files_are_matched_by_their_stories_and_corrections_overrule_the_gold():
    pairs = marked_pairs(6)
    write_jsonl("one.jsonl", annotated(pairs))
    write_jsonl("two.jsonl", annotated(pairs[:0:-1], "tool:2", label="anomaly"))
    write_jsonl("fixes.jsonl", [pairs[1] | {"gold": "Anomaly"}])
    one, two = scores("one.jsonl", "two.jsonl", "fixes.jsonl")
    assert (one["accuracy"], two["accuracy"], two["unannotated"]) == (5 / 6, 2 / 5, 1)
    assert one["comparisons"][0]["difference"] == 2 / 5
    assert not Path("a3e.db").exists()


def test_an_annotator_is_not_scored_against_its_own_synthesized_labels():
    (row,) = annotated(marked_pairs(1))
    write_jsonl("made.jsonl", [{"label": row.pop("gold"), "wanted": "", "origin": {}} | row])
    with pytest.raises(A3EError, match="synthesize or dataset wrote is a model's"):
        library.evaluate("made.jsonl")


def test_kappa_among_label_files_as_people_save_them():
    pairs = [
        {"base": "A fox.", "target": f"Cat {n}.", "label": list(Label)[n % 2]} for n in range(4)
    ]
    write_jsonl("ann.jsonl", pairs)
    write_jsonl("bo.jsonl", [*pairs[:0:-1], pairs[0] | {"label": "True Analogy"}])
    lines = [f"{pair['base']};{pair['target']};{pair['label'].lower()}" for pair in pairs[:2]]
    Path("cy.csv").write_text("\r\n".join(["My labels", "Base;Target;LABEL", *lines]), "utf-16")
    found = scores("ann.jsonl", "bo.jsonl", "cy.csv")
    assert [(b["pairs"], b["kappa"]) for b in found["between"]] == [(4, 0.5), (2, 1), (2, 0)]
    assert found["fleiss_kappa"] == pytest.approx((5 / 6 - 0.52) / 0.48)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"gold": "Tru Analogy"}, {}, "line 2, column 'gold': 'Tru Analogy' is neither"),
        ({"gold": "yes"}, {}, "yes or no at line 2, but one of the six labels at line 1"),
        ({}, {"gold_column": "truth"}, "has no gold labels: looked in truth"),
        ({}, {"methods": "a3e,guess"}, "There is no method 'guess'"),
        ({}, {"report": "pairs.jsonl"}, "ends in .html"),
        ({}, {"report": "absent/page.html"}, "the folder does not exist"),
        ({}, {"precision": 90}, "below 1, such as 0.9, not 90"),
        ({}, {"keep": "Anomaly"}, "Give both"),
    ],
)
def test_bad_input_is_refused_before_any_call(server, change, options, message):
    first, second = marked_pairs(2)
    write_jsonl("pairs.jsonl", [first, second | change])
    with pytest.raises(A3EError, match=message):
        library.evaluate("pairs.jsonl", base_url=server.url, **options)
    assert not server.requests


def test_the_embedded_model_is_not_scored_on_what_it_was_fitted_to():
    pairs = read_jsonl(ROOT / "examples" / "stories.jsonl")
    arrays = safetensors.numpy.load_file(fitted.SHIPPED)
    learnt = [fitted.pair_hash(Pair.of(pair["base"], pair["target"])) for pair in pairs[:5]]
    arrays["trained"] = np.array(learnt, np.uint64)
    safetensors.numpy.save_file(arrays, "mine.safetensors")
    rows = annotated([p | {"gold": p["label"]} for p in pairs], "embedded:mine.safetensors")
    write_jsonl("out.jsonl", rows)

    (score,) = library.evaluate("out.jsonl")
    empty = library.evaluate(rows[:5])

    assert (score.pairs, score.trained_on) == (7, 5)
    assert (empty[0].accuracy, empty[0].pairs) == (None, 0) and "0.00" not in str(empty)
    Path("mine.safetensors").unlink()
    with pytest.raises(A3EError, match=r"--embedded PATH/mine\.safetensors"):
        library.evaluate("out.jsonl")


def test_the_library_takes_a_frame_and_writes_nothing(server):
    server.script = scripted_methods
    found = library.evaluate(
        pd.DataFrame(marked_pairs(6)), methods=["a3e", "zero-shot"], base_url=server.url, votes=2
    )
    assert [(s.method, s.model, s.accuracy, s.run) for s in found] == [
        (method, "scripted", 1, None) for method in ("a3e", "zero-shot")
    ]
    assert not list(Path().iterdir())


def test_a_models_name_is_not_cut_at_its_punctuation(server):
    server.models = [{"id": (name := "llama3:8b (q4) [new] + embedded")}]
    (run,) = library.evaluate(marked_pairs(2), base_url=server.url)
    (file,) = library.evaluate(annotated(marked_pairs(2), f"a3e:{name}"))
    assert (run.method, run.model) == (file.method, file.model) == ("a3e", name)


def test_several_targets_with_an_answer_are_scored_as_questions(server):
    rows = [
        {"story": f"Fox {n} ran.", "a": "It hid [Anomaly].", "b": "It fled [True Analogy]."}
        | {"right": right}
        for n, right in enumerate("bba")
    ]
    layout = {"base_column": "story", "target_column": ["a", "b"], "answer_column": "right"}
    (score,) = library.evaluate(rows, base_url=server.url, **layout)
    assert (score.choice.accuracy, score.choice.questions) == (2 / 3, 3)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (("one", "two", "truth"), {"base_column": "one", "target_column": "two"}),
        (("base", "target", "truth"), {"encoding": "cp1250"}),
    ],
)
def test_corrections_go_with_a_file_that_has_columns_of_its_own(names, options):
    pairs = [pair | {"base": f"Žofie {pair['base']}"} for pair in marked_pairs(4)]
    rows = [
        dict(zip(names, (p["base"], p["target"], p["gold"]), strict=True))
        | {"annotation.label": p["gold"]}
        for p in pairs
    ]
    pd.DataFrame(rows).to_csv("mine.csv", index=False, encoding=options.get("encoding"))
    fixes = [{"base": p["base"], "target": p["target"], "label": "Anomaly"} for p in pairs[:1]]
    files = ["mine.csv", write_jsonl("corrections.jsonl", [*fixes, fixes[0] | {"base": "No."}])]

    found = library.evaluate(files, gold_column="truth", **options)

    assert found[0].accuracy == 0.75
    assert "Labels in corrections.jsonl that are for no annotated pair: 1." in found.notes
    assert library.report(files, gold_column="truth", **options).scores == found.scores


@pytest.mark.parametrize("fate", ["moved", "changed", "spoilt", "unchanged"])
def test_resume_goes_on_with_the_stored_rows(server, caplog, fate):
    pairs = [*marked_pairs(4), marked_pairs(5)[4] | {"gold": None}]
    path, options = write_jsonl("pairs.jsonl", pairs), {"base_url": server.url, "db": "a3e.db"}
    library.evaluate(path, **options)
    if fate == "moved":
        path.rename("elsewhere.jsonl")
    elif fate != "unchanged":
        write_jsonl(path, marked_pairs(9) if fate == "changed" else [{"other": 1}])

    (score,) = library.evaluate(path, resume=1, **options)

    assert (score.run, score.pairs, score.without_gold) == (1, 4, fate == "unchanged")
    assert ("pairs.jsonl has changed" in caplog.text) == (fate in ("changed", "spoilt"))


def test_a_cascade_is_set_against_the_embedded_model_on_the_pairs_passed_on():
    pairs = marked_pairs(6)
    alone = annotated(pairs[:3], "embedded") + annotated(pairs[3:], "embedded", label="Anomaly")
    cascade = alone[:2] + annotated(pairs[2:], "a3e:big")
    found, _ = library.evaluate([cascade, alone])
    assert (found.method, found.model, found.cascade.pairs) == ("a3e", "big", 4)
    assert (found.cascade.embedded_accuracy, found.cascade.accuracy) == (0.5, 1)
    assert "whether the cascade helps" in library.evaluate(cascade).notes[0]


def test_a_cascade_that_is_run_brings_the_embedded_model_along(server):
    pairs = read_jsonl(ROOT / "examples" / "stories.jsonl")[:6]
    found = library.evaluate(pairs, base_url=server.url, cascade=True, db="a3e.db")
    assert [(s.method, s.run) for s in found] == [("a3e", 2), ("embedded", 1)]
    passed_on = sum("entities_similar" in str(body["messages"]) for body in server.requests)
    assert found[0].cascade.pairs == passed_on and "the cascade passed on" in str(found)


@pytest.mark.parametrize(
    ("row", "gold"),
    [
        ({"Ground Truth": "Literal Similarity", "label": "Anomaly"}, Label.LITERALLY_SIMILAR),
        ({"is_analogy": True, "label": " mere-appearance "}, Label.MERE_APPEARANCE),
        ({"IS_ANALOGY": "No"}, False),
        ({"is_analogy": 1.0}, True),
        ({"label": " "}, None),
        ({"annotation.label": "Anomaly"}, None),
    ],
)
def test_gold_in_its_usual_spellings(row, gold):
    assert PairLayout().gold_in(row) is gold


def test_an_annotation_that_went_through_a_spreadsheet():
    cells = {"Status": " OK ", "Label": "true analogy", "Needs Review": "TRUE", "confidence": "0,5"}
    found = annotation_in({f"Annotation.{name}": cell for name, cell in cells.items()})
    assert (found.label, found.needs_review, found.confidence) == (Label.TRUE_ANALOGY, True, 0.5)


@pytest.mark.parametrize("value", [2, 0.5, "similar", ["Anomaly"], {"Anomaly": None}])
def test_doubtful_gold_is_not_guessed_at(value):
    with pytest.raises(RowError):
        parse_gold(value)


def test_a_copy_in_the_authors_format_is_scored_beside_the_published_figures(server):
    choices = [marked_pairs(6)[at]["target"] for at in (5, 1, 4)]
    question = {"source": "A fox ran.", "choices": choices, "types": ["random", "target", "noun"]}
    Path("copy.json").write_text(json.dumps([question | {"answer": at} for at in (1, 2, 7)]))

    found = library.evaluate("copy.json", dataset="storyanalogy", base_url=server.url)

    assert (found[0].choice.accuracy, found[0].choice.questions, found.unreadable) == (0.5, 2, 3)
    assert "people - Jiayang et al. 2023 0.86" in " ".join(str(found).split())
    assert "the full storyanalogy set has 1,440" in " ".join(found.notes)


def test_a_screened_row_is_left_out_and_not_counted_as_a_failure():
    rows = annotated(marked_pairs(3))
    rows[0]["annotation"] = {"status": "screened", "annotator": "tool:1", "reason": "a refusal"}
    (score,) = library.evaluate(rows)
    assert (score.accuracy, score.failed, score.unannotated) == (1, 0, 1)


def test_damaged_evidence_or_a_respelt_keyword_costs_no_accuracy():
    cells = {"annotation.status": "OK.", "annotation.mapping": '[{"base": "A cell cut sh'}
    rows = [pair | cells | {"annotation.label": pair["gold"]} for pair in marked_pairs(6)]
    rows[1]["gold"] = "Ｔｒｕｅ Ａｎａｌｏｇｙ"
    assert library.evaluate(rows)[0].accuracy == 1


def test_a_report_names_the_lines_that_it_cannot_read():
    path = write_jsonl("mine.jsonl", annotated(marked_pairs(3)))
    path.write_text(path.read_text() + '{"base": "A fox",}\n')
    assert "mine.jsonl, line 4: not valid JSON" in str(library.report(path))
