"""Several targets in a row, answers and votes."""

from collections import Counter
from pathlib import Path

import pytest
from support import SHARED, a3e, marked_pairs, needs_shared, read_jsonl, write_jsonl

from a3e import A3EError, Label, annotate
from a3e.errors import RowError
from a3e.stimuli.pairs import PairLayout

CHOICES = ["A cat ran.", "A hen sat.", "An owl flew."]
WIDE = {"target_column": ["x", "y", "z"]}
LISTED = {"target_column": "choices"}


def wide(**fields):
    return {"base": "A fox ran.", **dict(zip("xyz", CHOICES, strict=True)), **fields}


def listed(**fields):
    return {"base": "A fox ran.", "choices": CHOICES, **fields}


def read(data, **options):
    return [record.fields for record in PairLayout(**options).read(data)]


def golds(data, **options):
    """The options' gold, which must be the same when their output is read with them or without."""
    rows = read(data, **options)
    found = list(map(PairLayout(**options).gold_in, rows))
    for again in (PairLayout(), PairLayout(**options)):
        assert [again.gold_in(record.fields) for record in again.read(rows)] == found
    return found


def test_each_target_gets_a_row_that_says_where_it_came_from():
    rows = read([wide(id=7, question="Which?"), wide(id=7, question="Which?")], **WIDE)
    assert rows[1] == {
        "id": 7,
        "input_question": "Which?",
        "question": rows[0]["question"],
        "base": "A fox ran.",
        "target": "A hen sat.",
        "target_column": "y",
        "target_number": 2,
    }
    assert list(Counter(row["question"] for row in rows).values()) == [3, 3]


@pytest.mark.parametrize("cell", [CHOICES, str(CHOICES), [[each] for each in CHOICES]])
def test_a_named_column_of_lists_holds_targets(cell):
    layout = PairLayout(**LISTED)
    assert [layout.pair_in(r.fields).target for r in layout.read([listed(choices=cell)])] == CHOICES


def test_a_list_that_is_not_named_is_one_story_and_a_message_says_so(caplog):
    (row,) = read([{"base": "A fox ran.", "target": CHOICES}])
    assert PairLayout().pair_in(row).target == " ".join(CHOICES)
    assert "pass --target-column target" in caplog.text


def test_an_empty_cell_among_targets_is_no_pair(caplog):
    rows = [wide(y=" "), wide(x="N/A"), {"base": "A fox.", "z": "A cat."}, wide(x="", y="", z="")]
    assert [row["target_column"] for row in read(rows, **WIDE)] == list("xzyzzx")
    assert "Left out 4 " in caplog.text
    with pytest.raises(RowError, match="several targets"):
        PairLayout(**WIDE).pair_in(wide())


@pytest.mark.parametrize(
    ("answers", "options"),
    [
        ([1, 0], {}),
        (["2", "3.0"], {}),
        ([1], {"answers_from": 0}),
        ([2], {"answers_from": 1}),
        (["B"], {}),
        (["(b)"], {}),
        (["a hen  sat."], {}),
    ],
)
@pytest.mark.parametrize(("row", "form"), [(wide, WIDE), (listed, LISTED)])
@pytest.mark.parametrize("column", ["answer", "label", "ground_truth", "target"])
def test_an_answer_is_a_number_a_letter_or_the_text(answers, options, row, form, column):
    rows = [row(**{column: answer}) for answer in answers]
    assert golds(rows, answer_column=column, **form, **options)[:3] == [False, True, False]


def test_an_answer_may_name_a_column_be_blank_or_fail_its_row():
    layout = PairLayout(answer_column="answer", **WIDE)
    records = list(layout.read([wide(answer="Z"), wide(answer=""), wide(answer="F")]))
    assert [layout.gold_in(r.fields) for r in records[:6]] == [False, False, True, *[None] * 3]
    assert all("not the number, letter or text" in record.error for record in records[6:])


@pytest.mark.parametrize(
    ("answers", "problem"), [([1, 2], "does not show"), ([0, 1, 3], "both 0 at row 1 and 3 at")]
)
def test_where_answers_start_is_never_guessed(answers, problem):
    with pytest.raises(A3EError, match=f"{problem}.*--answers-from 0 or --answers-from 1"):
        read([wide(answer=each) for each in answers], answer_column="answer", **WIDE)


def test_an_output_without_gold_can_be_given_its_answers_later():
    rows = read([wide(answer=2)], **WIDE)
    assert golds(rows, answer_column="answer", answers_from=1) == [False, True, False]


def test_gold_comes_from_the_options_and_never_from_a_title():
    row = {"base": "A fox.", "True Analogy": "A cat.", "a=b": "A hen.", "label": 1}
    assert golds([row], target_column=["True Analogy", "a=b"]) == [None, None]
    assert golds([row], target_column=["True Analogy=anomaly", "a=b"]) == [Label.ANOMALY, None]
    assert golds([row], target_column="a=b=no") == [False]
    assert golds([listed(label=[0, 1, 1])], **LISTED) == [False, True, True]


@pytest.mark.parametrize("column", ["votes", "label", "ground_truth"])
def test_a_count_of_votes_is_yes_or_no(column):
    rows = [{"a": "A fox.", "b": "A cat.", column: votes} for votes in (0, "1", 2, "2,5", "")]
    options = {"base_column": "a", "target_column": "b", "gold_column": column, "gold_at_least": 2}
    assert golds(rows, **options) == [False, False, True, True, None]
    assert PairLayout().pair_in(read(rows, **options)[0]) == ("A fox.", "A cat.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_column": ["x=yes", "y"], "answer_column": "z"}, "in one way"),
        ({"target_column": ["x", "x=yes"]}, "named twice"),
        ({"target_column": ["x=Analogous", "y=no"]}, "the label is yes, no or one of the six"),
        ({"gold_at_least": 2}, "needs --gold-column"),
        ({"answers_from": 0}, "needs --answer-column"),
        (WIDE | {"answer_column": "right"}, "expected the columns base/x/y/z/right"),
    ],
)
def test_options_that_cannot_hold_are_refused(options, message):
    with pytest.raises(A3EError, match=message):
        read([wide()], **options)


def test_a_row_of_definitions_is_left_out_and_a_short_story_is_not(caplog):
    story = "A fox saw grapes, could not reach them, and called them sour."
    for first, count in ((",Source story", 1), (",It rained.", 2), ("1,The sun", 2)):
        Path("a.csv").write_text(f'set,base,target\n{first},Like the base\n2,"{story}",A cat.\n')
        assert len(read("a.csv")) == count
    assert caplog.messages == ["Left out line 2, which describes the columns."]


def test_the_command_reads_several_targets_and_resumes_with_them(server):
    no, yes = (marked_pairs(6)[at]["target"] for at in (5, 1))
    write_jsonl("a.jsonl", [{"base": "A fox ran.", "x": no, "y": yes, "right": 2}])
    options = ("--target-column", "x", "--target-column", "y", "--answer-column", "right")
    a3e("annotate", "a.jsonl", *options, "-o", "out.jsonl", "--base-url", server.url)
    rows = read_jsonl("out.jsonl")
    found = [
        (row["target_column"], row["ground_truth"], row["annotation"]["label"]) for row in rows
    ]
    assert found == [("x", False, "Anomaly"), ("y", True, "True Analogy")]
    Path("out.jsonl").unlink()
    a3e("resume")
    assert read_jsonl("out.jsonl") == rows


RATTERMANN = [
    "Literally similar story=Literally Similar",
    "True Analogy Story=True Analogy",
    "False Analogy Story=False Analogy",
    "Mere-Appearance Match=Surface Similar",
    "New Mere-Appearance Match=Mere Appearance",
]
ARN = {"base_column": "query_narrative", "target_column": ["first_choice", "second_choice"]}
PUBLISHED = {
    "CognitivePsychology_Rattermann.csv": ({"target_column": RATTERMANN}, 24, 10),
    "arn.csv": (ARN | {"answer_column": "correct_answer"}, 20, 10),
    "cognitive_psychology_en.json": ({}, 30, 12),
    "data_for_eval_balanced_shuffled_binary_task.csv": ({}, 30, 18),
    "storyanalogy_multiple_choice.json": (LISTED | {"answer_column": "answer"}, 80, 20),
}


@needs_shared
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_files_are_annotated_as_they_stand(server, name):
    options, pairs, analogies = PUBLISHED[name]
    source = SHARED / "analogies" / "as-published" / name
    summary = annotate(source, "out.csv", base_url=server.url, **options)
    found = golds("out.csv")
    assert (summary.ok, summary.failed, None in found) == (pairs, 0, False)
    assert sum(getattr(gold, "is_analogy", gold) for gold in found) == analogies
