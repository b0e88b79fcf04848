"""The count and the token budget choose the same rows whatever the timing or the kills."""

import asyncio
import json
import random
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pytest
from stock_stories import stock_stories
from support import ROOT, a3e, read_jsonl, start_a3e, wait_until, write_jsonl

import a3e as library
from a3e import Label
from a3e.evals import ScriptedGenerator, completion, wanted_in
from a3e.stimuli import duplicates

BASES = ROOT / "examples/bases.jsonl"
FILES = ("out.jsonl", "out.rejected.jsonl", "out.card.md")
STOCK = "[Anomaly] A clerk lost his hat on a windy quay, bought another, and went home to his tea."


def writer(body):
    """One base's Anomaly is always the same story, so that the order decides which one stays."""
    return (
        STOCK
        if wanted_in(body) == Label.ANOMALY and "Mara" in str(body)
        else ScriptedGenerator(0.5)(body)
    )


async def unsteady_writer(body):
    await asyncio.sleep(random.uniform(0, 0.02))
    return writer(body)


def command(server, *options):
    return "synthesize", BASES, "--base-url", server.url, "-o", "out.jsonl", *options


def written():
    return [Path(name).read_bytes() for name in FILES]


def exported():
    return [json.loads(line) for line in a3e("export").stdout.splitlines()]


@pytest.mark.parametrize("limit", [("--count", 40), ("--token-budget", 40_000, "--per-label", 4)])
def test_kills_and_timing_do_not_change_the_files(server, limit):
    server.script = writer
    a3e(*command(server, *limit, "--concurrency", 1, "--db", "unbroken.db"))
    unbroken, calls = written(), len(server.requests)
    assert b'"outcome": "duplicate"' in unbroken[1]
    for name in FILES:
        Path(name).unlink()
    server.script, server.requests = unsteady_writer, []
    for moment in sorted(random.Random(1).sample(range(1, calls), 2)):
        with start_a3e(*command(server, *limit, "--concurrency", 8)) as process:
            wait_until(lambda moment=moment: len(server.requests) >= moment)
            process.kill()
    a3e("resume")
    assert written() == unbroken
    assert len(server.requests) <= calls + 2 * 8


def test_a_count_is_met_exactly_with_no_call_to_spare_and_can_be_raised(server):
    server.script = ScriptedGenerator(0.5)
    assert "Stopped at the count." in a3e(*command(server, "--count", 7)).stderr
    first = read_jsonl("out.jsonl")
    assert len(first) == 7
    a3e(*command(server, "--count", 30))
    rows = read_jsonl("out.jsonl")
    assert len(rows) == 30 and all(row in rows for row in first)
    assert sum(row["tokens"] for row in exported()) == 110 * len(server.requests)
    assert json.loads(a3e("runs", "--json").stdout)[-1]["pending"] == 0


def test_a_budget_is_passed_by_less_than_one_row(server):
    server.script = ScriptedGenerator(0.5)
    a3e(*command(server, "--token-budget", 9000))
    *_, before_last, total = accumulate(row["tokens"] for row in exported())
    assert before_last < 9000 <= total == 110 * len(server.requests)


def test_rows_that_suddenly_cost_more_end_at_the_same_place(server):
    def script(body):
        is_dear = "Two bakers" in body["messages"][0]["content"]
        usage = {"prompt_tokens": 5000 if is_dear else 100, "completion_tokens": 10}
        return completion(ScriptedGenerator()(body), usage=usage)

    server.script = script
    done = a3e(*command(server, "--token-budget", 30_000))
    assert [row["tokens"] for row in exported()] == [440] * 12 + [20_040] * 2
    assert "finished rows lie past the limit" in done.stderr


def test_a_budget_is_refused_where_tokens_go_unreported(server):
    server.script = lambda body: completion(ScriptedGenerator()(body), usage=None)
    done = a3e(*command(server, "--token-budget", 9000), status=2)
    assert "does not report its tokens" in done.stderr
    assert len(server.requests) == 4
    done = a3e(*command(server, "--count", 30, "--per-label", 1))
    assert "ran out before --count 30" in done.stderr
    assert "per accepted pair" not in done.stderr + Path("out.card.md").read_text()


def test_a_failure_that_heals_ends_like_a_run_that_never_had_it(server):
    bases = write_jsonl("bases.jsonl", read_jsonl(BASES))
    options = ("synthesize", bases, "--base-url", server.url, "-o", "out.jsonl", "--count", 12)
    server.script = writer
    a3e(*options, "--db", "healthy.db")
    healthy = written()
    server.script = lambda body: "" if "Mara" in str(body) and wanted_in(body) else writer(body)
    a3e(*options, status=1)
    server.script = writer
    a3e("resume")
    assert written() == healthy


@pytest.mark.parametrize(
    ("story", "renamed", "other"),
    [
        (
            read_jsonl(BASES)[0]["base"],
            read_jsonl(BASES)[0]["base"].replace("Mara", "Josephine").lower(),
            read_jsonl(ROOT / "examples/stories.jsonl")[0]["target"],
        ),
        (
            "老王怕霜冻死幼苗，就把温室封得严严实实。湿气越积越多，长出了霉，幼苗全都死了。",
            "小李怕霜冻死幼苗，就把温室封得严严实实。湿气越积越多，长出了霉，幼苗全都死了！",
            "小李担心寒流伤了番茄，关上了所有的窗。棚里又闷又潮，病菌滋生，番茄一棵也没活。",
        ),
    ],
)
def test_a_new_name_is_a_near_duplicate_but_a_retelling_is_not(story, renamed, other):
    seen = duplicates.NearDuplicates()
    found = [seen.find_or_add(str(at), each) for at, each in enumerate((story, renamed, other))]
    assert found == [None, "0", None]
    assert duplicates.contained(story, renamed) >= 0.8 > duplicates.contained(story, other)


def uneven_writer(body):
    return ScriptedGenerator(0.3 if wanted_in(body) == Label.FALSE_ANALOGY else 0.9)(body)


def test_a_count_is_shared_evenly_by_writing_more_of_the_hard_labels(server):
    server.script = uneven_writer
    made = library.synthesize(BASES, count=32, rounds=1, base_url=server.url)
    assert [sum(row["label"] == label for row in made.accepted) for label in Label] == [6, 6] + [
        5
    ] * 4
    assert sum(made.labels[Label.FALSE_ANALOGY].values()) > 8
    assert made.tokens == 110 * len(server.requests)
    assert list(Path().iterdir()) == []


def test_a_label_that_cannot_be_written_ends_and_is_reported(server):
    server.script = lambda body: ScriptedGenerator(wanted_in(body) != Label.ANOMALY)(body)
    labels = ["Anomaly", "True Analogy"]
    made = library.synthesize(BASES, labels=labels, count=4, rounds=1, base_url=server.url)
    assert [row["label"] for row in made.accepted] == ["True Analogy"] * 2
    assert len(made.rejected) == 20
    assert "ran out before --count 4" in str(made)


@pytest.mark.parametrize("limit", [{}, {"count": 9}, {"token_budget": 3000}])
def test_batch_files_give_what_a_server_gives_and_ask_nothing_more(server, limit):
    def script(body):
        return (
            "" if "Mara" in str(body) and wanted_in(body) == Label.ANOMALY else uneven_writer(body)
        )

    server.script, options = script, {"model": "scripted", "rounds": 2, **limit}
    live = library.synthesize(BASES, base_url=server.url, **options)
    options |= {
        "db": "a3e.db",
        "batch_out": "requests.jsonl",
        "batch_in": write_jsonl("in.jsonl", []),
    }
    asked = 0
    for _ in range(100):
        with suppress(library.PausedError):
            made = library.synthesize(BASES, "out.jsonl", **options)
            break
        assert not Path("out.jsonl").exists()
        requests = read_jsonl("requests.jsonl")
        asked += len(requests)
        replies = [json.loads(completion(script(each["body"])).text) for each in requests]
        results = zip(requests, replies, strict=True)
        write_jsonl("in.jsonl", [each | {"response": {"body": body}} for each, body in results])
    for ours, theirs in ((made.accepted, live.accepted), (made.rejected, live.rejected)):
        assert [(row["id"], row["attempts"]) for row in ours] == [
            (row["id"], row["attempts"]) for row in theirs
        ]
    assert made.accepted == read_jsonl("out.jsonl") != []
    assert asked <= len(server.requests)


def test_a_stock_opening_adds_few_comparisons_and_hides_no_duplicate(monkeypatch):
    compared, are_near = [], duplicates._are_near
    monkeypatch.setattr(
        duplicates, "_are_near", lambda *pair: compared.append(1) or are_near(*pair)
    )
    seen, stories = duplicates.NearDuplicates(), stock_stories(1500)
    assert not any(seen.find_or_add(str(at), story) for at, story in enumerate(stories))
    assert len(compared) < 10 * len(stories)
    found = [seen.find_or_add("copy", story.replace("young", "rich")) for story in stories[:100]]
    assert found == list(map(str, range(100)))
