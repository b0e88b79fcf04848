# ruff: noqa: F811
import json
from collections import Counter
from pathlib import Path

import pytest
from browser import browser, open_page  # noqa: F401
from support import a3e, marked_pair, marked_pairs, read_jsonl, write_jsonl

from a3e import Label
from a3e.evals import stats

HOSTILE = "</script><img src=x onerror=alert(1)> <!-- {{ 7*7 }} $x^$ 狐"


def annotated(pair, **fields):
    return pair | {"annotation": {"label": pair["gold"], "annotator": "tool:1"} | fields}


def shown(page):
    return page.locator(".card header b").all_text_contents()


def download(page):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(name := started.value.suggested_filename)
    return read_jsonl(name)


def test_a_run_is_shown_with_its_scores_and_linked_sentences(server, open_page):
    write_jsonl("pairs.jsonl", [*marked_pairs(5), marked_pair(5) | {"base": ""}])
    a3e("eval", "pairs.jsonl", "--base-url", server.url, "--report", "eval.html", status=1)
    a3e("report")
    for page in map(open_page, ["eval.html", "run-1.report.html"]):
        headline = page.locator("#summary tbody tr").first.inner_text().split()
        assert headline[:4] == ["a3e:scripted", "6", "1", "0.83"]
        assert page.locator("#summary svg").count() == 2
        card = page.locator(".card").first
        assert card.locator(".base .similar").all_inner_texts() == [
            "Fox 0 saw a hen.",
            "It ran at her.",
        ]
        assert card.locator(".base .irrelevant").all_inner_texts() == ["The hen flew off."]
        assert card.locator("path.similar").count() == 2
        assert "B2 ~ T2 similar: both play the same part" in card.inner_text()
        page.select_option("#label", "failed")
        assert "the base story is empty" in page.locator(".card").inner_text()


def test_filters_search_and_paging(open_page):
    rows = [annotated(pair, needs_review=pair["id"] in ("007", "008")) for pair in marked_pairs(45)]
    rows[8]["gold"] = "Anomaly"
    rows[44]["annotation"]["confidence"] = "NaN"
    write_jsonl("one.jsonl", rows)
    write_jsonl("two.jsonl", [annotated(marked_pair(30), label="Anomaly", annotator="other")])
    assert "cannot be read: 1." in a3e("report", "one.jsonl", "two.jsonl").stderr
    page = open_page("one.report.html")

    page.click("#next")
    assert (shown(page)[0], page.inner_text("#count")) == ("020", "21–40 of 45")
    page.check("#disagreement")
    assert shown(page) == ["008", "030", "044"]
    page.check("#review")
    assert shown(page) == ["008"]
    page.uncheck("#disagreement")
    page.select_option("#label", "True Analogy")
    assert shown(page) == ["007"]
    page.uncheck("#review")
    page.keyboard.type("/FOX 43")
    assert (shown(page), page.inner_text("#download")) == (["043"], "Download corrections (0)")


def test_corrections_from_the_keyboard_survive_a_reload_and_feed_eval(open_page):
    pairs = marked_pairs(4)
    pairs[1] |= {"id": HOSTILE, "base": f"{HOSTILE} It ran.　Then “it” hid."}
    link = {"base": HOSTILE, "target": "It sprang", "verdict": "dissimilar", "reason": HOSTILE}
    evidence = {"annotator": HOSTILE, "reason": HOSTILE, "mapping": [link]}
    write_jsonl("out.jsonl", [annotated(pair, **evidence) for pair in pairs])
    a3e("report", "out.jsonl")
    page = open_page("out.report.html")

    page.keyboard.type("jjk6410")
    page.reload()

    assert HOSTILE in page.locator(".card").nth(1).locator(".base").inner_text()
    assert page.locator("img").count() == 0
    assert download(page) == [
        {"id": HOSTILE, "base": " ".join(pairs[1]["base"].split())}
        | {"target": pairs[1]["target"], "label": "Anomaly"},
        {name: pairs[2][name] for name in ("id", "base", "target")} | {"label": "False Analogy"},
    ]
    (score,) = json.loads(a3e("eval", "out.jsonl", "corrections.jsonl", "--json").stdout)
    assert score["accuracy"] == 0.5


def test_a_blind_audit_gives_the_precision_of_a_set_larger_than_the_page(open_page):
    labels = [Label.TRUE_ANALOGY] * 90 + [Label.ANOMALY] * 10
    rows = [{"base": f"Fox {n}.", "target": "A cat.", "id": f"{n}-x"} for n in range(100)]
    write_jsonl(
        "set.jsonl",
        [row | {"annotation": {"label": label}} for row, label in zip(rows, labels, strict=True)],
    )
    a3e("report", "set.jsonl", "--limit", 3, "--sample", 5)
    page = open_page("set.report.html")
    assert "a random 3 of the 100 pairs" in page.inner_text("#cap") and len(shown(page)) == 3

    page.click("#mode")
    assert shown(page) == [str(number) for number in range(1, 11)]
    assert not page.locator(".chip, .links, #summary svg").locator("visible=true").count()
    page.keyboard.type("2" * 10)
    page.click("#reveal")

    table = [row.split("\t") for row in page.locator("#precision tbody tr").all_inner_texts()]
    whole = stats.wilson(0.9 * (worth := 5 / (0.9**2 + 0.1**2)), worth)
    assert table == [
        ["True Analogy", "90", "5", "5", "1.00", "0.57 to 1.00"],
        ["Anomaly", "10", "5", "0", "0.00", "0.00 to 0.43"],
        ["whole set, weighted", "100", "10", "5", "0.90", "{:.2f} to {:.2f}".format(*whole)],
    ]
    assert set(Counter(row["annotation"]["label"] for row in download(page)).values()) == {5}
    done = a3e("eval", "audit.jsonl")
    assert "1.00 [0.57, 1.00]" in done.stdout and "only each label's precision" in done.stderr

    stories = page.locator(".base").all_inner_texts()
    write_jsonl("set.jsonl", [r | {"label": name} for r, name in zip(rows, labels, strict=True)])
    a3e("report", "set.jsonl", "--blind", "--sample", 5)
    blind = open_page("set.audit.html")
    assert blind.locator(".base").all_inner_texts() == stories
    assert not blind.locator("#mode, #summary, .chip").count()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pairs.jsonl"], "no annotated pairs in pairs.jsonl"),
        (["out.jsonl", "-o", "pairs.jsonl"], "ends in .html"),
        (["1"], "no database"),
    ],
)
def test_report_refuses_what_it_cannot_show(arguments, message):
    before = write_jsonl("pairs.jsonl", marked_pairs(1)).read_text()
    write_jsonl("out.jsonl", [annotated(marked_pair(0))])
    assert message in a3e("report", *arguments, status=2).stderr
    assert Path("pairs.jsonl").read_text() == before
