"""The pure parts: labels, the conclusion, reply parsing, prompts and the filter's rule."""

import json
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from a3e import A3EError, Annotation, Label
from a3e.errors import InvalidReplyError
from a3e.models.chat import Reply
from a3e.models.replies import ReplyModel
from a3e.nodes.conclusion import build_annotation, majority
from a3e.prompts.loader import Prompts


def concluded(entities, events, causes):
    pair = {"entities_similar": entities, "events_similar": events, "causes_similar": causes}
    return build_annotation(pair, "test")


def test_the_conclusion_follows_the_table_and_shared_causes_imply_shared_events():
    assert {row: concluded(*row)["label"] for row in product((1, 0), repeat=3)} == {
        (1, 1, 1): "Literally Similar",
        (1, 0, 1): "Literally Similar",
        (0, 1, 1): "True Analogy",
        (0, 0, 1): "True Analogy",
        (1, 1, 0): "Surface Similar",
        (0, 1, 0): "False Analogy",
        (1, 0, 0): "Mere Appearance",
        (0, 0, 0): "Anomaly",
    }


@given(st.tuples(st.booleans(), st.booleans(), st.booleans()))
def test_the_reported_judgements_are_always_those_of_the_label(judgements):
    annotation = Annotation.model_validate(concluded(*judgements))
    reported = annotation.entities_similar, annotation.events_similar, annotation.causes_similar
    assert reported == annotation.label.judgements
    assert reported[::2] == judgements[::2]


def test_labels_are_read_in_their_usual_spellings():
    assert Label.parse("true_analogy") is Label.TRUE_ANALOGY
    assert Label.parse(" Literal Similarity") is Label.LITERALLY_SIMILAR
    with pytest.raises(A3EError, match="Choose from: Literally Similar"):
        Label.parse("analogy")


class Form(ReplyModel):
    reason: str
    similar: bool


prose = st.text(st.characters(exclude_characters="<["))


@given(before=prose, after=prose, reason=prose, similar=st.booleans())
def test_an_object_is_found_whatever_surrounds_it(before, after, reason, similar):
    text = f"{before} {json.dumps({'reason': reason, 'similar': similar})} {after}"
    assert Form.read(Reply(text=text)) == Form(reason=reason, similar=similar)


@given(st.text() | st.text('{}[]":, similarreasontrue'))
def test_text_without_an_answer_is_invalid_and_nothing_worse(text):
    with pytest.raises(InvalidReplyError):
        Form.read(Reply(text=text.replace('"similar"', "")))


@given(st.integers(0, 35), st.booleans())
def test_no_part_of_a_reply_passes_for_the_whole(length, cut_off):
    with pytest.raises(InvalidReplyError):
        Form.read(Reply(text='{"reason": "alike", "similar": true}'[:length], cut_off=cut_off))


def test_a_majority_of_failed_votes_is_a_failure():
    result = majority([concluded(1, 1, 1), *[Annotation.failed("test", "unreadable")] * 2])
    assert (result["label"], result["error"]) == (None, "2 of 3 votes failed: unreadable")


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("retry.txt", "Again: {{ problme }}", "must use the variables problem; it uses problme"),
        ("retry.txt", "Again: {{ problem", "not a valid template"),
        ("retry.txt", "{{ problem.__class__.__mro__ }}", "cannot be filled in"),
        ("retyr.txt", "{{ problem }}", "overrides no prompt"),
    ],
)
def test_a_faulty_prompt_file_is_refused(name, source, message):
    Path(name).write_text(source)
    with pytest.raises(A3EError, match=message):
        Prompts(Path())["retry"].render(problem="none")


def test_an_explanation_cannot_steer_the_terminal():
    annotation = Annotation(label=Label.ANOMALY, annotator="test", reason="a\x1b[2Jb")
    assert annotation.explain() == "Anomaly (by test)\na [2Jb"
