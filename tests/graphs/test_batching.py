"""A graph's form for batches gives each item what the graph gives it alone."""

import asyncio
import operator
import sqlite3
from collections import Counter
from typing import Annotated, TypedDict

import pytest
from aiohttp import web
from langgraph.graph import END, START
from langgraph.runtime import Runtime
from langgraph.types import Send
from support import marked_pairs, read_jsonl

import a3e
from a3e.errors import RowError
from a3e.evals import scripted_a3e
from a3e.graphs.batching import FAILURE, USAGE, BatchContext, ItemGraph
from a3e.models.model import meter


class Number(TypedDict):
    n: int


class Path(TypedDict):
    path: Annotated[list[int], operator.add]


class State(Number, Path):
    pass


async def note(state):
    if (usage := meter.get()) is not None:
        usage["calls"] += 1
    return {"path": [state["n"]]}


async def halve(state):
    return {"n": state["n"] // 2}


async def triple(state, runtime):
    if state["n"] == 7:
        raise RowError("unlucky")
    return {"n": state["n"] * runtime.context + 1}


def collatz():
    """It has a loop, a choice, a nested graph that is sent to twice, and a join."""
    inner = ItemGraph(State, input_schema=Number, output_schema=Path)
    inner.add_node("note", note).add_edge(START, "note")
    graph = ItemGraph(State, int, input_schema=Number)
    for name, action in {"note": note, "halve": halve, "triple": triple, "inner": inner}.items():
        graph.add_node(name, action)
    graph.add_node("last", note).add_node("joined", note)
    graph.add_edge(START, "note").add_edge("halve", "note").add_edge("triple", "note")
    ends = ["last", Send("inner", {"n": -1}), Send("inner", {"n": -1})]
    graph.add_conditional_edges(
        "note", lambda state: ends if state["n"] == 1 else ("halve", "triple")[state["n"] % 2]
    )
    return graph.add_edge(["last", "inner"], "joined").add_edge("joined", END)


def test_items_that_take_other_ways_end_as_they_would_alone():
    graph, steps, numbers = collatz(), [], (1, 2, 3, 6, 14, 16)
    context = BatchContext(Runtime(context=3), steps.append)
    start = graph.start({str(n): {"n": n} for n in numbers}, context)
    final = asyncio.run(graph.for_batches().ainvoke(start, context=context))["items"]

    assert final.pop("14")[FAILURE] == "unlucky"
    assert sum(steps) == 0
    for n, state in final.items():
        alone = asyncio.run(graph.compile().ainvoke({"n": int(n)}, context=3))
        assert Counter(state["path"]) == Counter(alone["path"])
        assert state[USAGE] == {"calls": len(alone["path"])}


@pytest.mark.parametrize("votes", [1, 3])
def test_a_slow_reply_in_every_batch_holds_up_no_other_request(server, votes):
    rows, held, waited = marked_pairs(80), set(), []

    async def answer(body):
        question = body["messages"][0]["content"]
        slow = next((n for n in range(0, 80, 8) if f"Fox {n} saw" in question), None)
        if slow is not None and slow not in held:
            held.add(slow)
            async with asyncio.timeout(60):
                while len(held) < 10:
                    await asyncio.sleep(0.01)
            waited.append(slow)
        return scripted_a3e(body)

    server.script = answer
    a3e.annotate(rows, "out.jsonl", base_url=server.url, concurrency=16, votes=votes)
    assert len(waited) == 10
    assert [row["annotation"]["label"] for row in read_jsonl("out.jsonl")] == [
        row["gold"] for row in rows
    ]


def test_a_failure_in_a_checkpoint_is_tried_again_on_resume(server):
    rows, options = marked_pairs(4), {"base_url": server.url, "db": "a3e.db", "patience": 0}

    def faulty(body):
        question = body["messages"][0]["content"]
        if "events_similar" in question:
            return web.Response(status=503)
        return "no" if "Fox 1 saw" in question else scripted_a3e(body)

    server.script = faulty
    with pytest.raises(a3e.PausedError):
        a3e.annotate(rows, None, **options)
    saved = sqlite3.connect("a3e.db").execute("SELECT checkpoint FROM checkpoints").fetchall()
    assert any(b"relational_alignment" in checkpoint for (checkpoint,) in saved)
    server.script = scripted_a3e
    assert a3e.annotate(rows, None, **options).ok == 4
