"""The methods that `--method` can name."""

from collections.abc import Callable
from functools import partial

from a3e.models.model import Model
from a3e.prompts import Prompts

from .a3e import a3e_graph
from .batch import Graph
from .published import baseline_graph, paper_graph

Method = Callable[[Model, Prompts, str], Graph]
"""Builds a graph from a model, the prompts, and the annotator name that its results carry."""

METHODS: dict[str, Method] = {
    "a3e": a3e_graph,
    "a3e-paper": paper_graph,
    "zero-shot": partial(baseline_graph, reasoning=False),
    "zero-shot-cot": partial(baseline_graph, reasoning=True),
    "one-shot-cot": partial(baseline_graph, reasoning=True, examples=1),
    "three-shot-cot": partial(baseline_graph, reasoning=True, examples=3),
    "no-entity-analysis": partial(paper_graph, without="entity_analysis"),
    "no-sentence-mapping": partial(paper_graph, without="sentence_mapping"),
    "no-relational-alignment": partial(paper_graph, without="relational_alignment"),
}
