"""The manual's examples run as written, in order, with a scripted server at their address.

A `text` block straight after an example holds lines that it must print. A block is left out
only under a comment that says why: <!-- not run: needs a GPU -->
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from generate import diagrams, reference
from support import ROOT, read_jsonl

from a3e.evals.benchmarks.inputs import answer_anything

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(<!-- not run: .+? -->\n)?```(sh|python)\n((?s:.*?))```\n(?:\n```text\n((?s:.*?))```)?"
)
REACHES_OUT = re.compile(r"https?://(?!127\.0\.0\.1:)|openai:|--dataset|\b(ray|pip|vllm|sbatch)\b")


def examples_in(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [example for excuse, *example in blocks if not excuse]


def as_pattern(shown):
    """The lines must come in this order. Spacing is free, and `...` stands for any text."""
    lines = [r"\s+".join(map(re.escape, line.split())) for line in shown.splitlines()]
    return "(?s:.*?)".join(filter(None, lines)).replace(re.escape("..."), ".*?")


@pytest.mark.parametrize("page", [*filter(examples_in, PAGES)], ids=lambda page: page.name)
def test_the_examples_run_and_give_what_they_show(page, server):
    server.script = answer_anything
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(ROOT / "cli.py", ".")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, program in (("sh", ["bash", "-euc"]), ("python", [sys.executable, "-uc"])):
        examples = [example for kind, *example in examples_in(page) if kind == language]
        code, shown = ("\n".join(example[part] for example in examples) for part in (0, 1))
        code = re.sub(r"http://(127\.0\.0\.1|localhost):8000/v1", server.url, code)
        assert not REACHES_OUT.search(code), "mark this example as not run"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run([*program, code], env=environment, text=True, **pipes)
        assert done.returncode == 0, done.stdout
        assert re.search(as_pattern(shown), done.stdout), done.stdout
        for written in re.findall(r"(?m)^Wrote ([^\s,]+[^\s,.])$", done.stdout):
            assert Path(written).exists()
    rows = [row for path in Path().glob("*.jsonl") for row in read_jsonl(path)]
    assert not [row for row in rows if (row.get("annotation") or {}).get("status") == "failed"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(("name", "make"), [("graphs", diagrams), ("reference", reference)])
def test_a_generated_page_is_up_to_date(name, make):
    assert (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8") == make(), "run `make docs`"
