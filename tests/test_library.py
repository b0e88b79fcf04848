import asyncio
import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from itertools import count, islice
from pathlib import Path
from typing import TypedDict

import pytest
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from support import marked_pair, marked_pairs, wait_until

from a3e import A3EError, Annotator
from a3e.evals import scripted_a3e

ROWS = marked_pairs(40)
GOLD = [row["gold"] for row in ROWS]
TRUE_ANALOGIES = [row for row in ROWS if row["gold"] == "True Analogy"]


@pytest.fixture
def annotator(server):
    with Annotator(base_url=server.url, concurrency=8) as opened:
        yield opened


def test_results_come_in_order_and_nothing_is_written(annotator):
    assert [each.label for each in annotator.annotate_many(ROWS)] == GOLD
    assert list(annotator.filter(ROWS, keep="True Analogy")) == TRUE_ANALOGIES
    assert not any(Path().iterdir())


def test_a_database_spares_later_annotators_the_calls(server):
    for _ in range(2):
        with Annotator(base_url=server.url, db="mine.db") as annotator:
            assert [each.label for each in annotator.annotate_many(ROWS * 2)] == GOLD * 2
    assert len(server.requests) == 3 * len(ROWS)


def test_bad_rows_fail_without_vanishing(annotator, caplog):
    rows = [ROWS[1], {"base": "A fox."}, "text", (ROWS[0]["base"], ROWS[0]["target"])]
    outcomes = [decision.outcome for decision in annotator.decide(rows, "True Analogy")]
    assert outcomes == ["kept", "failed", "failed", "rejected"]
    assert list(annotator.filter(rows, "True Analogy")) == [ROWS[1]]
    assert "left out 1 failed" in caplog.text


def test_wrong_arguments_are_refused_at_once(annotator):
    with pytest.raises(A3EError, match="not a label"):
        annotator.filter(ROWS, keep="Good")
    with pytest.raises(A3EError, match="needs a measured confidence"):
        annotator.filter(ROWS, keep="Anomaly", min_confidence=0.9)
    with pytest.raises(A3EError, match="not one str"):
        list(annotator.filter("stories.jsonl", keep="Anomaly"))
    with pytest.raises(A3EError, match="--votes needs a language model"):
        Annotator(votes=3).annotate("A fox ran.", "A cat ran.")


def test_an_endless_input_is_read_only_a_bounded_way_ahead(annotator):
    made = count()
    results = annotator.annotate_many(map(marked_pair, made))
    assert [each.label for each in islice(results, 3)] == GOLD[:3]
    time.sleep(1.5)
    assert next(made) < 300


def test_work_stops_when_the_caller_does(annotator, server):
    server.script = lambda body: asyncio.sleep(0.02, scripted_a3e(body))
    for _ in annotator.filter(map(marked_pair, count()), keep="True Analogy"):
        break
    wait_until(lambda: not server.in_flight)
    time.sleep(0.3)
    calls = len(server.requests)
    time.sleep(0.3)
    assert len(server.requests) == calls < 120


def test_a_result_comes_while_the_input_waits_for_it(annotator):
    seen = threading.Event()

    def feedback_loop():
        yield ROWS[0]
        assert seen.wait(30)
        yield ROWS[1]
        raise KeyError("the generator's own")

    results = annotator.annotate_many(feedback_loop())
    assert next(results).label == GOLD[0]
    seen.set()
    assert next(results).label == GOLD[1]
    with pytest.raises(KeyError, match="own"):
        next(results)


def test_threads_share_one_bound(annotator, server):
    server.script = lambda body: asyncio.sleep(0.02, scripted_a3e(body))
    with ThreadPoolExecutor(20) as threads:
        labels = threads.map(lambda row: annotator.annotate(row["base"], row["target"]).label, ROWS)
        assert list(labels) == GOLD
    assert server.most_in_flight <= 8


def test_async_twins_and_blocking_calls_work_inside_any_loop(annotator):
    async def endless():
        for number in count():
            yield marked_pair(number)

    async def use():
        base, target = ROWS[1]["base"], ROWS[1]["target"]
        assert annotator.annotate(base, target) == await annotator.aannotate(base, target)
        assert [each.label async for each in annotator.aannotate_many(ROWS)] == GOLD
        async with aclosing(annotator.afilter(endless(), keep="True Analogy")) as kept:
            assert [await anext(kept), await anext(kept)] == TRUE_ANALOGIES[:2]

    asyncio.run(use())
    asyncio.run(use())


def test_any_langchain_chat_model_plugs_in(server):
    server.key = "key"
    with Annotator(ChatOpenAI(model="scripted", base_url=server.url, api_key="key")) as annotator:
        assert [each.label for each in annotator.annotate_many(ROWS[:6])] == GOLD[:6]
    refused = ChatOpenAI(model="scripted", base_url=server.url, api_key="wrong")
    with pytest.raises(A3EError, match="refused the key"), Annotator(refused) as annotator:
        annotator.annotate("A fox ran.", "A cat ran.")


def test_a_hugging_face_pipeline_plugs_in():
    from langchain_huggingface import ChatHuggingFace, HuggingFacePipeline

    pipeline = HuggingFacePipeline.from_model_id(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "text-generation",
        pipeline_kwargs={"max_new_tokens": 2},
    )
    with Annotator(ChatHuggingFace(llm=pipeline)) as annotator:
        annotation = annotator.annotate("A fox ran.", "A cat ran.")
    assert annotation.annotator == "a3e:HuggingFaceTB/SmolLM2-135M-Instruct"
    assert "no usable reply in 3 attempts" in annotation.error


def test_as_a_runnable(annotator):
    chain = annotator.as_runnable() | (lambda annotation: annotation.label)
    assert chain.invoke(ROWS[1]) == asyncio.run(chain.ainvoke(ROWS[1])) == GOLD[1]
    assert chain.batch(ROWS) == asyncio.run(chain.abatch(ROWS)) == GOLD


def test_as_a_subgraph_under_the_users_checkpointer(annotator):
    class State(TypedDict):
        gold: str
        base: str
        target: str
        annotation: dict

    graph = StateGraph(State).add_node("judge", annotator.as_subgraph()).add_edge(START, "judge")
    compiled = graph.compile(checkpointer=InMemorySaver())
    first = compiled.invoke(ROWS[1], {"configurable": {"thread_id": "1"}})
    second = asyncio.run(compiled.ainvoke(ROWS[2], {"configurable": {"thread_id": "2"}}))
    assert [state["annotation"]["label"] for state in (first, second)] == GOLD[1:3]


@pytest.mark.parametrize("how", [{"batched": True, "batch_size": 3}, {}, {"num_proc": 2}])
def test_in_a_hugging_face_dataset(annotator, how):
    from datasets import Dataset

    dataset = Dataset.from_list([*ROWS[:6], ROWS[0] | {"target": ""}])
    annotated = dataset.map(annotator.dataset_map(), **how)
    assert [row["annotation"]["label"] for row in annotated] == [*GOLD[:6], None]
    kept = dataset.filter(annotator.dataset_filter("True Analogy"), **how)
    assert kept.to_list() == [ROWS[1]]


def test_an_annotator_in_use_can_be_pickled(annotator):
    first = annotator.annotate("A fox ran.", "A cat ran.")
    with pickle.loads(pickle.dumps(annotator)) as copy:
        assert copy.annotate("A fox ran.", "A cat ran.") == first


def test_the_library_leaves_the_process_as_it_was_and_tells_langsmith_nothing(server):
    program = f"""
import gc, logging, os, signal, sys
def state():
    return dict(os.environ), gc.get_threshold(), logging.root.handlers[:], signal.getsignal(2)
before = state()
from a3e import Annotator
assert "langgraph" not in sys.modules
assert Annotator(base_url="{server.url}").annotate("A fox ran.", "A cat ran.").label
assert state() == before and "torch" not in sys.modules
from langsmith import run_trees
assert run_trees._CLIENT is None
"""
    tracing = {"LANGCHAIN_TRACING_V2": "true", "LANGSMITH_ENDPOINT": server.url}
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | tracing, stderr=-1)
    assert (done.returncode, done.stderr) == (0, b"")
