"""The layers of docs/architecture.md, and what a command may load."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from support import COMMAND, ROOT, marked_pairs, write_jsonl

FOLDERS = ("evals", "graphs", "nodes", "models", "prompts", "stimuli", "store")
LAYERS = ("commands", "library", "runner", *FOLDERS, "common")
COMMON = ("schema", "settings", "errors", "jsontext")


def modules():
    for folder in ("src/a3e", *FOLDERS):
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.relative_to(ROOT / "src" / "a3e" if "/" in folder else ROOT).with_suffix(
                ""
            )
            yield ".".join(("a3e", *parts.parts)), path


def imports():
    """Each module's imports of our own modules, those inside functions included."""
    paths = {name.removesuffix(".__init__"): (name, path) for name, path in modules()}
    found = {}
    for module, (name, path) in paths.items():
        named = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                inner = (f"{base}.{alias.name}" for alias in node.names)
                named |= {each if each in paths else base for each in inner}
        found[module] = named & paths.keys() - {"a3e"}
    return found


def layer(module):
    top = (*module.split("."), "")[1]
    top = "commands" if top == "__main__" else top
    return LAYERS.index(top if top in LAYERS else "common" if top in COMMON else "library")


def test_imports_point_down_and_form_no_circle():
    found = imports()
    # Training and the benchmarks are programs that use the library.
    upward = [
        (module, other)
        for module, others in found.items()
        for other in others
        if layer(other) < layer(module) and ".benchmarks" not in module
    ]
    assert upward == []
    assert len(list(TopologicalSorter(found).static_order())) == len(found)


@pytest.mark.parametrize("words", [["--help"], ["annotate", "pairs.jsonl"]])
def test_help_and_a_server_run_load_no_heavy_library(words, server):
    write_jsonl("pairs.jsonl", marked_pairs(1))
    where = ["--base-url", server.url] * (len(words) > 1)
    command = [sys.executable, "-X", "importtime", COMMAND[1], *words, *where]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"torch", "scipy", "sklearn", "matplotlib", "pyarrow"}
