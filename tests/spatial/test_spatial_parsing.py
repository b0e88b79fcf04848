"""Reading choices and analogies out of free text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from a3e.nodes.spatial.parsing import analogy_in, read_choice
from a3e.stimuli.spatial.design import ARROWS, DIRECTIONS, ID_TO_DIRECTION

WORDS, IDS = list(DIRECTIONS), list(ID_TO_DIRECTION)


@pytest.mark.parametrize(
    ("response", "option"),
    [
        (" 'up'", "up"),
        ("Left.\n\nIt suits a retreat, unlike right.", "left"),
        ("A kite goes up.\n**Concept:** _Down_", "down"),
        ("concept: 'up'\nOn second thoughts:\nChoice:\n\n'left'", "left"),
        ("concept: 'up'\nWhy this choice: nobody climbs down to a summit", "up"),
        ("concept: 'right' (like reading from left to right)", "right"),
        ("Not ##up##. I pick **##'down'##**.", "down"),
        ("I put it between '##' marks: ##left##", "left"),
        ("Up or down? The final answer is $\\boxed{\\text{down}}$", "down"),
        ("<think>concept: 'up'? No.</think>\nconcept: 'left'", "left"),
        ("Maybe up, maybe down.\n</think>\n\n**right**", "right"),
        (" 'down'\n</think>\n\n", "down"),
        ("concept: 'up' }<|end_of_text|>concept: 'down'", "up"),
        ("concept: 'up'\n\nTASK: another verb\nconcept: 'down'", "up"),
        ("<think>It must be up. concept: 'up'", None),
        ("It goes up.\nconcept: 'forward'", None),
        ("concept: 'left' or 'right', depending on the hand", None),
        ("I would take ##left## or ##right##.", None),
        ("It needs support, downtown, upright.", None),
        ("Some go up and some go down.", None),
        ("", None),
    ],
)
def test_the_final_explicit_answer_decides(response, option):
    assert read_choice(response, WORDS) == (option, False)


@pytest.mark.parametrize(
    ("response", "option"),
    [
        ("One waves with the right hand.", "right"),
        ("Neither left nor right will do, so what best represents it is 'up'.", "up"),
        ("Stones go down.\nconcept:", "down"),
    ],
)
def test_an_answer_from_prose_is_flagged(response, option):
    assert read_choice(response, WORDS) == (option, True)


def test_arrows_and_ids_are_found_only_in_their_own_rendering():
    assert read_choice("concept: '←' (not the right one)", list(ARROWS)).option == "←"
    assert read_choice("concept: $\\uparrow$", list(ARROWS)).option == "↑"
    assert read_choice("concept: up", list(ARROWS)).option is None
    assert read_choice("Unlike SHTL it rises.\nImage: Image AKRC", IDS).option == "AKRC"
    assert read_choice("Image choice:\n1. XHWK\n2. ZHRN", IDS).option == "ZHRN"


def test_the_whole_analogy_is_kept_without_heading_thinking_or_choice():
    response = "<think>hm</think>**Analogy:**\nA lift rises.\n\nSo do hopes.\n**Concept:** 'up'"
    assert analogy_in(response) == "A lift rises.\n\nSo do hopes."
    assert analogy_in("concept: 'up'\nA lift rises.") == "A lift rises."


@given(st.text("abc updown'.,\n"), st.sampled_from(WORDS), st.permutations(WORDS))
def test_no_prose_or_option_order_overrules_a_final_answer(prose, answer, options):
    assert read_choice(f"{prose}\nconcept: '{answer}'", options) == (answer, False)


@given(
    st.lists(st.sampled_from(["#", "##", "concept:", "up", "\n", "'", "<think>", " or ", "1. "]))
)
def test_a_choice_is_never_invented(pieces):
    assert read_choice("".join(pieces), WORDS).option in (
        {None, "up"} if "up" in pieces else {None}
    )
