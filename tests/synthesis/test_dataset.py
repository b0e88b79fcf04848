"""`dataset`: what goes into the folder, what stays out, and what is never lost."""

import random
from collections import Counter
from itertools import combinations
from pathlib import Path

import datasets
import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml
from stock_stories import stock_stories
from support import ROOT, a3e, marked_pairs, write_jsonl

import a3e as library
from a3e import A3EError, Label, make_dataset
from a3e.errors import RowError
from a3e.evals import ScriptedGenerator
from a3e.stimuli.pairs import story_of
from a3e.store.writers import write_rows

STORIES = stock_stories(900)
HALVES = {"train": 0.8, "test": 0.2}


def row(base, target, label="True Analogy", **fields):
    annotation = {"label": label, "annotator": "a3e:/home/ann/models/judge"}
    return {"base": base, "target": target, "annotation": annotation, **fields}


def families(count):
    """Each base has a target of each label."""
    return [
        row(STORIES[7 * at], STORIES[7 * at + number], label, id=f"{at}-{number}")
        for at in range(count)
        for number, label in enumerate(Label, 1)
    ]


def renamed(story):
    return story.replace("young", "wealthy").upper()


def read(folder="set"):
    return {file.stem: pq.read_table(file).to_pylist() for file in Path(folder).glob("data/*")}


def contents(folder="set"):
    return {str(file): file.read_bytes() for file in Path(folder).rglob("*.*")}


def assert_no_leak(splits):
    """A story's middle is its own, and survives renaming."""
    middles = [
        {
            each[side].lower().partition("who ")[2][:40]
            for each in rows
            for side in ("base", "target")
        }
        for rows in splits.values()
    ]
    assert not any(ours & theirs for ours, theirs in combinations(middles, 2))


def test_the_folder_loads_with_even_splits_and_columns_of_one_type():
    rows = families(50)
    rows[0] |= {"note": {"by": "ann"}, "size": 1, "gold": None, "label": "x", "big": 2**70}
    rows[-1] |= {"note": "text \ud800", "size": 0.5}
    made = make_dataset(rows, "new/set", split="train=0.8,validation=0.1,test=0.1")
    loaded = datasets.load_dataset("new/set", cache_dir="cache")
    assert {name: Counter(part["label"]) for name, part in loaded.items()} == made.splits
    assert [set(each.values()) for each in made.splits.values()] == [{40}, {5}, {5}]
    first = next(each for part in loaded.values() for each in part if each["id"] == "0-1")
    assert (first["note"], first["input_label"], first["big"]) == ('{"by": "ann"}', "x", str(2**70))
    assert first["annotation"]["annotator"] == "a3e:judge"


def test_duplicates_go_within_a_label_and_close_pairs_with_other_labels_stay():
    base, target, other = STORIES[:3]
    rows = [
        row(base, target),
        row(base, f" {target.lower()}!"),
        row(target, base),
        row(renamed(base), renamed(target)),
        row(base, target.replace("young", "old"), "False Analogy"),
        row(other, target),
    ]
    made = make_dataset([each | {"id": at} for at, each in enumerate(rows)], "set")
    assert [each["id"] for each in read()["train"]] == [0, 4, 5]
    assert list(made.removed.values()) == [2, 1]


@pytest.mark.parametrize("seed", range(3))
def test_no_story_or_near_copy_stands_on_two_sides(seed):
    rows = families(60)
    rows += [row(renamed(rows[12 * at + 1]["target"]), STORIES[500 + at]) for at in range(30)]
    rows += [row(STORIES[600 + at], renamed(rows[12 * at + 6]["base"])) for at in range(30)]
    made = make_dataset(rows, "set", split=HALVES, seed=seed)
    assert_no_leak(read())
    assert made.removed == {}
    assert abs(len(read()["test"]) - 0.2 * len(rows)) <= 7


def test_rows_that_tie_all_stories_together_are_given_up_and_the_labels_still_balance():
    chance, bases = random.Random(0), STORIES[:200]
    rows = [row(base, STORIES[200 + at]) for at, base in enumerate(bases)]
    rows += [row(base, other, "Anomaly") for base in bases for other in chance.sample(bases, 2)]
    made = make_dataset(rows, "set", split=HALVES, per_label=100)
    assert_no_leak(read())
    assert "its two stories belong to different splits" in made.removed
    assert sum(map(Counter, made.splits.values()), Counter()) == {
        "True Analogy": 100,
        "Anomaly": 100,
    }
    assert 30 <= len(read()["test"]) <= 40


def test_balance_takes_the_rarest_label_and_the_seed_decides_the_rest():
    rows = [each for each in families(40) if each["id"][-1] != "6" or len(each["id"]) == 3]
    made = make_dataset(rows, "set", split=HALVES, balance=True)
    assert [set(each.values()) for each in made.splits.values()] == [{8}, {2}]
    make_dataset(rows, "same", split=HALVES, balance=True)
    make_dataset(rows, "other", split=HALVES, balance=True, seed=1)
    assert read("set") == read("same") != read("other")


def test_the_command_joins_files_and_the_card_tells_all_but_what_is_private(server):
    server.script = ScriptedGenerator(0.5)
    options = {"count": 6, "rounds": 1, "base_url": server.url}
    made = library.synthesize(ROOT / "examples/bases.jsonl", "made.csv", **options)
    rows = families(2)
    rows[0]["annotation"]["outcome"] = "undecided"
    rows[1] |= {"annotation": {"status": "failed", "error": server.url}}
    rows[2] = {"base": STORIES[50], "target": STORIES[51], "gold": "Anomaly"}
    rows[3]["target"] = 7
    files = ("made.csv", "made.rejected.jsonl", write_jsonl("mine.jsonl", rows).resolve())
    done = a3e(
        "dataset", *files, "-o", "set", "--license", "cc-by-4.0", "--written-by", "Ann", status=1
    )
    assert "line 4: the target story must be text" in done.stderr
    card = Path("set/README.md").read_text()
    assert yaml.safe_load(card.split("---\n")[1])["license"] == "cc-by-4.0"
    for line in (
        "6 target(s) are model-written, by `scripted`",
        "9 target(s) were written by `Ann`",
        "6 pair(s) are model-labelled, by `a3e:scripted`",
        "8 pair(s) are model-labelled, by `a3e:judge`",
        "1 label(s) came with the input",
        f"| {len(made.rejected)} | not kept by synthesize: rejected |",
        "| 1 | not kept by filter: undecided |",
        "| 1 | failed, so not labelled |",
    ):
        assert line in card
    assert not any(each in card for each in ("/home", str(Path.cwd()), "127.0", "baker", "Mara"))
    assert len(read()["train"]) == 15
    assert "attempts" not in read()["train"][0]


def test_a_folder_is_replaced_whole_or_kept_whole():
    def make(count, **options):
        return make_dataset(families(count), "set", db="a3e.db", **options).folder.name

    assert make(10, split="train=0.6,dev=0.2,test=0.2") == make(10, split=HALVES) == "set"
    assert read().keys() == {"train", "test"}
    larger = contents()
    assert (make(5), contents()) == ("set-2", larger)
    Path("set/README.md").write_text("My own card.")
    edited = contents()
    assert (make(20), contents()) == ("set-2", edited)
    assert make_dataset(families(20), "set").folder.name == "set-2"
    assert make_dataset(families(30), "set").folder.name == "set-3"
    assert not list(Path().glob(".a3e-*"))


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (families(3), {"split": "train=0.8,test=0.8"}, "add up to 1"),
        (families(3), {"split": "train=nan"}, "add up to 1"),
        (families(3), {"split": "0.8,0.2"}, "takes the form"),
        (families(3), {"split": {"../up": 1}}, "cannot name a split"),
        (families(3), {"split": "a=0.5,A=0.5"}, "twice"),
        (families(3), {"license": "mit\nviewer: false"}, "takes an id"),
        (families(3), {"per_label": 0}, "above 0"),
        (families(1), {"split": HALVES}, "No row is left for the split"),
        ([{"base": "A fox ran.", "target": "A hen flew."}], {}, "1 not labelled"),
    ],
)
def test_what_cannot_be_done_is_refused_and_leaves_nothing(rows, options, cause):
    with pytest.raises(A3EError, match=cause):
        make_dataset(rows, "set", **options)
    assert list(Path().iterdir()) == []


def judged(base, target, label, **fields):
    made = row(base, target, label, **fields)
    made["annotation"] |= Label(label).judgements._asdict()
    return made


def labels_of(folder="set"):
    return [(each["label"], each["label_source"]) for each in read(folder)["train"]]


@pytest.mark.parametrize("order", [1, -1])
def test_corrections_overrule_and_no_pair_stands_twice(order):
    a, b, c, d = STORIES[:4]
    kept = [row(a, b, id=1), row(a, c, id=2), row(c, a, "Anomaly", id=3), row(a, d, id=4)]
    corrections = [{"base": a, "target": b, "label": "False Analogy"}]
    files = [write_jsonl("kept.jsonl", kept), write_jsonl("corrections.jsonl", corrections)]
    made = make_dataset(files[::order], "set")
    assert [each["id"] for each in read()["train"]] == [1, 3, 4]
    assert labels_of() == [
        ("False Analogy", "input"),
        ("Anomaly", "model"),
        ("True Analogy", "model"),
    ]
    assert (made.overruled, list(made.removed.values())) == (1, [2])


def test_corrections_need_not_have_the_columns_that_were_named():
    rows = [{"p": STORIES[0], "q": STORIES[1], "ok": "yes"}]
    corrections = [{"base": STORIES[0], "target": STORIES[1], "label": "Anomaly"}]
    made = make_dataset(
        [rows, corrections], "set", base_column="p", target_column="q", gold_column="ok"
    )
    assert labels_of() == [("Not analogy", "input")]
    assert str(made).startswith("1 pair in")
    assert make_dataset("set/data/train.parquet", "again").splits == made.splits


def test_of_decisions_only_the_kept_are_published():
    rows = [{"base": STORIES[0], "target": story} for story in STORIES[1:3]]
    annotation = library.Annotation(label="Anomaly", annotator="judge")
    decisions = [
        library.Decision(rows[0], annotation, "kept", ""),
        library.Decision(rows[1], annotation, "rejected", ""),
        library.Decision(tuple(STORIES[4:6]), annotation, "kept", ""),
    ]
    assert make_dataset(decisions, "set").removed == {"not kept by filter: rejected": 1}
    assert [each["target"] for each in read()["train"]] == [STORIES[1], STORIES[5]]
    assert "already been chosen" in Path("set/README.md").read_text()


def test_a_published_label_is_gold_only_if_it_came_with_the_input():
    rows = families(1)
    make_dataset(rows, "set")
    with pytest.raises(A3EError, match="is a model's"):
        library.evaluate("set/data/train.parquet")
    assert library.evaluate("set/data/train.parquet", gold_column="label")[0].accuracy == 1
    make_dataset("set/data/train.parquet", "again")
    assert labels_of("again") == labels_of()
    make_dataset([each | {"ground_truth": "Anomaly"} for each in rows[3:]] + rows[:3], "gold")
    (scores,) = library.evaluate("gold/data/train.parquet")
    assert (scores.pairs, scores.accuracy) == (3, pytest.approx(1 / 3))


def test_the_users_label_wins_and_is_not_credited_to_the_model():
    rows = [judged(STORIES[0], story, "True Analogy") for story in STORIES[1:6]]
    rows[0]["label"], rows[1]["label"], rows[4]["label"] = "anomaly", "True Analogy", "Anomly"
    rows[2]["annotation"]["label"] = "False Analogy"
    pd.json_normalize(rows).to_csv("edited.csv")
    made = make_dataset("edited.csv", "set")
    assert [source for _, source in labels_of()] == ["input", "input", "input", "model"]
    assert [label for label, _ in labels_of()][::2] == ["Anomaly", "False Analogy"]
    assert {each["annotation"]["label"] for each in read()["train"]} == {"True Analogy"}
    assert (made.overruled, made.unreadable, "" in read()["train"][0]) == (2, 1, False)
    card = Path("set/README.md").read_text()
    for line in ("1 pair(s) are model-labelled", "3 label(s) came with", "2 of those differ"):
        assert line in card
    make_dataset("edited.csv", "model", gold_column="annotation.label")
    assert Counter(labels_of("model"))["True Analogy", "model"] == 4


def test_synthesized_labels_are_the_models_until_they_are_edited(server):
    server.script = ScriptedGenerator(1)
    made = library.synthesize(
        ROOT / "examples/bases.jsonl", "made.csv", count=6, base_url=server.url
    )
    make_dataset(made, "set")
    assert labels_of() == [(label, "model") for label in Label]
    table = pd.read_csv("made.csv")
    table.loc[0, "label"] = "Anomaly"
    table.to_csv("made.csv", index=False)
    assert make_dataset(["made.csv", "made.rejected.jsonl"], "edited").overruled == 1
    assert labels_of("edited") == [("Anomaly", "input"), *labels_of()[1:]]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".parquet"])
def test_an_empty_file_of_rejected_rows_is_no_error(suffix):
    write_rows(lambda: iter(()), Path(f"rest{suffix}"), suffix, None)
    make_dataset([write_jsonl("kept.jsonl", families(1)), f"rest{suffix}"], "set")
    assert len(read()["train"]) == 6


@pytest.mark.parametrize(
    ("output", "cause"), [(".", "holds kept"), ("store", "holds store"), ("a.parquet", "without")]
)
def test_the_folder_holds_nothing_private_and_has_no_files_name(output, cause):
    Path("store").mkdir()
    with pytest.raises(A3EError, match=cause):
        make_dataset(write_jsonl("kept.jsonl", families(1)), output, db="store/a3e.db")


def test_a_repeated_split_adds_up():
    file = write_jsonl("kept.jsonl", families(4))
    a3e("dataset", file, "-o", "set", "--split", "train=0.5", "--split", "test=0.5")
    assert read().keys() == {"train", "test"}


def test_several_targets_are_a_mapping_or_repeated():
    rows = [dict(zip(("base", "A", "B"), STORIES, strict=False))]
    make_dataset(rows, "set", target_column={"A": "True Analogy", "B": Label.ANOMALY})
    assert labels_of() == [("True Analogy", "input"), ("Anomaly", "input")]
    with pytest.raises(A3EError, match="repeat --target-column"):
        make_dataset(rows, "other", target_column="A,B")


@pytest.mark.parametrize("cell", [float("nan"), pd.NA])
def test_an_empty_cell_of_a_frame_is_an_empty_story(cell):
    with pytest.raises(RowError, match="story is empty"):
        story_of(cell, "base")


def test_the_card_says_that_the_input_was_filtered(server):
    options = {"base_url": server.url, "db": "a3e.db"}
    library.filter(marked_pairs(6), "kept.jsonl", keep="True Analogy", **options)
    library.annotate(marked_pairs(6), "all.jsonl", **options)
    for name, was_filtered in (("kept", True), ("all", False)):
        make_dataset(f"{name}.jsonl", name, db="a3e.db")
        card = Path(name, "README.md").read_text()
        assert ("already been chosen" in card, "Nothing" in card) == (was_filtered, False)


def test_the_summary_names_the_other_columns_that_would_be_published():
    rows = [{"base": "A fox ran.", "target": "A cat hid.", "label": "yes", "email": "a@b.example"}]
    assert "The input's other columns are in it too: email." in str(make_dataset(rows, "set"))
