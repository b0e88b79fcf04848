"""The report's findings, its page in a browser, and its exports in a paper."""

import csv
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from browser import PHONE, browser, in_both_browsers, open_page, running_firefox, texts  # noqa: F401
from spatial_runs import LIKE_PEOPLE, UNLIKE_PEOPLE, responses
from support import a3e, write_jsonl

from a3e.spatial import report
from a3e.stimuli.spatial.design import LABELS

HOSTILE = "=1+1 <script>alert(1)</script> $x_\\input{y}$ 模型"
LONG = "some-laboratory/" + "Meta-Llama-3.1-70B-InstructAWQINT4WWMM" * 3
PEOPLE = [{"source": "human", "verb": verb, "label": LABELS[0]} for verb, _ in LIKE_PEOPLE]
LABELLED = {"prompting": "analogy", "label": LABELS[0]}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Analogies help one model and hurt another. A third has three verbs, and a fourth is blind."""
    blind = {"rendering": "visual", "arrow_check": {"correct": 1, "asked": 4, "passed": False}}
    verbs = [*dict(LIKE_PEOPLE), "跑", "žluťoučký ð", "飞" * 200, *(f"verb {n}" for n in range(30))]
    data = [
        responses(UNLIKE_PEOPLE, HOSTILE),
        responses(LIKE_PEOPLE, HOSTILE, **LABELLED),
        responses(LIKE_PEOPLE[1:], LONG),
        responses(UNLIKE_PEOPLE, LONG, **LABELLED),
        responses(LIKE_PEOPLE[::10], "trial"),
        responses([("fled", "SHTL")], "blind", **blind),
        [{"participant": "p", "verb": verb, "choice": "up", "region": "东亚"} for verb in verbs],
        PEOPLE,
    ]
    folder = tmp_path_factory.mktemp("report")
    return report(data, folder / "report.html", export=folder / "tables", first_try=True)


def test_the_summary_answers_the_questions(made):
    text = "\n".join(made.summary)
    closest = f"Closest to Richardson's participants: {HOSTILE} (textual, analogy), with concept F1"
    assert (
        f"{closest} 1.00 [1.00, 1.00] over 30 verbs, where Bueno's participants reach 0.61" in text
    )
    assert "clearly helped in 1 of 2 runs and clearly hurt in 1, after Holm's correction" in text
    assert re.search(
        rf"For {LONG} .* it lowered axis Spearman against Richardson, by -1.\d+ \[", text
    )
    assert "fewer than 10 verbs" in text and "trial" not in text
    assert "retries are ignored" in text


def test_the_files_carry_names_captions_and_p_values(made):
    files = {
        path.name: path.read_bytes().decode(errors="replace") for path in made.export.iterdir()
    }
    row = next(csv.DictReader(files["bueno.csv"].lstrip("\ufeff").splitlines()))
    assert (row["model"], row["verbs"]) == (f"'{HOSTILE}", "30")
    assert 0 < float(row["axis p"]) < 0.05
    assert {"gain low", "gain high", "p", "corrected p"} <= set(
        re.split("[,\r\n]", files["paired.csv"])
    )
    assert "{*}" in files["paired.tex"] and "0.000" not in files["paired.tex"]
    assert "&lt;script&gt;" in files["figure-5-1-1-1-script-alert-1-script-x-input-y-textual.svg"]
    captions = [line.partition(": ")[2] for line in files["captions.txt"].splitlines()]
    assert len({*captions}) == len(
        [name for name in files if name.endswith(".tex") and "-part-" not in name]
    )
    assert "retries are ignored" in files["richardson.tex"]


def test_figures_are_legible_at_the_width_of_the_text(made):
    for path in made.export.glob("*.svg"):
        svg = path.read_text(encoding="utf-8")
        width = float(re.search(r'width="([\d.]+)pt"', svg)[1])
        sizes = map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg))
        assert min(sizes) * 345 / width > 7.5


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("options", ["a4paper", "a4paper,12pt", "a4paper,11pt,twocolumn"])
def test_the_exports_fit_an_a4_paper_as_they_are(made, options):
    shutil.copytree(made.export, "tables")
    inputs = "".join(f"\\input{{{path}}}\n" for path in sorted(Path("tables").glob("*.tex")))
    opening = rf"\documentclass[{options}]{{article}}\usepackage{{graphicx}}\begin{{document}}"
    Path("paper.tex").write_text(f"{opening}Text.\n{inputs}\\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert not re.findall(r"(?m)^(?:!|Overfull|.*Float too large).*\n.*", done.stdout)
    assert done.returncode == 0


@in_both_browsers
def test_the_page_reads_on_a_phone_sorts_and_prints(made, open_page):  # noqa: F811
    page = open_page(made.output, PHONE)
    assert "cannot see the arrows" in page.inner_text("[role=alert]")
    assert texts(page, "nav a") == texts(page, "h2") and texts(page, "h2")[0] == "Summary"
    assert HOSTILE in texts(page, "tbody th")
    table = "details table:first-of-type"
    page.click("summary")
    verbs = f"[...document.querySelector('{table}').tBodies[0].rows].map(r => r.cells[3].innerText)"
    for order in (["30", "30", "30", "29", "3", "1"], ["1", "3", "29", "30", "30", "30"]):
        page.click(f"{table} thead th:nth-child(4) button")
        assert page.evaluate(verbs) == order
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert not texts(page, "details:not([open])")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_no_table_runs_off_the_printed_page(made, open_page):  # noqa: F811
    page = open_page(made.output, {"width": 680, "height": 900})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate("document.documentElement.scrollWidth") <= 680


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_an_export_replaces_only_its_own_set_of_files():
    Path("runs").mkdir()
    write_jsonl("runs/words.jsonl", responses(LIKE_PEOPLE))
    write_jsonl("runs/arrows.jsonl", responses([("fled", "←")], rendering="pseudo-visual"))

    def export():
        return report("runs", export="out", db="a3e.db").export

    assert export() == Path("out") and Path("out/figure-3-pseudo-visual.pdf").exists()
    Path("out/paper.tex").write_text("mine")
    Path("runs/arrows.jsonl").unlink()
    assert export() == Path("out")
    assert not list(Path("out").glob("*pseudo*")) and Path("out/paper.tex").exists()
    Path("out/bueno.tex").write_text("edited")
    before = contents("out")
    assert export() == Path("out/export")
    assert contents("out") == before


def test_an_export_cannot_spoil_the_input_folder():
    Path("runs").mkdir()
    write_jsonl("runs/run.jsonl", responses(LIKE_PEOPLE))
    Path("spatial-report.html").write_text("mine")
    done = a3e("spatial", "report", "runs", "--export", "runs")
    assert "The new files are in runs/export" in done.stderr
    assert "Closest to Richardson's participants: m" in done.stdout
    assert list(contents("runs")) == ["run.jsonl"]
    assert Path("spatial-report.html").read_text() == "mine"
