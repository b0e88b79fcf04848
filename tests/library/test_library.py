import asyncio
import json
import os
import pickle
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from itertools import count, islice
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, TypedDict

import pytest
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from support import marked_pair, marked_pairs, read_jsonl, wait_until

import a3e
from a3e import A3EError, Annotator
from a3e.evals import ScriptedServer, scripted_a3e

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


def test_the_subgraphs_stages_stream_by_name_and_can_be_drawn_and_interrupted(annotator, server):
    stages = ["entity_analysis", "sentence_mapping", "relational_alignment", "conclusion"]
    graph = annotator.as_subgraph()
    updates = [name for update in graph.stream(ROWS[1]) for name in update]
    assert sorted(updates[:2]) + updates[2:] == stages
    assert all(stage in graph.get_graph().draw_mermaid() for stage in stages)

    graph = annotator.as_subgraph(checkpointer=InMemorySaver(), interrupt_before=["conclusion"])
    thread = {"configurable": {"thread_id": "1"}}
    assert "annotation" not in (graph.invoke(ROWS[1], thread) or {})
    graph.update_state(thread, {"entities_similar": True})
    assert graph.invoke(None, thread)["annotation"]["label"] == "Literally Similar"


def test_with_votes_the_stages_can_be_interrupted_and_no_vote_is_left_over(server):
    with Annotator(base_url=server.url, votes=3) as annotator:
        for stage in ("relational_alignment", "tally"):
            graph = annotator.as_subgraph(checkpointer=InMemorySaver(), interrupt_before=[stage])
            thread = {"configurable": {"thread_id": "1"}}
            assert not any("annotation" in (graph.invoke(row, thread) or {}) for row in ROWS[:2])
            annotation = graph.invoke(None, thread)["annotation"]
            assert (annotation["label"], annotation["confidence"]) == (GOLD[1], 1)


def test_a_parent_graph_may_send_the_subgraph_many_pairs_at_once(annotator):
    class State(TypedDict):
        base: str
        annotation: Annotated[list, lambda old, new: [*old, new]]

    graph = StateGraph(State).add_node("judge", annotator.as_subgraph())
    graph.add_conditional_edges(START, lambda _: [Send("judge", row) for row in ROWS[:3]])
    annotations = graph.compile().invoke({"base": "A fox."})["annotation"]
    assert [each["label"] for each in annotations] == GOLD[:3]


def test_fresh_retires_only_its_own_model_and_every_time(server):
    def calls(served, **options):
        before = len(served.requests)
        a3e.annotate(ROWS[:2], None, base_url=served.url, db="mine.db", **options)
        return len(served.requests) - before

    with ScriptedServer(model="other") as other:
        assert [calls(other), calls(server, fresh=True), calls(other)] == [6, 6, 0]
    server.requests.clear()
    annotators = [Annotator(base_url=server.url, db="mine.db", fresh=True) for _ in range(2)]
    for annotator in (*annotators, annotators[1]):
        annotator.annotate("A fox ran.", "A cat ran.")
    assert len(server.requests) == 6
    for annotator in annotators:
        annotator.close()


def test_the_rows_of_a_generator_come_back_themselves(annotator):
    rows = [MappingProxyType(ROWS[1]), ROWS[7]]
    kept = list(annotator.filter(iter(rows), "True Analogy"))
    assert list(map(id, kept)) == list(map(id, rows))


@pytest.mark.parametrize("votes", [1, 3])
def test_a_subgraphs_thread_keeps_nothing_of_its_last_pair(server, votes):
    with Annotator(base_url=server.url, votes=votes, db="mine.db") as annotator:
        graph = annotator.as_subgraph(checkpointer=InMemorySaver())
        thread = {"configurable": {"thread_id": "1"}}
        rows = [ROWS[0], {"base": "A fox ran.", "target": ""}, ROWS[1]]
        labels = [graph.invoke(row, thread)["annotation"]["label"] for row in rows]
    assert labels == [GOLD[0], None, GOLD[1]]


def test_work_with_a_database_is_a_run_that_can_be_cited_and_exported(server):
    with Annotator(base_url=server.url, db="mine.db", seed=7) as annotator:
        annotator.annotate(ROWS[0]["base"], ROWS[0]["target"])
        list(annotator.annotate_many(ROWS[1:4]))
        annotator.as_subgraph().invoke(ROWS[4])
    (run,) = a3e.list_runs("mine.db")
    assert (run.state, run.ok, run.record["seed"], len(run.record["prompts"])) == ("done", 5, 7, 3)
    a3e.export(1, "out.jsonl", db="mine.db")
    assert [row["annotation"]["label"] for row in read_jsonl("out.jsonl")] == GOLD[:5]


def test_fresh_retires_what_is_stored_for_every_later_caller(server):
    def label(**options):
        with Annotator(base_url=server.url, db="mine.db", **options) as annotator:
            return [each.label for each in annotator.annotate_many(ROWS[: 2 - len(options)])]

    label()
    server.script = lambda body: scripted_a3e(
        json.loads(re.sub(r"\[(Literally Similar|True Analogy)\]", "[Anomaly]", json.dumps(body)))
    )
    assert label() == GOLD[:2]
    assert label(fresh=True) == ["Anomaly"]
    assert label() == ["Anomaly", "Anomaly"]


def test_a_paused_iterator_starts_little_more_than_its_concurrency(server):
    with Annotator(base_url=server.url, concurrency=32) as annotator:
        results = annotator.annotate_many(map(marked_pair, count()))
        list(islice(results, 5))
        time.sleep(1)
        assert len(server.requests) <= 3 * 80


def test_a_reused_dict_gets_each_rows_own_label(annotator):
    def reusing():
        row = {}
        for each in ROWS:
            row.update(each)
            yield row

    assert [each.label for each in annotator.annotate_many(reusing())] == GOLD
    assert list(annotator.filter(reusing(), "True Analogy")) == TRUE_ANALOGIES


def test_closing_from_another_thread_is_an_error_that_says_so(server):
    server.script = lambda body: asyncio.sleep(60)
    annotator = Annotator(base_url=server.url)
    with ThreadPoolExecutor() as threads:
        blocking = threads.submit(annotator.annotate, "A fox ran.", "A cat ran.")
        waiting = threads.submit(asyncio.run, annotator.aannotate("A hen ran.", "A cat ran."))
        wait_until(lambda: server.in_flight == 4)
        annotator.close()
        for future in (blocking, waiting):
            with pytest.raises(A3EError, match="closed"):
                future.result(30)


def test_forked_workers_lose_nothing_when_the_parent_closes(server):
    program = f"""
import multiprocessing
from a3e import Annotator
annotator = Annotator(base_url="{server.url}", db="mine.db")
def work(batch):
    return len(list(annotator.annotate_many([(f"Fox {{batch}} {{n}}.", "Cat.") for n in range(5)])))
work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(work, [1, 2])
    annotator.close()
    pool.map(work, [3, 4, 5, 6])
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert sum(run.ok for run in a3e.list_runs("mine.db")) == 35


def tables():
    import pandas as pd
    import pyarrow as pa
    from datasets import Dataset

    dataset = Dataset.from_list(ROWS[:8])
    yield from (pd.DataFrame(ROWS[:8]), pa.Table.from_pylist(ROWS[:8]), dataset)
    yield from (dataset.with_format(name) for name in ("numpy", "pandas", "arrow"))
    yield dataset.to_iterable_dataset().with_format("numpy")


def test_tables_are_read_by_rows(annotator, server):
    for table in tables():
        assert list(annotator.filter(table, "True Analogy")) == TRUE_ANALOGIES[:2]
        a3e.annotate(table, "out.jsonl", base_url=server.url)
        assert [row["annotation"]["label"] for row in read_jsonl("out.jsonl")] == GOLD[:8]


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("form", [None, "numpy", "pandas"])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_dataset_works_in_any_format(annotator, streamed, form, batched):
    from datasets import Dataset

    dataset = Dataset.from_list(ROWS[:3])
    dataset = (dataset.to_iterable_dataset() if streamed else dataset).with_format(form)
    annotated = dataset.map(annotator.dataset_map(), batched=batched).with_format(None)
    assert [row["annotation"]["label"] for row in annotated] == GOLD[:3]
    kept = dataset.filter(annotator.dataset_filter("True Analogy"), batched=batched)
    assert list(kept.with_format(None)) == [ROWS[1]]


@pytest.mark.parametrize("batched", [True, False])
def test_a_datasets_stories_may_be_lists_of_sentences(annotator, batched):
    from datasets import Dataset

    rows = [
        {"base": ["A fox ran.", "It hid."], "target": [f"A dog ran [{label}].", "It sat."]}
        for label in ("Anomaly", "True Analogy")
    ]
    kept = Dataset.from_list(rows).filter(annotator.dataset_filter("True Analogy"), batched=batched)
    assert kept.to_list() == rows[1:]
    annotated = Dataset.from_list(rows).map(annotator.dataset_map(), batched=batched)
    assert [row["annotation"]["label"] for row in annotated] == ["Anomaly", "True Analogy"]


def test_an_annotators_run_keeps_whole_rows(server):
    rows = [{"id": r["id"], "one": r["base"], "two": r["target"], "gold": r["gold"]} for r in ROWS]
    columns = {"base_column": "one", "target_column": "two"}
    with Annotator(base_url=server.url, db="mine.db", **columns) as annotator:
        list(annotator.annotate_many([*rows[:3], {"id": "bad", "one": "A fox ran."}]))
    a3e.export(1, "out.jsonl", db="mine.db")
    *good, bad = read_jsonl("out.jsonl")
    assert [row.pop("annotation")["label"] for row in good] == GOLD[:3] and good == rows[:3]
    assert (bad["id"], bad["annotation"]["status"]) == ("bad", "failed")
    assert a3e.show("002", db="mine.db").position == 3


def test_a_datasets_cache_keeps_no_failures(annotator, server):
    from datasets import Dataset, load_from_disk

    Dataset.from_list(ROWS[:2]).save_to_disk("set")
    function, server.script = annotator.dataset_map(), lambda body: "no"
    assert load_from_disk("set").map(function)[0]["annotation"]["status"] == "failed"
    server.script = scripted_a3e
    assert load_from_disk("set").map(function)[0]["annotation"]["label"] == GOLD[0]
