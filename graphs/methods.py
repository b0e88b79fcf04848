"""The methods that `--method` can name."""

from collections.abc import Callable

from a3e.models import LanguageModel
from a3e.prompts import Prompts

from .a3e import a3e_graph
from .batch import Graph

Method = Callable[[LanguageModel, Prompts, str], Graph]
"""Builds a graph from a model, the prompts, and the annotator name that its results carry."""

METHODS: dict[str, Method] = {"a3e": a3e_graph}
