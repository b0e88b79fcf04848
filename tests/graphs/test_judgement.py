"""The default method's score, and what happens when a judgement contradicts itself."""

import json
import shutil

import pytest
from support import ROOT

from a3e import Annotator
from a3e.evals import scripted_a3e

PAIR = ("A fox saw a hen. It ran at her.", "A cat saw a bird [True Analogy]. It sprang.")


def aligning(*changes):
    """The alignment replies get these changes in turn, the last one from then on."""

    def script(body):
        reply = json.loads(scripted_a3e(body))
        if "causes_similar" in reply:
            change = dict(changes[min(len(body["messages"]) // 2, len(changes) - 1)])
            if verdict := change.pop("verdict", None):
                reply["links"] = {
                    key: {"reason": "so", "verdict": verdict} for key in reply["links"]
                }
            reply |= change
        return json.dumps(reply)

    return script


def annotate(server, *changes, **options):
    server.script = aligning(*changes)
    with Annotator(base_url=server.url, **options) as annotator:
        return annotator.annotate(*PAIR)


def test_alignment_sees_the_entities_and_rates_the_pair(server):
    annotation = annotate(server, {"score": 83})
    assert (annotation.score, annotation.needs_review) == (0.83, False)
    assert [(link.base_number, link.target_numbers) for link in annotation.mapping] == [
        (1, [1]),
        (2, [2]),
    ]
    request = server.requests[-1]
    assert '"the hero"~"the heroine"' in request["messages"][0]["content"]
    schema = request["response_format"]["json_schema"]["schema"]
    assert schema["required"] == list(schema["properties"]) and schema["required"][-1] == "score"


@pytest.mark.parametrize(
    "contradiction",
    [
        {"verdict": "dissimilar"},
        {"verdict": "irrelevant"},
        {"roles_kept": False},
        {"score": 5},
        {"causes_similar": False, "score": 95},
        {"causes_similar": False, "events_similar": False, "score": 0},
    ],
)
def test_a_contradiction_is_asked_again_and_then_needs_review(server, contradiction):
    mended = annotate(server, contradiction, {})
    assert (mended.label, mended.needs_review, len(server.requests)) == ("True Analogy", False, 4)
    stubborn = annotate(server, contradiction)
    assert stubborn.status == "ok" and stubborn.needs_review
    assert "Review it, because it says that" in stubborn.reason
    assert stubborn.doubt.startswith("it says that")


def test_a_users_prompt_that_asks_for_no_score_gets_none(server):
    shutil.copytree(ROOT / "tests" / "fixtures" / "0.1.0" / "prompts", "mine")
    annotation = annotate(server, {"score": 90}, prompts="mine")
    assert (annotation.label, annotation.score) == ("True Analogy", None)
    assert "score" not in json.dumps(server.requests[-1])
