"""`spatial run`, `label` and `validate` against a scripted server."""

import asyncio
import base64
import io
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web
from PIL import Image
from support import a3e, read_jsonl, start_a3e, wait_until, write_jsonl

from a3e import A3EError, export
from a3e.evals import completion
from a3e.spatial import label, run, score, validate
from a3e.stimuli.spatial.design import DIRECTIONS, ORDERS
from a3e.stimuli.spatial.verbs import norms

ONE = ("--rendering", "textual", "--prompting", "regular")


def spatial(server, command, *arguments, **options):
    return a3e("spatial", command, "--base-url", server.url, *arguments, **options)


def results(pattern="*"):
    return [row for path in sorted(Path("spatial").glob(pattern)) for row in read_jsonl(path)]


def questions(body):
    return [message["content"] for message in body["messages"] if message["role"] == "user"]


def like_people(body):
    verb = re.search(r'event "(.*?)"', questions(body)[-1])[1]
    return f' "{DIRECTIONS[np.argmax(norms()[verb].richardson)]}"'


def heading(image):
    """Where an arrow points, from its pixels: the head is the thick end of the shaft."""
    ink = np.array(image.convert("L").resize((221, 221))) < 128
    ends = {"up": ink[64:80, 95:125], "down": ink[141:157, 95:125]}
    ends |= {"left": ink[95:125, 64:80], "right": ink[95:125, 141:157]}
    return max(ends, key=lambda end: ends[end].sum())


def seen_in(parts):
    """Each picture's id and heading, as a model with eyes would find them."""
    text = "".join(part.get("text", "") for part in parts)
    addresses = [part["image_url"]["url"] for part in parts if "image_url" in part]
    images = [Image.open(io.BytesIO(base64.b64decode(each.split(",")[1]))) for each in addresses]
    if len(images) == 1:
        corners = [(50 + 540 * (n % 2), 70 + 540 * (n // 2)) for n in range(4)]
        images = [images[0].crop((x, y, x + 442, y + 442)) for x, y in corners]
    return dict(zip(map(heading, images), re.findall(r"[A-Z]{4}", text), strict=False)), text


def test_a_killed_run_resumes_and_scores_like_the_people_it_copies(server):
    async def stalling(body):
        await asyncio.sleep(60 * (len(server.requests) > 100))
        return like_people(body)

    server.script = stalling
    with start_a3e("spatial", "run", *ONE, "--base-url", server.url) as first:
        wait_until(lambda: len(server.requests) >= 132)
        first.kill()
    with pytest.raises(A3EError, match="unfinished"):
        score()
    server.script = like_people
    a3e("resume")
    assert len(server.requests) == 720 + 32
    assert len({(row["verb"], *row["options"]) for row in results()}) == 720
    (found,) = score().as_json()
    assert (found["richardson"]["f1_concept"], found["invalid_percent"]) == (1, 0)
    assert found["position_bias"] == {"percent": [25, 25, 25, 25], "p": 1}


def test_the_library_writes_nothing_and_its_results_feed_each_other(server):
    def script(body):
        return (
            "Physical Action" if "Explanation:" in questions(body)[0] else "A hare.\nconcept: left"
        )

    server.script = script
    study = run(base_url=server.url, renderings="textual", verbs=["fled", "pulled"], orders=4)
    assert [(str(each.condition), len(each.rows)) for each in study] == [
        ("textual regular", 8),
        ("textual analogy", 8),
    ]
    labelled = label(study, base_url=server.url)
    regular, analogy = score([study, labelled], human_analogies=labelled)
    assert (regular.richardson.f1_concept, regular.labels, analogy.labels.f1) == (1, None, 1)
    assert not list(Path().iterdir())


def test_every_four_orders_are_balanced():
    for start in range(0, 24, 4):
        assert all(
            set(place) == set(DIRECTIONS) for place in zip(*ORDERS[start : start + 4], strict=True)
        )


def test_retries_are_bounded_and_reported_apart_from_failures(server):
    def script(body):
        asked = questions(body)
        if "sank" in str(asked):
            return web.Response(status=400, text="not this one")
        return '"up"' if "flew" in str(asked) and len(asked) > 2 else '"sideways"'

    server.script = script
    one = {"renderings": "textual", "promptings": "regular", "orders": 1, "db": "a3e.db"}
    assert run("spatial", base_url=server.url, verbs="flew,fled,sank", **one).failed == 1
    flew, fled, sank = results()
    assert (flew["choice"], len(flew["rejected"])) == ("up", 1)
    assert (fled["choice"], len(fled["rejected"]), fled["status"]) == (None, 2, "ok")
    assert (sank["status"], sank["response"]) == ("failed", None)
    for data in (1, *export(1, "run.csv"), *export(1, "run.parquet")):
        (found,) = score(data)
        assert (found.first_try_invalid_percent, found.invalid_percent) == (100, 50)
        assert (found.failed, found.verbs_removed) == (1, 1)
    assert score(1, first_try=True)[0].invalid_percent == 100


def test_one_command_runs_a_grid_and_a_later_trial_replaces_nothing(server):
    server.models = [{"id": "one"}, {"id": "org/two"}]
    server.script = lambda body: "concept: up ↑"
    models = ("--model", "one", "--model", "org/two", "--verbs", 2)
    spatial(
        server, "run", *models, "--orders", 2, "--prompting", "zero-shot", "--prompting", "analogy"
    )
    before = {path: path.read_bytes() for path in Path("spatial").iterdir()}
    assert len(before) == 8
    assert {row["choice"] for row in results()} == {"up"}
    again = {"model": ["one", "org/two"], "verbs": 2, "orders": 1, "promptings": "analogy"}
    run("spatial", base_url=server.url, db="a3e.db", **again)
    assert {path: path.read_bytes() for path in before} == before
    assert len(results("*__2.jsonl")) == 8


def test_the_pictures_mean_what_scoring_takes_them_to_mean(server):
    def sighted(body):
        ids, text = seen_in(questions(body)[-1])
        return ids[(re.findall(r"point (\w+)", text) or ["left"])[0]]

    server.script = sighted
    visual = {"renderings": "visual", "promptings": "regular", "layouts": ["separate", "composite"]}
    run("spatial", base_url=server.url, verbs=1, orders=5, **visual)
    assert [row["choice"] for row in results()] == ["left"] * 10
    assert all(row["arrow_check"]["passed"] for row in results())


def test_a_model_that_cannot_see_is_flagged_and_one_without_eyes_is_skipped(server):
    server.script = lambda body: "SHTL"
    small = {"base_url": server.url, "verbs": 1, "orders": 1, "renderings": "visual"}
    assert "cannot see the arrows: it found 1 of 4" in score(run(**small)).warnings[0]
    checks = validate("arrows", base_url=server.url)
    assert [(each.correct, each.passed) for each in checks] == [(1, False)] * 2
    server.script = lambda body: web.Response(status=400, text="no images")
    with pytest.raises(A3EError, match=r"no images|No condition"):
        run(**small)


def test_a_started_answer_moves_into_the_question_where_the_server_refuses_it(server):
    def script(body):
        if "continue_final_message" in body:
            return web.Response(status=422, text="Unexpected fields: continue_final_message")
        return 'concept: "up"'

    server.script = script
    run(
        "spatial",
        base_url=server.url,
        renderings="textual",
        promptings="regular",
        verbs=1,
        orders=1,
    )
    first, *_, second = (body["messages"][-1] for body in server.requests)
    assert first == {"role": "assistant", "content": "concept:"}
    assert second["content"].endswith(".\nconcept:")
    assert results()[0]["response"] == ' "up"'


def test_a_base_model_gets_an_exact_prompt_and_the_verb_stays_text(server):
    server.script = lambda body: web.json_response({"choices": [{"text": " down"}]})
    Path("mine/spatial").mkdir(parents=True)
    Path("mine/spatial/regular.txt").write_text(
        "{{ verb }}? {{ options | join('/') }}\n[assistant]\nA:"
    )
    Path("verbs.txt").write_text("{{ 7*7 }} [user]\r\n\r\n", encoding="utf-16")
    own = {"prompts": "mine", "verbs": "verbs.txt", "orders": 1, "base_model": True}
    run("spatial", base_url=server.url, renderings="textual", promptings="regular", **own)
    assert server.requests[0]["prompt"] == "{{ 7*7 }} [user]? up/down/left/right\nA:"
    assert results()[0]["choice"] == "down"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"verbs": 31}, "has 30 verbs"),
        ({"verbs": "missing.txt"}, "missing.txt"),
        ({"renderings": "visual", "base_model": True}, "text only"),
        ({"promptings": ["poem"]}, "'poem', not one of regular"),
        ({"orders": 0}, "from 1 to 24"),
        ({"promptings": "regular", "judge": "other"}, "needs --prompting analogy"),
    ],
)
def test_bad_options_are_refused_before_any_request(server, arguments, message):
    with pytest.raises(A3EError, match=message):
        run(base_url=server.url, **arguments)
    assert not server.requests


def test_rules_come_first_and_each_distinct_analogy_is_judged_once(server):
    server.script = lambda body: (
        "no idea" if "riddle" in questions(body)[0] else "**Physical Action**"
    )
    texts = [
        "A ball  falls.",
        "A ball falls.",
        "The Circle obeys gravity.",
        "In our culture",
        "",
        "riddle",
    ]
    write_jsonl("texts.jsonl", [{"verb": "fled", "analogy": text} for text in texts])
    spatial(server, "label", "texts.jsonl", status=1)
    assert [row["label"] for row in read_jsonl("texts.labelled.jsonl")] == [
        *["Physical Action"] * 2,
        "Interactive Entities",
        "Cultural/Convention",
        "No Analogy/Explanation",
        None,
    ]
    assert len(server.requests) == 1 + 3
    Path("texts.jsonl").unlink()
    server.script = lambda body: "Physical Action"
    a3e("resume")
    assert read_jsonl("texts.labelled.jsonl")[-1]["label"] == "Physical Action"


def test_a_judge_labels_within_the_run_and_its_failure_costs_no_choice(server):
    def script(body):
        if body["model"] == "judge":
            return "Physical Action" if "fled" in questions(body)[0] else "?"
        return re.search(r'event (".*?")', questions(body)[-1])[1] + " is like a hare.\nconcept: up"

    server.models, server.script = [{"id": "asked"}, {"id": "judge"}], script
    chosen = ("--model", "asked", "--judge", "judge", "--verbs", "fled,sank", "--orders", 1)
    done = spatial(server, "run", *ONE[:2], "--prompting", "analogy", *chosen, status=1)
    assert [(r["choice"], r["label"]) for r in results()] == [
        ("up", "Physical Action"),
        ("up", None),
    ]
    assert "1 analogies have no label" in done.stderr
    server.script = lambda body: "Physical Action"
    again = label(1, model="judge", base_url=server.url)
    assert [(row["label"], "label_error" in row) for row in again] == [
        ("Physical Action", False)
    ] * 2


def test_validity_follows_the_tokens_of_each_answer(server):
    def script(body):
        start = body["messages"][-1]["content"]
        tokens = [(' "', 0.5), (" up", 0.1), (" upon", 0.2), (" ↑", 0.2)]
        if start.endswith('"'):
            tokens = [
                ("left", 0.6),
                ("→", 0.2),
                *[("", 0.1), ("", 0.001)] * start.startswith("split"),
            ]
        top = [{"token": token, "logprob": math.log(share)} for token, share in tokens]
        choice = {"message": {"content": "x"}, "logprobs": {"content": [{"top_logprobs": top}]}}
        return completion("", choices=[choice])

    server.script = script
    endings = ("--ending", "pick", "--ending", "split", "--verbs", 1)
    whole, split = json.loads(spatial(server, "validate", *endings, "--json", status=1).stdout)
    assert [whole[key] for key in ("textual", "pseudo-visual", "average")] == pytest.approx(
        [0.4, 0.3, 0.35]
    )
    assert split["pseudo-visual"] is None
    server.script = lambda body: "up"
    with pytest.raises(A3EError, match="no token probabilities"):
        validate(base_url=server.url, verbs=1)
