from pathlib import Path

from browser import browser, open_page  # noqa: F401

from a3e.evals import pages

HOSTILE = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)> {{ 7*7 }} $x^$ 狐"


def test_text_stays_text_in_every_part_of_a_page(open_page):  # noqa: F811
    Path("page.js").write_text(
        'window.data = JSON.parse(document.getElementById("page-data").textContent);'
    )
    with pages.plot(6, 2) as figure:
        figure.subplots().set_title(HOSTILE)
    body = pages.html_table(["name", "score"], [[HOSTILE, 0.5]]) + pages.inline_svg(figure, HOSTILE)
    page = pages.render_page(HOSTILE, body, data=[HOSTILE], scripts=[Path("page.js")])
    pages.write_page(Path("page.html"), page)

    shown = open_page("page.html")

    assert shown.evaluate("window.data") == [HOSTILE]
    for part in ("h1", "tbody th", "figcaption", "svg text:has-text('alert')"):
        assert shown.locator(part).text_content() == HOSTILE
    assert shown.locator("img").count() == 0


def test_a_text_table_lines_up_and_cannot_steer_a_terminal():
    table = pages.text_table(["name", "n", "score"], [["a\x1b[2J", 1200, 0.456], ["b", 3, None]])
    assert table.splitlines() == [
        "name       n  score",
        "a [2J  1,200   0.46",
        "b          3      -",
    ]
