import json
from pathlib import Path

import pytest
from scripted_methods import scripted_methods
from support import a3e, marked_pairs, read_jsonl, write_jsonl

ANNOTATE = ("annotate", "pairs.jsonl", "--model", "openai:big", "--batch-out", "requests.jsonl")
RESULTS = ("--batch-in", "results.jsonl")


def result(request, text):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    body = {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
    response = {"status_code": 200, "body": body}
    return {"custom_id": request["custom_id"], "response": response, "error": None}


def refusal(request, message):
    response = {"status_code": 400, "body": {"error": {"message": message}}}
    return {"custom_id": request["custom_id"], "response": response, "error": None}


def well(request):
    return result(request, scripted_methods(request["body"]))


def run_batch(answer=well):
    """Stands in for the provider, who keeps no order. Returns the requests."""
    requests = read_jsonl("requests.jsonl")
    write_jsonl("results.jsonl", map(answer, reversed(requests)))
    return requests


def labels():
    return [row["annotation"]["label"] for row in read_jsonl("pairs.annotated.jsonl")]


@pytest.fixture(autouse=True)
def pairs():
    return read_jsonl(write_jsonl("pairs.jsonl", marked_pairs(3)))


def test_two_rounds_give_what_a_server_gives(pairs, server):
    write_jsonl("pairs.jsonl", [*pairs, pairs[0]])
    paused = a3e(*ANNOTATE, status=75)
    assert "wrote 6 requests" in paused.stderr and "failed" not in paused.stderr
    sent = run_batch()
    Path("errors.jsonl").touch()
    a3e(*ANNOTATE, *RESULTS, "--batch-in", "errors.jsonl", status=75)
    assert not Path("pairs.annotated.jsonl").exists()
    sent += run_batch()
    assert "63 in, 27 out" in a3e(*ANNOTATE, *RESULTS).stderr
    assert read_jsonl("requests.jsonl") == []

    server.models = [{"id": "big"}]
    a3e("annotate", "pairs.jsonl", "--base-url", server.url, "--db", "live.db", "-o", "live.jsonl")
    assert read_jsonl("pairs.annotated.jsonl") == read_jsonl("live.jsonl")
    assert {(line["method"], line["url"]) for line in sent} == {("POST", "/v1/chat/completions")}
    assert sorted(json.dumps(line["body"]) for line in sent) == sorted(
        map(json.dumps, server.requests)
    )


def test_rounds_end_without_a_valid_reply_and_resume_asks_again(pairs):
    def badly(request):
        if "Fox 0" in json.dumps(request):
            return result(request, "I would rather not say.")
        return refusal(request, "overloaded") if "Fox 1" in json.dumps(request) else well(request)

    command = (*ANNOTATE, "--method", "zero-shot")
    a3e(*command, status=75)
    for asked, status in [(3, 75), (2, 75), (2, 1)]:
        assert len(run_batch(badly)) == asked
        done = a3e(*command, *RESULTS, status=status)
    assert "no usable reply in 3 attempts" in done.stderr and "overloaded" in done.stderr
    assert labels() == [None, None, pairs[2]["gold"]]

    a3e("resume", status=75)
    assert len(run_batch()) == 2
    a3e(*command, *RESULTS)
    assert labels() == [pair["gold"] for pair in pairs]


def test_a_row_waits_for_all_of_its_votes(pairs):
    write_jsonl("pairs.jsonl", pairs[:1])
    command = (*ANNOTATE, "--method", "zero-shot", "--votes", 3)
    a3e(*command, status=75)
    run_batch()
    Path("results.jsonl").write_text(Path("results.jsonl").read_text()[:-40])
    assert "2 new replies, 1 unusable" in a3e(*command, *RESULTS, status=75).stderr
    assert len(run_batch(lambda request: result(request, "Anomaly"))) == 1
    a3e(*command, *RESULTS)
    assert read_jsonl("pairs.annotated.jsonl")[0]["annotation"]["confidence"] == 2 / 3


def test_eval_asks_one_model_a_round_and_drops_a_field_that_it_refuses():
    command = ("eval", "pairs.jsonl", "--model", "a", "--model", "b", "--json")
    command += ("--method", "zero-shot,one-shot-cot", "--batch-out", "requests.jsonl")
    a3e(*command, status=75)
    run_batch(lambda request: refusal(request, "Unsupported value: 'temperature'"))
    for expected in [("a", False), ("b", True)]:
        a3e(*command, *RESULTS, status=75)
        sent = [(line["body"]["model"], "temperature" in line["body"]) for line in run_batch()]
        assert sent == [expected] * 6
    scores = json.loads(a3e(*command, *RESULTS).stdout)
    assert [(s["accuracy"], s["completion_tokens"], s["seconds"]) for s in scores] == [
        (1, 9, None)
    ] * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--batch-out", "r.jsonl"], "need --model"),
        (["--model", "m", "--batch-out", "pairs.jsonl"], "would replace pairs.jsonl"),
        (["--model", "m", "--batch-in", "pairs.jsonl"], "takes the results of a batch"),
    ],
)
def test_a_wrong_file_or_no_model_is_refused(pairs, arguments, message):
    assert message in a3e("annotate", "pairs.jsonl", *arguments, status=2).stderr
    assert read_jsonl("pairs.jsonl") == pairs
