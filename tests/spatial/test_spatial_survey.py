"""The survey, as a participant takes it on a phone."""

import json
from pathlib import Path

import pytest
from browser import (  # noqa: F401
    PHONE,
    browser,
    download,
    in_both_browsers,
    open_page,
    running_firefox,
    texts,
)
from support import read_jsonl, wait_until

from a3e.spatial import score, survey
from a3e.stimuli.spatial.verbs import norms

ANALOGY = 'like a "hare"\n<b>'


@pytest.fixture
def page(open_page):  # noqa: F811
    """At the first question."""
    page = open_page(survey(True, verbs=3).output, PHONE)
    page.click("#consent button")
    assert not page.is_visible("#about")
    page.click("[name=agreed]")
    page.click("#consent button")
    page.fill("[name=age]", "34")
    page.click("#about button")
    page.click("#example button")
    return page


def answer(page, letter):
    page.fill("#question textarea", ANALOGY)
    page.click(f"#question [value={letter}]")
    page.click("#question button")


def place(page):
    written = page.evaluate("document.forms.question.analogy.value")
    return page.inner_text("#progress"), page.inner_text("#verb"), written


def test_the_lists_share_out_the_verbs():
    data = survey().html.partition('id="page-data">')[2].partition("</script>")[0]
    assert sorted(verb for each in json.loads(data)["lists"] for verb in each) == sorted(norms())
    assert not list(Path().iterdir())


@in_both_browsers
def test_nothing_is_lost_and_a_corrected_file_is_scored(page, open_page):  # noqa: F811
    first = page.inner_text("#verb")
    answer(page, "A")
    page.keyboard.type("half")
    before = place(page)
    page.reload()
    assert place(page) == before and before[::2] == ("2 of 3", "half")
    page.close()
    page = open_page("spatial-survey.html", PHONE)
    assert place(page) == before
    page.click("#question .back")
    assert place(page) == ("1 of 3", first, ANALOGY)
    for letter in "BBC":
        answer(page, letter)
    earlier = download(page, "#end button").replace("earlier.jsonl")
    assert "among your downloads" in page.inner_text("#status")
    page.reload()
    page.click("#answers li:last-child button")
    answer(page, "B")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    saved = download(page, "#end button")
    assert page.evaluate("document.getElementById('text').value") == saved.read_text()
    assert {row["analogy"] for row in read_jsonl(saved)} == {ANALOGY}
    people = score([earlier, saved]).humans[-1]
    assert list(people.shares.values()) == [[0, 0, 1, 0, 0, 1]] * 3
    assert (people.answers, people.demographics["mean_age"]) == (3, 34)


@in_both_browsers
def test_the_page_says_what_is_missing_and_describes_its_pictures(page):
    page.click("#sheet")
    assert "Write an analogy first" in page.inner_text("#problem")
    page.fill("#question textarea", "  ")
    page.click("#question button")
    assert "Write an analogy first" in page.inner_text("#problem") and page.is_visible("#locked")
    page.fill("#question textarea", "a hare")
    page.click("#question button")
    assert page.inner_text("#problem") == "Choose a picture."
    described = page.evaluate("[...document.querySelectorAll('#choices img')].map(e => e.alt)")
    ways = [text.partition("points ")[2].partition(",")[0] for text in described]
    assert ways == ["right", "left", "up", "down"]


@in_both_browsers
def test_a_copy_is_confirmed_and_the_next_participant_starts_afresh(page):
    for letter in "ABC":
        answer(page, letter)
    page.click("#leave summary")
    assert page.is_visible("#unsaved")
    page.click("#copy")
    wait_until(lambda: "message" in page.inner_text("#status"), 30)
    page.click("[name=received]")
    assert "You have a copy" in page.inner_text("#status") and not page.is_visible("#unsaved")
    page.click("#erase")
    page.reload()
    assert page.is_visible("#consent") and page.evaluate("localStorage.length") == 0


def test_back_and_a_second_tab_keep_the_newest_answers(page, open_page):  # noqa: F811
    answer(page, "A")
    page.goto("about:blank")
    page.go_back()
    assert place(page)[0] == "2 of 3"
    answer(open_page("spatial-survey.html"), "B")
    page.wait_for_selector("text=3 of 3")


def test_a_browser_that_keeps_nothing_says_so_and_still_works(page):
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); } }")
    answer(page, "A")
    assert page.is_visible("#unkept") and place(page)[0] == "2 of 3"
