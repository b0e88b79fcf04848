"""The manual's examples run as written, in order, with a scripted server at their address.

A block is left out only under a comment that says why: <!-- not run: needs a GPU -->
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from a3e.evals.benchmarks.inputs import answer_anything
from a3e.evals.diagrams import draw_all

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: .+? -->\n)?```(sh|python)\n((?s:.*?))```")
REACHES_OUT = re.compile(r"https?://(?!127\.0\.0\.1:)|openai:|--dataset|\b(ray|pip|vllm|sbatch)\b")


def examples_in(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, code) for excuse, language, code in blocks if not excuse]


@pytest.mark.parametrize("page", [*filter(examples_in, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, server):
    server.script = answer_anything
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(ROOT / "cli.py", ".")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, program in (("sh", ["bash", "-euc"]), ("python", [sys.executable, "-c"])):
        code = "\n".join(code for kind, code in examples_in(page) if kind == language)
        code = re.sub(r"http://(127\.0\.0\.1|localhost):8000/v1", server.url, code)
        assert not REACHES_OUT.search(code), "mark this example as not run"
        done = subprocess.run([*program, code], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_diagrams_are_those_of_the_code():
    assert (ROOT / "docs" / "graphs.md").read_text() == draw_all()
