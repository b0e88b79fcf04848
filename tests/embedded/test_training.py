"""The corpus's format, the pairs drawn from it, and training from end to end."""

import asyncio
import csv
import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from support import ROOT

from a3e.errors import A3EError
from a3e.evals.training import shipped, tuning
from a3e.evals.training.__main__ import main
from a3e.evals.training.corpus import read_corpus, read_groups
from a3e.evals.training.figures import broken_figures
from a3e.evals.training.fitting import fit_model
from a3e.evals.training.mixture import Mixture
from a3e.evals.training.public import read_public, story_hash
from a3e.evals.training.regression import review_threshold
from a3e.evals.training.sampling import edit_contrast, examples
from a3e.models.embedded.fitted import trained_on
from a3e.models.embedded.judgement import JudgedLink, Judgement
from a3e.models.embedded.model import EmbeddedModel
from a3e.schema import Label, Pair

LISTING_HEADER = "source,use,group,base,target,entities,events,causes\n"
GROUP = """\
= a lender is not repaid
> a 1
1 [A Ann] lent [B her brother] a ladder.
2 [B He] never thanked [A her].
3 So [A she] locked the shed against [B him].
swap 2 [A She] never thanked [B him].
change 3 Still [A she] left the shed open for [B him].
same 1 [B Her brother] borrowed a ladder from [A Ann].
> a 2
3 [A The bank] cut off [B the firm].
1,2 [B The firm] had taken [A its] loan and sneered at [A the bank].
swap 2 [B The firm] had taken [A its] loan and [A the bank] sneered at [B it].
> a2 1
Ann lent her brother a ladder. She locked the shed because of thieves.
> a!topic 2
Banks lend to firms.
> b 3 de
Der Hund schlief.
"""
PROVERBS = """\
= haste makes waste
> a 1
She ran for the train and dropped the cake.
> a 2
He skipped the primer, and the paint peeled.
= better late than never
> a 1
Her train came at midnight, but it came.
"""


def written(text, name="marked-short/01.txt"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


@pytest.fixture(scope="module")
def corpus():
    return read_corpus(ROOT / "corpus")


def test_plots_and_settings_give_the_truth():
    (group,) = read_groups(written(GROUP))

    assert group.stories[0].text.startswith("Ann lent her brother a ladder. He never thanked her.")
    assert [each.entities for each in group.stories[1].sentences] == ["AB", "BAA"]
    assert [tuple(each.truth) for each in examples(group)[:4]] == [
        (False, True, True),
        (True, True, False),
        (False, False, False),
        (False, False, False),
    ]


def test_an_edit_breaks_an_analogy_unless_both_stories_have_it():
    (group,) = read_groups(written(GROUP))
    seen = set()
    for seed in range(200):
        sound, broken = edit_contrast(group, Random(seed))
        assert sound.truth.causes and not broken.truth.causes and broken.truth.events
        assert sound.base.plot == sound.target.plot
        seen.add(tuple(edit.name if edit else None for edit in sound.edits))

    assert {(None, None), ("swap", "swap"), ("same", None)} <= seen
    assert not {("swap", None), (None, "swap"), (None, "change")} & seen


def test_a_proverbs_stories_are_joined_across_files_and_set_against_anothers():
    Path("families.jsonl").touch()
    written(PROVERBS, "proverbs/01.txt")
    written("= better late than never\n> a 3\nAt sixty he learnt to swim.\n", "proverbs/02.txt")
    draw = Mixture({"proverbs": 1}, read_corpus(Path()), {})

    drawn = [each for seed in range(60) for each in draw(Random(seed))]

    for each in drawn:
        assert each.truth.causes == (each.base.proverb == each.target.proverb)
        assert each.truth.entities == (each.base.setting == each.target.setting)
    assert any(each.truth.causes and "swim" in each.base.text for each in drawn)


def test_a_bad_line_is_named():
    with pytest.raises(A3EError, match=r"a lender is not repaid.*'So .* has no event number"):
        list(read_groups(written(GROUP.replace("3 So", "So"))))


def test_training_is_balanced_and_never_draws_on_test_briefs(corpus):
    for recipe in shipped.RECIPES.values():
        assert not any(brief.startswith("test-") for brief in recipe.shares)
        draw = Mixture(recipe.shares, corpus, {})
        causes = [each.truth.causes for seed in range(200) for each in draw(Random(seed))]
        assert 0.45 < np.mean(causes) < 0.55
    tested = [each for group in corpus if "test-" in group.brief for each in examples(group)]
    assert tested and not any(trained_on(*each.pair) for each in tested)


def test_public_rows_are_found_by_hash_in_their_authors_formats():
    stories = ["Ice melts.", "Wax softens.", "Dogs bark.", "Snow thaws."]
    Path("a.json").write_text(json.dumps([{"source": stories[0], "choices": stories[1:3]}]))
    with Path("b.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("source_paragraph", "other"), (stories[0], "Snow\nthaws.")])
    lines = [
        f"arn-clear,test,0,{story_hash(stories[0])},{story_hash(each)},,1,0\n"
        for each in stories[1:]
    ]
    Path("rows.csv").write_text(LISTING_HEADER + "".join(lines))

    found = read_public(Path("rows.csv"), [Path("a.json"), Path("b.csv")])

    assert [row.example.target.text for row in found] == stories[1:]
    with pytest.raises(A3EError, match="stories of arn-clear that were not found"):
        read_public(Path("rows.csv"), [Path("a.json")])


def test_a_confidence_is_trusted_only_where_enough_rows_bear_it_out():
    confidence, right = np.linspace(1, 0.5, 200), np.arange(200) < 100

    assert 0.73 < review_threshold(confidence, right) < 0.75
    assert review_threshold(confidence[:10], right[:10]) == float("inf")


def test_evidence_is_scored_against_the_gold():
    item = {"base": ["a", "b"], "links": [[0, 0], [1, 1]], "swap_at": 1, "change_at": 0}
    item |= dict.fromkeys(["analogy", "swapped", "changed"], ("c", "d"))
    item |= {"entities": [[["fox"], ["bank", "lender"]], [["hen"], ["firm"]]]}
    links = [JudgedLink(1, [1], "similar", ""), JudgedLink(2, [1, 2], "dissimilar", "")]
    said = Judgement(
        [("Fox", "lender")], links, Label.FALSE_ANALOGY, {}, 0, False, None, "", "", ""
    )

    swapped = dict(broken_figures([item], lambda pairs: [said]))["swapped"]

    assert (swapped["passed"], swapped["sentence marked"]) == (0, 1)
    assert (swapped["links F1"], swapped["entities F1"]) == pytest.approx((4 / 5, 2 / 3))


def test_one_command_trains_and_goes_on_where_it_stopped(monkeypatch):
    written("\n".join(GROUP.replace("repaid", f"repaid {number}") for number in range(40)))
    written(PROVERBS, "proverbs/01.txt")
    for name in ("families.jsonl", "left-out-calibration.jsonl", "public-rows.csv"):
        Path(name).touch()
    monkeypatch.setattr(tuning, "_TOKENS_PER_STEP", 1)
    recipe = shipped.Recipe(1000, {"marked-short": 1, "proverbs": 1}, {"marked-short": 2})
    monkeypatch.setattr(shipped, "RECIPES", dict.fromkeys(shipped.RECIPES, recipe))

    def train(scale):
        done = CliRunner().invoke(main, ["train", "--corpus", ".", "--scale", scale])
        assert done.exit_code == 0, done.exception
        return torch.load("trained/english.pt")

    first, second = train("0.001"), train("0.01")
    assert first["step"] == second["step"] == 1
    assert all(each.isfinite().all() and each.any() for each in first["weights"].values())
    assert len(first["weights"]["proverbs"]) == 2
    assert all(each.equal(second["weights"][name]) for name, each in first["weights"].items())
    assert len(list(Path("trained").glob("adapter-*"))) >= 2
    assert Path("trained/heads.safetensors").exists()


def test_a_models_own_labels_never_spare_more_pairs_from_review():
    animals = ["fox", "owl", "hen", "wolf", "crab", "mole", "swan", "toad", "elk", "bee"]
    targets = ["A miser hid his gold.", "It rained on the roof.", "A thief found the key."]
    pairs = [Pair(f"The {animal} hid its food.", text) for animal in animals for text in targets]
    model = EmbeddedModel()
    labels = [asyncio.run(model.ask([base], [target])).label for base, target in pairs]

    result = fit_model(list(zip(pairs, labels, strict=True)), own=pairs)

    assert result.before.accuracy == 1 and result.after.sure <= result.before.sure + 1 / 30
