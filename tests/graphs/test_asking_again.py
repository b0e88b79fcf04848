"""Free text that cannot be read is asked for again as JSON. The shapes are a small model's."""

import json

import pytest
from scripted_methods import scripted_methods
from support import marked_pair

from a3e import Annotator
from a3e.evals import completion

PAIR = marked_pair(1)
ENDLESS = "".join(f"{number}. The target side is None. Irrelevant.\n" for number in range(1, 200))
SIMILARITY = {"background": True, "role": False, "plot": True, "common_words": ["hen"]}
PAIRS = {"pairs": [{"base": "It ran.", "target": "It sprang."}, {"base": None, "target": "Mud."}]}


def annotate(server, method, cue, first, *later, **options):
    """The stage whose prompt has `cue` answers with `first`, and then with each of `later`."""
    replies = iter([first, *later])

    def script(body):
        if cue not in body["messages"][0]["content"]:
            return scripted_methods(body)
        reply = next(replies)
        return json.dumps(reply) if isinstance(reply, dict) else reply

    server.script = script
    with Annotator(base_url=server.url, method=method, **options) as annotator:
        return annotator.annotate(PAIR["base"], PAIR["target"])


def schemas(server):
    formats = (body["response_format"] for body in server.requests if "response_format" in body)
    return [each["json_schema"]["schema"] for each in formats]


def test_a_summary_in_prose_is_restated_with_all_of_it_in_view(server):
    prose = "**Plot:** alike enough. " * 90 + "\nSummary: Both are set on a farm."
    annotation = annotate(server, "a3e-paper", "common-words", prose, SIMILARITY)
    assert annotation.reason.startswith("Shared: background, plot, common words.")
    (retry,) = (body for body in server.requests if len(body["messages"]) == 3)
    assert retry["messages"][1]["content"] == prose
    assert [schema["required"] for schema in schemas(server)] == [list(SIMILARITY)]


def test_a_list_that_never_ends_gives_way_to_one_verdict_a_link(server):
    verdicts = {"1": "similar", "2": "dissimilar"}
    annotation = annotate(
        server, "a3e-paper", "Similar Group", completion(ENDLESS, "length"), verdicts
    )
    assert [(link.verdict, link.reason) for link in annotation.mapping] == [
        ("similar", ""),
        ("dissimilar", ""),
    ]
    assert [schema["required"] for schema in schemas(server)] == [["1", "2"]]


def test_groups_with_pairs_that_do_not_exist_are_restated_and_the_reasons_kept(server):
    text = "1. Both pounce.\n2. No match.\nSimilar Group: [1, 3]\nIrrelevant Group: [2, 5]"
    verdicts = {"1": "Similar", "2": "irrelevant"}
    annotation = annotate(server, "no-relational-alignment", "Similar Group", text, verdicts)
    assert annotation.label == "True Analogy"
    assert [link.reason for link in annotation.mapping] == ["Both pounce.", "No match."]


def test_links_in_prose_are_restated_and_empty_ones_refused(server):
    empty = {"pairs": [{"base": None, "target": "None"}]}
    annotation = annotate(server, "no-sentence-mapping", "Which sentences", "1. 2", empty, PAIRS)
    found = [{"base": link.base, "target": link.target} for link in annotation.mapping]
    assert found == PAIRS["pairs"]


@pytest.mark.parametrize("second", [{"label": "Anomaly"}, {"label": "anomaly."}, "Label: Anomaly"])
def test_a_label_of_the_models_own_making_is_asked_for_among_the_six(server, second):
    first = "Nothing lines up.\nLabel: Unrelated"
    annotation = annotate(server, "zero-shot-cot", "Label:", first, second)
    assert annotation.label == "Anomaly"
    assert len(schemas(server)[0]["properties"]["label"]["enum"]) == 6


@pytest.mark.parametrize(
    "later",
    [
        {"label": "Unrelated"},
        {"label": None},
        {"label": "Anomaly or True Analogy"},
        '{"label": "Anomaly"} {"label": "True Analogy"}',
        "It is hard to say.",
    ],
)
def test_a_server_that_ignores_the_schema_gets_no_guess(server, later):
    annotation = annotate(server, "zero-shot", "Label:", "Hm.", later, later)
    assert (annotation.status, annotation.label) == ("failed", None)


def test_reasoning_that_the_users_limit_cut_short_is_not_turned_into_a_label(server):
    cut = [completion("First, the", "length") for _ in range(3)]
    annotation = annotate(server, "zero-shot-cot", "Label:", *cut, max_tokens=3)
    assert "raise --max-tokens" in annotation.error
    assert not schemas(server)
