"""The state machine: write, screen, annotate, review, and go round again with the misses."""

from dataclasses import replace
from typing import Literal

from langgraph.graph import END, START, StateGraph

from a3e.models.model import Model
from a3e.nodes import Sieve, synthesis
from a3e.prompts import Prompt, Prompts
from a3e.schema import Item, Label

from ..batch import Batch, BatchStep, Graph, each, nested, together
from ..pipeline import Pipeline, pace_for


def synthesis_pipeline(
    generator: Model, annotator: Pipeline, sieve: Sieve, rounds: int
) -> Pipeline:
    """Its items are a `base`, a `wanted` label and a `take`, which tells equal ones apart."""
    prompts = Prompts(generator.settings.prompts)
    graph = synthesis_graph(generator, prompts["synthesis/write"], annotator.graph, sieve, rounds)
    recipe = {
        "generator": generator.recipe | {"name": generator.chat.name, "prompts": prompts.hashes},
        "annotation": annotator.recipe,
        "labels": sorted(sieve.wanted),
        "rounds": rounds,
        "min_confidence": sieve.min_confidence,
        "keep_unsure": sieve.keep_unsure,
    }
    return Pipeline(
        annotator.name,
        graph,
        recipe,
        lambda cause: synthesis.record_attempts({"error": cause}),
        **pace_for(generator.settings.concurrency),
    )


def synthesis_graph(
    generator: Model, prompt: Prompt, annotator: Graph, sieve: Sieve, rounds: int
) -> Graph:
    def is_open(job: Item) -> bool:
        attempts = job.get("attempts", [])
        accepted = attempts and attempts[-1]["outcome"] == "accepted"
        return "error" not in job and not accepted and len(attempts) < rounds

    def route(state: Batch) -> Literal["write", "record"]:
        return "write" if any(map(is_open, state["items"])) else "record"

    sieves = {label: replace(sieve, wanted=frozenset([label])) for label in Label}
    annotate = together(_blind(annotator), lambda job: is_open(job) and not job["objection"])
    graph = StateGraph(Batch)
    graph.add_sequence(
        [
            ("write", each(synthesis.write_target, generator, prompt, when=is_open)),
            ("screen", each(synthesis.screen_target, when=is_open)),
            ("annotate", annotate),
            ("review", each(synthesis.review_annotation, sieves, when=is_open)),
        ]
    )
    graph.add_node("record", _record)
    return (
        graph.add_edge(START, "write")
        .add_conditional_edges("review", route)
        .add_edge("record", END)
    )


def _blind(annotator: Graph) -> BatchStep:
    """The annotator gets the two stories and nothing else."""
    annotate = nested(annotator)

    async def step(jobs: list[Item]) -> list[Item]:
        pairs = await annotate([{"base": job["base"], "target": job["target"]} for job in jobs])
        return [
            {"usage": pair.get("usage", {})}
            | ({"error": pair["error"]} if "error" in pair else {"annotation": pair["result"]})
            for pair in pairs
        ]

    return step


async def _record(state: Batch) -> Batch:
    """Not lifted by `each`, which would pass by a failed row and so lose its earlier attempts."""
    return {
        "items": [
            {"failure" if "error" in job else "result": synthesis.record_attempts(job)}
            for job in state["items"]
        ]
    }
