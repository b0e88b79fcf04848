"""`fit`: what it learns, what it reports, and what it refuses."""

import json
from pathlib import Path
from random import Random

import pytest
from click.testing import CliRunner
from support import a3e, read_jsonl, write_jsonl

from a3e import Annotator, Label
from a3e.commands.fit import command
from a3e.errors import A3EError
from a3e.evals.training.labelled import read_labelled
from a3e.models.embedded.fitted import trained_on
from a3e.stimuli.pairs import PairLayout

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


def fit(rows, *arguments):
    """In this process, where the networks are loaded and the pairs are remembered."""
    write_jsonl("mine.jsonl", rows)
    arguments = ["mine.jsonl", "-o", "mine.model", *arguments]
    return CliRunner().invoke(command, arguments, catch_exceptions=False)


def test_a_fitted_model_follows_the_users_labels_on_new_pairs():
    write_jsonl("mine.jsonl", house_rule(ANIMALS[:10]))
    unseen = house_rule(ANIMALS[10:])
    write_jsonl("new.jsonl", unseen)

    figures = json.loads(a3e("fit", "mine.jsonl", "-o", "mine.model", "--json").stdout)
    a3e("annotate", "new.jsonl", "--embedded", "mine.model", "-o", "out.jsonl")

    assert figures["before"]["accuracy"] < 0.5 and figures["after"]["accuracy"] > 0.9
    annotations = [row["annotation"] for row in read_jsonl("out.jsonl")]
    assert [each["label"] for each in annotations] == [row["label"] for row in unseen]
    assert annotations[0]["annotator"] == "embedded:mine.model"


def test_noise_gains_nothing_and_leaves_every_row_for_review():
    random = Random(0)
    rows = [row | {"label": random.choice(list(Label))} for row in house_rule(ANIMALS)]

    after = json.loads(fit(rows, "--json").stdout)["after"]

    assert after["accuracy"] < 0.45 and after["sure"] == 0


def test_a_model_knows_its_pairs_keeps_no_text_and_is_not_scored_on_them_again():
    rows = house_rule(ANIMALS[:8])
    pair = rows[0]["base"], rows[0]["target"]

    assert "cross-validated and split by base story" in fit(rows).stdout
    assert trained_on(*pair, "mine.model") and not trained_on(*pair)
    assert b"hid its food" not in Path("mine.model").read_bytes()
    with Annotator(embedded="mine.model") as annotator:
        first = annotator.fingerprint()
    assert "Accuracy is not measured" in fit(rows, "--embedded", "mine.model").stdout
    with Annotator(embedded="mine.model") as annotator:
        assert annotator.fingerprint() != first


def test_labels_come_from_corrections_before_annotations_and_bad_rows_are_named():
    def row(number, **fields):
        annotation = {"label": "Anomaly", "annotator": "a3e:big"}
        pair = {"base": "A fox ran.", "target": f"The hen laid {number} eggs."}
        return pair | {"annotation": annotation} | fields

    rows = [
        row(1),
        row(2, label="true analogy"),
        row(3, is_analogy="no"),
        row(4, annotation={"status": "failed"}),
        row(5, label="Maybe"),
        row(6, base="..."),
        row(7),
        row(7, label="Mere Appearance"),
    ]

    read = read_labelled(write_jsonl("a.jsonl", rows), PairLayout())

    golds = [Label.ANOMALY, Label.TRUE_ANALOGY, False, Label.MERE_APPEARANCE]
    assert [gold for _, gold in read.examples] == golds
    assert read.origins["annotations by a3e:big"] == 1
    assert [place for place, _ in read.skipped] == ["line 4", "line 5", "line 6"]


def test_yes_or_no_labels_are_enough_and_a_bad_row_shows_in_the_status():
    rows = [row | {"label": row["label"] == Label.MERE_APPEARANCE} for row in house_rule(ANIMALS)]

    done = fit([*rows, {"base": "A fox ran.", "target": ""}], "--json")

    assert json.loads(done.stdout)["after"]["accuracy"] > 0.9
    assert done.exit_code == 1 and "line 37: the target story is empty" in done.stderr


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (house_rule(ANIMALS[:3]), [], "at least 20 labelled pairs with 5 different base stories"),
        ([row | {"label": "Anomaly"} for row in house_rule(ANIMALS)], [], "the same label"),
        (house_rule(ANIMALS), ["--gold-column", "truth"], "no column 'truth'; found base, label"),
        (house_rule(ANIMALS), ["-o", "mine.jsonl"], "would replace mine.jsonl"),
        (house_rule(ANIMALS), ["--embedded", "mine.jsonl"], "not a model made by `a3e fit`"),
        (house_rule(ANIMALS), ["--embedded", "absent"], "Cannot read the embedded model absent"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_the_cause(rows, arguments, message):
    with pytest.raises(A3EError, match=message):
        fit(rows, *arguments)
    assert not Path("mine.model").exists()
