"""Writes the two pages that come from the code, graphs.md and reference.md: `make docs`."""

import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from langgraph.graph import StateGraph

import a3e
from a3e.commands import main
from a3e.graphs.annotation import annotation_graph
from a3e.graphs.spatial import trial_graph
from a3e.graphs.synthesis import synthesis_graph
from a3e.settings import Settings

_GRAPHS = """# The state machines

Each graph is for one pair, target or trial. A dotted edge is a choice made at run time. They are
drawn from the code by `make docs`.
"""
_REFERENCE = """# Reference

The commands and the library, generated from the code by `make docs`. `a3e COMMAND --help` and
Python's `help()` give the same text.
"""


def diagrams() -> str:
    graphs: dict[str, StateGraph[Any, Any, Any, Any]] = {
        "Annotation: `a3e`, `a3e-paper` and the embedded model": annotation_graph(Settings()),
        "`--votes`": annotation_graph(Settings(model="any", votes=3)),
        "`--cascade`": annotation_graph(Settings(model="any", cascade=True)),
        "`synthesize`": synthesis_graph(annotation_graph(Settings())),
        "`spatial run`": trial_graph(),
    }
    return "\n".join(
        [_GRAPHS, *(f"## {title}\n\n{_drawn(each)}" for title, each in graphs.items())]
    )


def _drawn(graph: StateGraph[Any, Any, Any, Any]) -> str:
    edges = [
        f"    {edge.source.strip('_')} {'-.->' if edge.conditional else '-->'} {edge.target}"
        for edge in graph.compile().get_graph().edges
        if edge.target != "__end__"
    ]
    return "\n".join(["```mermaid", "flowchart LR", *edges, "```\n"])


def reference() -> str:
    commands = _commands(click.Context(main, info_name="a3e"))
    library = [*_documented(a3e, "a3e"), *_documented(a3e.spatial, "a3e.spatial")]
    return "\n".join([_REFERENCE, "## Commands\n", *commands, "## Library\n", *library])


def _commands(context: click.Context) -> Iterator[str]:
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            command = group.get_command(context, name)
            assert command
            yield from _commands(click.Context(command, context, name, show_default=True))
    else:
        context.terminal_width, context.max_content_width = 100, 100
        yield f"### `{context.command_path}`\n\n```\n{context.get_help()}\n```\n"


def _documented(owner: Any, prefix: str) -> Iterator[str]:
    """Each public name, with its arguments and docstring; for a class, its own methods too."""
    names = getattr(owner, "__all__", None) or [name for name in vars(owner) if name[0] != "_"]
    for name in names:
        found = getattr(owner, name)
        is_ours = getattr(found, "__module__", "").startswith("a3e")
        if is_ours and (inspect.isfunction(found) or inspect.isclass(found)) and found.__doc__:
            text = f"{_usage(name, found)}{inspect.getdoc(found)}"
            yield f"### `{prefix}.{name}`\n\n```\n{text}\n```\n"
            if found is a3e.Annotator:
                yield from _documented(found, name)


def _usage(name: str, found: Any) -> str:
    if inspect.isclass(found) and found is not a3e.Annotator:
        return ""
    given = inspect.signature(found).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return textwrap.fill(f"{name}{inspect.Signature(bare)}", 100, subsequent_indent="    ") + "\n\n"


if __name__ == "__main__":
    for page, make in (("graphs.md", diagrams), ("reference.md", reference)):
        Path(__file__).with_name(page).write_text(make(), encoding="utf-8")
