"""`fit`: what it learns, what it reports, and what it refuses."""

import json
from pathlib import Path
from random import Random

import pytest
from support import a3e, write_jsonl

from a3e import A3EError, Annotator, Label, fit
from a3e.models.embedded.fitted import trained_on

ANIMALS = ["fox", "owl", "ox", "hen", "wolf", "crab", "mole", "swan", "toad", "elk", "bee", "ant"]


def house_rule(animals):
    """Labels by a rule of the user's own, which the shipped model has no reason to follow."""
    targets = {
        "A {} hid its food.": Label.FALSE_ANALOGY,
        "A {} buried its food.": Label.FALSE_ANALOGY,
        "Taxes rose in the {} year.": Label.MERE_APPEARANCE,
    }
    return [
        {"base": f"The {animal} hid its food.", "target": text.format(animal), "label": label}
        for animal in animals
        for text, label in targets.items()
    ]


def test_a_model_follows_the_corrections_to_a_file_on_new_pairs():
    rows, unseen = house_rule(ANIMALS[:10]), house_rule(ANIMALS[10:])
    said = {"annotation": {"label": "Mere Appearance", "annotator": "a3e:big"}}
    write_jsonl("mine.jsonl", [{"one": r["base"], "two": r["target"]} | said for r in rows])
    fixes = [row for row in rows if row["label"] == Label.FALSE_ANALOGY]
    write_jsonl("corrections.jsonl", [*fixes, {"base": "A fox ran.", "target": ""}])
    command = "fit mine.jsonl corrections.jsonl -o mine.model --base-column one --target-column two"

    done = a3e(*command.split(), "--json", status=1)

    figures = json.loads(done.stdout)
    assert figures["before"]["accuracy"] < 0.5 and figures["after"]["accuracy"] > 0.9
    assert "20 labels from corrections.jsonl, the column label.\n10 labels from ann" in done.stderr
    assert "corrections.jsonl, line 21: the target story is empty" in done.stderr
    with Annotator(embedded="mine.model") as annotator:
        annotations = list(annotator.annotate_many(unseen))
    assert [each.label for each in annotations] == [row["label"] for row in unseen]
    assert annotations[0].annotator == "embedded:mine.model"


@pytest.mark.parametrize("made", [{"wanted": "Anomaly", "origin": {}}, {"label_source": "model"}])
def test_a_label_that_a_model_wrote_is_not_gold(made, caplog):
    rows = house_rule(ANIMALS[:8])
    rows = [r | made | {"annotation": {"label": r["label"], "annotator": "embedded"}} for r in rows]
    rows[0]["label"] = "True Analogy"

    with caplog.at_level("INFO", "a3e"):
        assert fit(rows).self_labelled == len(rows) - 1

    assert "1 labels from corrections of a model's labels" in caplog.text
    assert fit(rows, gold_column="label").self_labelled == 0


def test_noise_gains_nothing_and_leaves_every_row_for_review():
    random = Random(0)
    rows = [row | {"label": random.choice(list(Label))} for row in house_rule(ANIMALS)]

    after = fit(rows).after

    assert after.accuracy < 0.45 and after.sure == 0
    assert not list(Path().iterdir())


def test_a_model_knows_its_pairs_keeps_no_text_and_is_not_scored_on_them_again():
    rows = house_rule(ANIMALS[:8])
    pair = rows[0]["base"], rows[0]["target"]

    assert "cross-validated and split by base story" in str(fit(rows, "mine.model"))
    assert trained_on(*pair, "mine.model") and not trained_on(*pair)
    first = Path("mine.model").read_bytes()
    assert b"hid its food" not in first
    assert "Accuracy is not measured" in str(fit(rows, "mine.model", embedded="mine.model"))
    assert Path("mine.model").read_bytes() != first


def test_gold_outranks_annotations_in_any_order_and_bad_rows_are_named(caplog):
    def row(number, **fields):
        annotation = {"label": "Anomaly", "annotator": "a3e:big"}
        pair = {"base": "A fox ran.", "target": f"The hen laid {number} eggs."}
        return pair | {"annotation": annotation} | fields

    rows = [
        *(row(1), row(2, label="true analogy"), row(2), row(3, is_analogy="no")),
        *(row(4, annotation={"status": "failed"}), row(5, label="Maybe"), row(6, base="...")),
        *(row(7, annotation={"status": "failed"}), row(7, label="Mere Appearance")),
    ]
    caplog.set_level("INFO", "a3e")

    found = fit([rows, house_rule(ANIMALS[:7])])

    assert (found.pairs, found.skipped) == (4 + 21, 3)
    assert "2 labels from table 1, the column label." in caplog.messages
    assert "1 labels from annotations by a3e:big." in caplog.messages
    assert all(f"table 1, row {number}: " in caplog.text for number in (5, 6, 7))


def test_yes_or_no_labels_are_enough():
    rows = [row | {"label": row["label"] == Label.MERE_APPEARANCE} for row in house_rule(ANIMALS)]
    assert fit(rows).after.accuracy > 0.9


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (house_rule(ANIMALS[:3]), {}, "at least 20 labelled pairs with 5 different base stories"),
        ([row | {"label": "Anomaly"} for row in house_rule(ANIMALS)], {}, "the same label"),
        (house_rule(ANIMALS), {"gold_column": "truth"}, "no column 'truth'; found base, label"),
        (house_rule(ANIMALS), {"output": "mine.jsonl"}, "would replace mine.jsonl"),
        (house_rule(ANIMALS), {"embedded": "mine.jsonl"}, "not a model made by `a3e fit`"),
        (house_rule(ANIMALS), {"embedded": "absent"}, "Cannot read the embedded model absent"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_the_cause(rows, options, message):
    with pytest.raises(A3EError, match=message):
        fit(write_jsonl("mine.jsonl", rows), **{"output": "mine.model"} | options)
    assert not Path("mine.model").exists()
