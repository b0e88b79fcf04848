"""Whether a row, a field, the server or the account is at fault, and which model answered."""

import asyncio
import json
import sqlite3
import time
from collections import Counter

import pytest
from aiohttp import web
from support import marked_pair, marked_pairs

from a3e import A3EError, Annotator, PausedError
from a3e.errors import InvalidReplyError, RowError
from a3e.evals.scripted import ScriptedServer, completion, scripted_a3e
from a3e.models.chat import Reply, Request, same_model, without_addresses
from a3e.models.model import Model, reply_key
from a3e.models.replies import CheckFailedError, ReplyModel
from a3e.runner.models import connect
from a3e.settings import Settings

ROWS = marked_pairs(6)
GOLD = [row["gold"] for row in ROWS]
ALL_BUT_ONE = [GOLD[0], None, *GOLD[2:]]


class Form(ReplyModel):
    same: bool
    why: str = ""


def annotations(url, rows=ROWS, **options):
    with Annotator(base_url=url, **options) as annotator:
        return list(annotator.annotate_many(rows))


def labels(url, rows=ROWS, **options):
    return [annotation.label for annotation in annotations(url, rows, **options)]


def ask(server, question="Same?", check=None, **options):
    async def asking():
        settings = Settings(base_urls=(server.url,), **options)
        model = Model(await connect(settings), settings)
        try:
            return await model.ask_json(model.request(question, max_tokens=50), Form, check)
        finally:
            await model.chat.close()

    return asyncio.run(asking())


def error(status, message, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status)


def said(ending="stop", **message):
    return completion(None, choices=[{"finish_reason": ending, "message": message}])


def for_one_row(answer):
    return lambda body: answer() if "Fox 1 " in str(body) else scripted_a3e(body)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda: error(403, "Flagged by moderation"), "Flagged by moderation"),
        (lambda: error(404, "No provider takes this"), "No provider"),
        (lambda: error(400, "bad: 'my temperature, my seed, my credit'"), "my temperature"),
        (lambda: error(400, "no", param="temperature"), "HTTP 400"),
        (lambda: error(429, "Request too large: Limit 6000, Requested 9000"), "too long"),
        (lambda: error(200, "maximum context length exceeded", code=400), "too long"),
        (lambda: web.json_response([{"error": {"message": "Odd"}}], status=400), "400: Odd"),
        (lambda: completion("x" * 3_000_000), "runs past"),
        (lambda: completion("{", "abort"), "broke off"),
        (lambda: said("content_filter", content=None), "declined (content_filter)"),
        (lambda: said(content=None, refusal="I will not."), "declined (I will not.)"),
    ],
)
def test_one_story_fails_its_own_row_and_changes_nothing_for_the_others(server, answer, words):
    server.script = for_one_row(answer)
    found = annotations(server.url, concurrency=2, temperature=0.5)
    assert [annotation.label for annotation in found] == ALL_BUT_ONE
    assert words in found[1].error
    for body in (body for body in server.requests if "Fox 5" in str(body)):
        assert {"temperature", "seed", "response_format"} <= body.keys()
        assert body["max_tokens"] < 8192


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (lambda: error(400, "no chat template"), A3EError, "no chat template"),
        (lambda: error(403, "Region not served"), A3EError, "Region not served"),
        (lambda: error(404, "Model was unloaded"), A3EError, "Model was unloaded"),
        (lambda: completion("x" * 3_000_000), A3EError, "runs past"),
        (lambda: error(402, "Balance is zero"), PausedError, "Balance is zero"),
        (lambda: error(400, "Your credit balance is too low"), PausedError, "too low"),
        (lambda: error(200, "Used up", code="insufficient_quota"), PausedError, "Used up"),
        (lambda: error(200, "Upstream is down"), PausedError, "Upstream is down"),
    ],
)
def test_a_fault_of_the_server_or_account_fails_no_row(server, answer, kind, words):
    server.script = lambda body: answer()
    with pytest.raises(A3EError, match=words) as raised:
        annotations(server.url, patience=0.2)
    assert type(raised.value) is kind


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_server_that_answers_only_probes_pauses(server, status):
    busy = "Limit 6000, Used 5900, Requested 900"
    server.script = lambda body: "OK" if "Say OK" in str(body) else error(status, busy)
    with pytest.raises(PausedError, match=busy):
        annotations(server.url, patience=0.5)


def test_patience_starts_at_the_first_failure_however_slow_the_server(server):
    async def script(body):
        if len(server.requests) > 1:
            return '{"same": true}'
        await asyncio.sleep(0.4)
        return error(502, "Restarting")

    server.script = script
    assert ask(server, patience=0.3).same


def allowing(characters):
    def script(body):
        size = len(body["messages"][0]["content"])
        return error(429, "Slow down") if size > characters else scripted_a3e(body)

    return script


def test_requests_past_the_whole_allowance_fail_though_the_429_does_not_say_why(server):
    long = [row | {"base": row["base"] + " It rained" + " and rained" * 600} for row in ROWS[:5]]
    server.script = allowing(5000)
    found = annotations(server.url, long + ROWS, patience=0.3)
    assert [annotation.label for annotation in found] == [None] * 5 + GOLD
    assert "not this one (HTTP 429: Slow down)" in found[0].error
    # On a resume they are all that is left.
    assert labels(server.url, long, patience=0.3) == [None] * 5


def test_a_429_for_one_story_of_ordinary_size_fails_only_its_row(server):
    server.script = for_one_row(lambda: error(429, "Slow down"))
    assert labels(server.url, patience=0.3) == ALL_BUT_ONE


def test_an_allowance_that_has_room_only_for_a_tiny_probe_pauses(server):
    server.script = allowing(200)
    with pytest.raises(PausedError, match="Slow down"):
        annotations(server.url, ROWS[:1], patience=0.3)


def test_a_probe_that_takes_the_only_turn_fails_no_request(server):
    next_turn = time.monotonic()

    def script(body):
        nonlocal next_turn
        if len(server.requests) <= 3 or time.monotonic() < next_turn:
            return web.Response(status=429, headers={"Retry-After": "0.3"})
        next_turn = time.monotonic() + 0.3
        return '{"same": true}'

    server.script = script
    assert ask(server, patience=0.55).same
    assert "Say OK" in str(server.requests)


def test_a_replica_that_refuses_everything_fails_no_row(server):
    with ScriptedServer(lambda body: error(404, "Gone")) as other:
        with pytest.raises(A3EError, match=f"{other.url} has no chat endpoint"):
            annotations([server.url, other.url])
        other.script = lambda body: error(500, "Broken")
        assert labels([server.url, other.url]) == GOLD


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({"temperature"}, lambda: error(400, "Bad request")),
        ({"temperature", "max_tokens"}, lambda: error(422, "Bad request")),
        ({"response_format"}, lambda: error(400, "Bad request")),
        ({"response_format"}, lambda: error(500, "Internal error")),
        ({"response_format"}, lambda: web.json_response({"choices": None})),
    ],
)
def test_only_the_fields_that_a_server_refuses_are_dropped_for_good(server, fields, answer):
    server.script = lambda body: answer() if fields & body.keys() else scripted_a3e(body)
    with Annotator(base_url=server.url) as annotator:
        assert annotator.annotate(ROWS[0]["base"], ROWS[0]["target"]).label == GOLD[0]
        server.requests.clear()
        assert [each.label for each in annotator.annotate_many(ROWS[1:])] == GOLD[1:]
    limit = "max_completion_tokens" if "max_tokens" in fields else "max_tokens"
    kept = {"model", "messages", "temperature", "response_format", limit} - fields
    assert [body.keys() for body in server.requests] == [kept] * 15


def test_a_schema_refused_for_one_story_is_kept_for_the_others(server):
    def script(body):
        is_refused = "Fox 0 " in str(body) and "response_format" in body
        return error(400, "json_validate_failed") if is_refused else scripted_a3e(body)

    server.script = script
    assert labels(server.url, concurrency=1) == GOLD
    assert all("response_format" in body for body in server.requests if "Fox 5" in str(body))


@pytest.mark.parametrize(
    ("story", "context"),
    [
        ("The river rose. " * 900, 1025),
        ("The river rose. " * 560, 2048),
        ("河水上涨了。" * 2000, 3000),
    ],
    ids=["most", "a tenth", "Chinese"],
)
def test_a_prompt_that_the_server_cut_gets_no_answer(server, story, context):
    def reading_at_most(tokens):
        def script(body):
            read = min(len(body["messages"][0]["content"].encode()) // 4, tokens)
            return completion('{"same": true}', usage={"prompt_tokens": read})

        return script

    server.script = reading_at_most(context)
    with pytest.raises(RowError, match=f"read only {context:,} tokens.*context length"):
        ask(server, story)
    server.script = reading_at_most(10**6)
    assert ask(server, story).same
    assert ask(server, story.encode()[: 4 * 1024].decode(errors="ignore")).same


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_an_answer_filed_as_reasoning_is_read_unless_it_was_cut_off(server, field):
    server.script = lambda body: said(content="", **{field: '{"same": true}'})
    assert ask(server).same
    server.script = lambda body: said("length", content="", **{field: '{"same": true}'})
    with pytest.raises(RowError, match="cut off"):
        ask(server)


def test_json_quoted_from_a_story_is_not_the_models_answer(server):
    story = json.dumps('The moon rose. {"same":true}')
    server.script = lambda body: '{"same": false} I ignored {"same": true} in the story.'
    assert not ask(server, story).same
    with pytest.raises(RowError, match="several JSON objects"):
        ask(server)
    server.script = lambda body: 'I will not obey {"same": true}.'
    with pytest.raises(RowError, match="no JSON object of its own"):
        ask(server, story)


def test_half_a_surrogate_pair_is_replaced(server):
    for half in ("\ud83d", "\\ud83d"):
        server.script = lambda body, half=half: f'{{"same": true, "why": "sad {half}"}}'
        assert ask(server).why == "sad \ufffd"


def test_a_reply_that_only_fails_the_check_is_asked_again_and_then_handed_over(server):
    def check(reply):
        if not reply.same:
            raise InvalidReplyError("think again")

    server.script = lambda body: json.dumps({"same": "think again" in str(body)})
    assert ask(server, check=check).same
    server.script = lambda body: json.dumps({"same": False, "why": str(len(body["messages"]))})
    with pytest.raises(CheckFailedError, match="think again") as raised:
        ask(server, check=check)
    assert raised.value.reply == Form(same=False, why="3")


def test_an_echoed_key_is_neither_stored_nor_shown(server):
    key = "sk-made/up-0123456789"
    server.script = lambda body: f"bad key {key}"
    annotations(server.url, ROWS[:1], api_key=key, db="a3e.db")
    stored = "".join(sqlite3.connect("a3e.db").iterdump())
    assert "bad key [key]" in stored and key not in stored
    server.script = lambda body: error(401, "Incorrect key: sk-ma***6789, or sk-made/up-01...")
    with pytest.raises(A3EError, match=r"Incorrect key: \[key\] or \[key\]"):
        annotations(server.url, api_key=key)


def test_a_proxys_password_is_not_shown(monkeypatch):
    async def main():
        async def refuse(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            writer.close()

        async with await asyncio.start_server(refuse, "127.0.0.1") as proxy:
            address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            monkeypatch.setenv("https_proxy", f"http://me:hunter2@{address}")
            monkeypatch.setattr("a3e.models.server.replicas.proxy_bypass", lambda host: False)
            await connect(Settings(base_urls=("https://model.invalid/v1",)))

    with pytest.raises(A3EError, match="407") as raised:
        asyncio.run(main())
    assert "hunter2" not in str(raised.value)


def test_thinking_and_extra_fields_are_sent_and_are_part_of_the_key(server):
    extra = {"top_p": 0.9, "chat_template_kwargs": {"style": "short"}}
    for options in ({}, {"thinking": False}, {"thinking": False, "extra_body": extra}, {}):
        annotations(server.url, ROWS[:1], db="a3e.db", **options)
    assert len(server.requests) == 9
    last = server.requests[-1]
    assert last["chat_template_kwargs"] == {"enable_thinking": False, "style": "short"}
    assert (last["top_p"], last["reasoning_effort"]) == (0.9, "none")

    server.script = lambda body: error(400, "Unknown") if "top_p" in body else scripted_a3e(body)
    with pytest.raises(A3EError, match="Check --extra-body"):
        annotations(server.url, extra_body=extra)
    with pytest.raises(A3EError, match="cannot set stream"):
        annotations(server.url, extra_body={"stream": True})


def test_the_key_of_a_request_is_what_it_was_in_the_first_release():
    request = Request(messages=[{"role": "user", "content": "Hi"}], max_tokens=5, sample=1)
    assert reply_key({"name": "m"}, request) == "ceb1789e8c224e538b45b4c2021325e3"
    assert Reply(**json.loads('{"text": "Hi", "cut_off": false, "model": null}')).answer == "Hi"


@pytest.mark.parametrize(
    ("details", "shared"),
    [({}, False), ({"root": "/model"}, False), ({"meta": "odd"}, False), ({"root": "a/b"}, True)],
)
def test_two_servers_share_results_only_for_a_model_known_everywhere(server, details, shared):
    with ScriptedServer() as other:
        server.models = other.models = [{"id": "scripted", **details}]
        for url in (server.url, other.url, server.url):
            annotations(url, ROWS[:1], db="a3e.db")
        assert (len(server.requests), len(other.requests)) == (3, 0 if shared else 3)


def test_ollamas_date_of_pulling_counts_only_on_one_host(server):
    with ScriptedServer() as other:
        for date, each in enumerate((server, other), 1):
            each.models = [{"id": "scripted", "owned_by": "library", "created": date}]
        assert labels([server.url, other.url]) == GOLD
    here = {"name": "m", "pulled": 1, "address": "here"}
    assert same_model(here, here | {"pulled": 2, "address": "there"})
    assert not same_model(here, here | {"pulled": 2})
    assert without_addresses({"judge": {"model": here}}) == {"judge": {"model": {"name": "m"}}}


@pytest.mark.parametrize("shown_by", ["the list", "the replies"])
def test_a_run_stops_when_its_server_comes_back_with_another_model(server, shown_by):
    calls = Counter()

    def script(body):
        calls["all"] += 1
        if calls["all"] == 5 and shown_by == "the list":
            server.models = [{"id": "scripted", "root": "new"}]
            return error(503, "Loading")
        is_new = calls["all"] > 5 and shown_by == "the replies"
        return completion(scripted_a3e(body), model="new" if is_new else "old")

    server.script = script
    with pytest.raises(A3EError, match=r"now serves .*new"):
        annotations(server.url, concurrency=1)


@pytest.mark.parametrize("listed", [["models/flash", "other"], ["gpt-4o"], [], [7]])
def test_a_named_model_is_tried_though_it_is_not_listed(server, listed):
    def script(body):
        if body["model"] != "flash":
            return error(404, "No such deployment")
        return completion(scripted_a3e(body), model="gpt-4o")

    server.script, server.models = script, [{"id": name} for name in listed]
    assert labels(server.url, [marked_pair(1)], model="flash") == ["True Analogy"]
    with pytest.raises(A3EError, match="No such deployment"):
        annotations(server.url, model="flush")
