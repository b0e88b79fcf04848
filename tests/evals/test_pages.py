from pathlib import Path

from browser import browser, open_page  # noqa: F401

from a3e.evals import pages
from a3e.evals.tables import Table, p_value, starred, with_interval

HOSTILE = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)> {{ 7*7 }} $x^$ 狐"


def test_text_stays_text_in_every_part_of_a_page(open_page):  # noqa: F811
    Path("page.js").write_text(
        'window.data = JSON.parse(document.getElementById("page-data").textContent);'
    )
    with pages.plot(6, 2) as figure:
        figure.subplots().set_title(HOSTILE)
    body = Table("", ["name", "n"], [[HOSTILE, 0.5]]).html() + pages.inline_svg(figure, HOSTILE)
    page = pages.render_page(HOSTILE, body, data=[HOSTILE], scripts=[Path("page.js")])
    Path("page.html").write_text(page)

    shown = open_page("page.html")

    assert shown.evaluate("window.data") == [HOSTILE]
    for part in ("h1", "tbody th", "figcaption", "svg text:has-text('alert')"):
        assert shown.locator(part).text_content() == HOSTILE
    assert shown.locator("img").count() == 0


def test_a_text_table_lines_up_and_cannot_steer_a_terminal():
    table = Table("", ["name", "n", "score"], [["a\x1b[2J", 1200, 0.456], ["b", 3, None]]).text()
    assert table.splitlines() == [
        "name       n  score",
        "a [2J  1,200   0.46",
        "b          3      -",
    ]


def test_a_formatted_cell_stays_a_number_in_records():
    row = [with_interval(0.5, [0.25, 0.75]), starred(0.123, 0.01), p_value(0.0001)]
    table = Table("", ["a", "b", "p"], [row], names=0)
    assert table.text().splitlines()[1] == "0.50 [0.25, 0.75]  0.12*  <0.001"
    assert table.records() == [{"a": 0.5, "b": 0.123, "p": 0.0001}]
