"""The report and review page, in a browser as a person would use it."""

# ruff: noqa: F811
import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from browser import (  # noqa: F401
    DESKTOP,
    PHONE,
    browser,
    download,
    in_both_browsers,
    open_page,
    running_firefox,
    texts,
)
from support import a3e, marked_pair, marked_pairs, read_jsonl, wait_until, write_jsonl

from a3e import A3EError, Label, agreement, evaluate, report
from a3e.evals.tables import cell_text
from a3e.jsontext import digest
from a3e.models.embedded import fitted
from a3e.schema import Pair

HOSTILE = "</script><img src=x onerror=alert(1)> <!-- {{ 7*7 }} $x^$ 狐"
TRUE, ANOMALY = Label.TRUE_ANALOGY, Label.ANOMALY


def annotated(pair, **fields):
    return pair | {"annotation": {"label": pair["gold"], "annotator": "tool:1"} | fields}


def page_of(count, **options):
    return report(list(map(annotated, marked_pairs(count))), "page.html", **options).output


def shown(page):
    return texts(page, ".card header b")


def current(page):
    return page.inner_text(".current header b")


def marked(page):
    return texts(page, '.card:has([aria-pressed="true"]) header b')


def is_on_screen(page, selector):
    """Whether its middle is what a person would see at that spot."""
    return page.evaluate(
        f"""(element => {{
          const {{ x, y, width, height }} = element.getBoundingClientRect();
          return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }})(document.querySelector({json.dumps(selector)}))"""
    )


def wait_for(page, condition):
    """Playwright's own way needs `eval`, which the page forbids."""
    wait_until(lambda: page.evaluate(f"Boolean({condition})"), 30)


def wait_for_rest(page, past):
    frames = "await new Promise(done => setTimeout(done, 150))"
    wait_for(page, f"scrollY > {past}")
    while not page.evaluate(f"(async y => ({frames}, y === scrollY))(scrollY)"):
        pass


def test_a_run_is_shown_with_its_scores_and_linked_sentences(server, open_page):
    write_jsonl("pairs.jsonl", [*marked_pairs(5), marked_pair(5) | {"base": ""}])
    evaluate("pairs.jsonl", base_url=server.url, db="a3e.db", report="eval.html")
    a3e("report")
    for page in map(open_page, ["eval.html", "run-1.report.html"]):
        headline = page.locator("#summary tbody tr").first.inner_text().split()
        assert headline[:4] == ["a3e:scripted", "6", "1", "0.83"]
        assert "Precision against yield" in texts(page, "figcaption")[-1]
        card = page.locator(".card").first
        assert card.locator(".base .similar").all_inner_texts() == [
            "Fox 0 saw a hen.",
            "It ran at her.",
        ]
        assert card.locator(".base .irrelevant").all_inner_texts() == ["The hen flew off."]
        assert card.locator("path.similar").count() == 2
        assert "B2 ~ T2 similar: both play the same part" in card.inner_text()
        assert page.is_visible("#meanings")
        page.select_option("#label", "failed")
        assert "the base story is empty" in page.locator(".card").inner_text()


@in_both_browsers
def test_filters_search_order_and_the_place_that_a_reload_keeps(open_page):
    rows = [
        annotated(
            pair, needs_review=n in (7, 8), score=n * 7 % 45 / 45, reason="tool's view of 012"
        )
        for n, pair in enumerate(marked_pairs(45))
    ]
    rows[8]["gold"], rows[44]["annotation"]["confidence"] = "Anomaly", "NaN"
    other = annotated(marked_pair(30), label="Anomaly", annotator="other", reason="other's view")
    found = report([write_jsonl("one.jsonl", rows), [other]], True)
    assert "cannot be read: 1." in str(found)
    page = open_page("one.report.html")

    page.click("#next")
    assert (shown(page)[0], page.inner_text("#count")) == ("020", "21–40 of 45")
    page.keyboard.type("j" * 10)
    assert texts(page, ".current .chip") == ["Literally Similar", "Anomaly"]
    assert all(f"{who}'s view" in page.inner_text(".current") for who in ("tool", "other"))
    page.select_option("#annotator", "1")
    assert (current(page), texts(page, ".current .chip")[0]) == ("030", "Anomaly")
    page.select_option("#annotator", "0")
    for query, first in (("012", "012"), ("Line 12", "011"), ("FOX 43", "043")):
        page.keyboard.type(f"jjj/{query}")
        assert shown(page)[0] == first and is_on_screen(page, ".card header b")
        page.keyboard.press("Enter")
    assert page.inner_text("#download") == "Download corrections (0)"
    page.fill("#search", "")
    for box, expected in (
        ("#differ", ["030"]),
        ("#wrong", ["008", "044"]),
        ("#review", ["007", "008"]),
    ):
        page.click(box)
        assert shown(page) == expected
        page.click(box)

    page.select_option("#order", "-1")
    assert shown(page)[:3] == ["032", "019", "006"]
    page.keyboard.type("k1")
    page.select_option("#corrected", "no")
    page.keyboard.type("j" * 25)
    before = shown(page), current(page)
    page.reload()
    assert (shown(page), current(page), page.inner_text("#count")) == (*before, "21–40 of 44")
    assert is_on_screen(page, ".current header b")


@in_both_browsers
@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_keys_act_on_the_pair_in_view_and_can_be_undone(open_page, size):
    page = open_page(page_of(20), size)
    page.keyboard.type("1")
    assert marked(page) == [] and is_on_screen(page, ".current header b")

    for scroll in (lambda: page.keyboard.press("PageDown"), lambda: page.mouse.wheel(0, 700)):
        start, before = page.evaluate("scrollY"), current(page)
        scroll()
        wait_for_rest(page, start)
        assert (seen := current(page)) != before and is_on_screen(page, ".current .stories")
        page.keyboard.type("2")
        assert marked(page) == [seen] and is_on_screen(page, ".current header b")
        page.keyboard.type("k3u")
        assert (current(page), texts(page, '[aria-pressed="true"]')) == (seen, [f"2 {TRUE}"])
        page.keyboard.type("u")
        assert marked(page) == []

    page.click(".current footer button")
    start = page.evaluate("scrollY")
    page.keyboard.press("Space")
    wait_for_rest(page, start)
    assert marked(page) == [seen]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("document.querySelector('.base').offsetWidth") > 300


@in_both_browsers
def test_marks_stay_with_their_pairs_when_the_page_is_made_again(open_page):
    pairs = marked_pairs(30)
    pairs[1] |= {"id": HOSTILE, "base": f"{HOSTILE} It ran.　Then “it” hid."}
    link = {"base": HOSTILE, "target": "It sprang", "verdict": "dissimilar", "reason": HOSTILE}
    rows = [annotated(p, annotator=HOSTILE, reason=HOSTILE, mapping=[link]) for p in pairs]

    def remake(rows, **options):
        path = report(write_jsonl("out.jsonl", rows), True, db="a3e.db", **options).output
        assert path == Path("out.report.html")
        return open_page(path)

    page = remake(rows)
    page.keyboard.type("jjk6410")
    assert HOSTILE in texts(page, ".base")[1] and not texts(page, "img")
    saved = read_jsonl(download(page, "#download"))
    assert saved == [
        {"id": HOSTILE, "base": " ".join(pairs[1]["base"].split())}
        | {"target": pairs[1]["target"], "label": "Anomaly"},
        {name: pairs[2][name] for name in ("id", "base", "target")} | {"label": "False Analogy"},
        {name: pairs[3][name] for name in ("id", "base", "target")}
        | {"label": "Literally Similar"},
    ]
    assert evaluate(["out.jsonl", "corrections.jsonl"])[0].accuracy == 27 / 30
    changed = [rows[0] | {"base": "A new story."}, *rows[:0:-1]]
    for page in (remake(changed, sample=2), remake(rows, limit=1, sample=1, seed=3)):
        again = read_jsonl(download(page, "#download"))
        assert sorted(again, key=str) == sorted(saved, key=str)

    page.evaluate("localStorage.clear()")
    page.reload()
    for content, message in (("{", "Nothing was loaded"), (None, "Loaded 3 of 4 labels")):
        path = write_jsonl("back.jsonl", [*saved, saved[0] | {"base": "Of another set."}])
        path.write_text(content or path.read_text())
        page.set_input_files("#file", path)
        wait_for(page, f"document.querySelector('#loaded').innerText.includes('{message}')")
    assert sorted(read_jsonl(download(page, "#download")), key=str) == sorted(saved, key=str)
    assert remake(rows[10:]).inner_text("#download") == "Download corrections (0)"


def test_the_marks_of_a_page_of_the_first_release_are_taken_over_once(open_page):
    page = open_page(page_of(5))
    key = digest([(pair["base"], pair["target"]) for pair in marked_pairs(5)])
    page.evaluate(f"localStorage['a3e:{key}:corrections'] = '[[3, \"Anomaly\"], [4, \"Anomaly\"]]'")
    page.reload()
    page.click('[aria-pressed="true"]')
    page.reload()
    assert marked(page) == ["004"]


def test_a_full_storage_gives_up_stories_before_labels(open_page):
    page = open_page(page_of(3))
    page.evaluate(
        """for (let size = 2 ** 23, n = 0; size >= 1; n++) {
          try { localStorage['a3e:stories:' + n] = 'x'.repeat(size) } catch { size /= 2 }
        }"""
    )
    page.click(".card footer button")
    page.reload()
    assert marked(page) == ["000"] and not page.is_visible("#unsaved")


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([{}, {}], ["B1 ~ T1", "B3 ~ T2"]),
        ([{"base_number": 3, "target_numbers": [2]}], ["B3 ~ T2"]),
    ],
)
def test_a_link_goes_to_its_own_copy_of_a_repeated_sentence(numbers, expected):
    link = {"base": "He knocked.", "target": "She rang.", "verdict": "similar", "reason": ""}
    pair = {"base": "He knocked. Nobody came. He knocked.", "target": "She rang. She rang."}
    html = report([annotated(pair | {"gold": TRUE}, mapping=[link | n for n in numbers])]).html
    links = page_data(html)["pairs"][0]["answers"][0]["links"]
    assert [f"B{base + 1} ~ T{target + 1}" for (base,), (target,), *_ in links] == expected


def page_data(html):
    return json.loads(re.search(r'id="page-data">(.*?)</script>', html)[1])


def audited_set(annotator):
    """A hundred pairs without gold, of which a fitted model has learnt the first twenty."""
    rows = [{"base": f"Fox {n}.", "target": "A cat.", "id": f"{n}-x"} for n in range(100)]
    learnt = [fitted.pair_hash(Pair(row["base"], row["target"])) for row in rows[:20]]
    arrays = safetensors.numpy.load_file(fitted.SHIPPED) | {"trained": np.array(learnt, np.uint64)}
    safetensors.numpy.save_file(arrays, "mine.model")
    said = ({"label": TRUE if n % 10 else ANOMALY, "annotator": annotator} for n in range(100))
    return [
        row | {"annotation": a | {"reason": "secret"}} for row, a in zip(rows, said, strict=True)
    ]


@in_both_browsers
def test_an_audit_and_eval_agree_and_leave_out_what_was_trained_on(open_page):
    write_jsonl("set.jsonl", audited_set("embedded:mine.model"))
    page = open_page(report("set.jsonl", "page.html", limit=3, sample=5).output)
    assert "a random 3 of the 100 pairs" in page.inner_text("#cap") and len(shown(page)) == 3

    page.click("#mode")
    assert shown(page) == [str(number) for number in range(1, 11)]
    assert not texts(page, ".chip, .links") and not page.is_visible("#summary")
    page.keyboard.type("k2222")
    page.reload()
    page.keyboard.type("2" * 6)
    page.click("#reveal summary")
    wait_for(page, "document.querySelector('#precision td')")

    table = np.reshape(texts(page, "#precision tbody tr > *"), (3, 6)).tolist()
    assert [row[:5] for row in table] == [
        ["True Analogy", "72", "5", "5", "1.00"],
        ["Anomaly", "8", "5", "0", "0.00"],
        ["whole set, weighted", "80", "10", "5", "0.90"],
    ]
    file = download(page, "#download")
    for (scores,) in (evaluate(file), evaluate(["set.jsonl", file])):
        parts = [*scores.audit.labels.values(), scores.audit.weighted]
        assert [row[1:] for row in table] == [
            [*map(cell_text, [*dict(part).values()][:4]), "{:.2f} to {:.2f}".format(*part.interval)]
            for part in parts
        ]

    others = audited_set("a3e:other")
    assert [s.audit is None for s in evaluate([others, "set.jsonl", file])] == [True, False]
    page = open_page(report(others, "page.html", sample=5).output)
    page.click("#mode")
    assert page.inner_text("#download") == "Download audit (0)"


@pytest.mark.parametrize("has_annotations", [True, False])
def test_a_blind_page_holds_no_verdict_and_is_scored_against_its_file(open_page, has_annotations):
    rows = audited_set("a3e:big")
    if not has_annotations:
        rows = [row | {"label": row.pop("annotation")["label"]} for row in rows]
    found = report(write_jsonl("set.jsonl", rows), True, blind=True, sample=5)

    data = page_data(found.html)
    assert {name for pair in data["pairs"] for name in pair} == {"key", "base", "target"}
    del data["labels"]
    assert not re.search("Anomaly|Analogy|secret|-x|big", str(data)) and "secret" not in found.html
    page = open_page("set.audit.html")
    page.keyboard.type("k" + "2" * 10)
    file = download(page, "#download")

    (scores,) = evaluate(["set.jsonl", file])
    assert (scores.audit.weighted.precision, scores.audit.weighted.audited) == (0.9, 10)
    assert agreement([file, read_jsonl(file)]).pairs == 10
    with pytest.raises(A3EError, match="Give the file that was audited"):
        evaluate(file)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pairs.jsonl", True], "no annotated pairs in pairs.jsonl"),
        (["out.jsonl", "pairs.jsonl"], "ends in .html"),
        ([1, True], "no database"),
        ([[annotated(marked_pair(0))], True], "Name a file"),
    ],
)
def test_report_refuses_what_it_cannot_show(arguments, message):
    before = write_jsonl("pairs.jsonl", marked_pairs(1)).read_text()
    write_jsonl("out.jsonl", [annotated(marked_pair(0))])
    with pytest.raises(A3EError, match=message):
        report(*arguments)
    assert Path("pairs.jsonl").read_text() == before and len(list(Path().iterdir())) == 2
