"""The shipped embedded model, through the library's face."""

import os

import pytest
from support import ROOT, SHARED, a3e, needs_shared, read_jsonl, write_jsonl

from a3e import Annotator, Label
from a3e.models.embedded.fitted import trained_on
from a3e.models.embedded.language import languages
from a3e.stimuli.pairs import split_sentences

BASE = (
    "A miller let a stray cat sleep in his loft out of pity. The cat killed the mice that had been "
    "eating his grain. As a result he had flour to sell all winter."
)
ANALOGY = (
    "A librarian let a lonely student stay after hours out of kindness. The student repaired the "
    "computers that had been losing her records. As a result she passed the inspection in spring."
)
OTHER_CAUSE = (
    "A miller let a stray cat sleep in his loft out of pity. The cat ignored the mice that had "
    "been eating his grain. As a result he had no flour to sell all winter."
)


@pytest.fixture(scope="module")
def annotator():
    with Annotator() as opened:
        yield opened


def test_it_labels_a_left_out_source_far_better_than_chance_and_knows_when(annotator):
    rows = read_jsonl(ROOT / "corpus" / "left-out-test.jsonl")[:48]
    marks = [
        (annotation.label == row["label"], annotation.needs_review)
        for row, annotation in zip(rows, annotator.annotate_many(rows), strict=True)
    ]
    sure = [right for right, needs_review in marks if not needs_review]
    assert sum(right for right, _ in marks) / len(marks) > 0.7
    assert len(sure) > 0.3 * len(marks) and sum(sure) >= 0.9 * len(sure)


@pytest.mark.xfail(reason="the first adapter was not taught entities")
def test_an_analogy_comes_with_its_roles_and_aligned_sentences(annotator):
    annotation = annotator.annotate(BASE, ANALOGY)

    assert annotation.label == Label.TRUE_ANALOGY
    assert {("miller", "librarian"), ("cat", "student")} <= {
        (each.base, each.target) for each in annotation.entities
    }
    aligned = zip(split_sentences(BASE), split_sentences(ANALOGY), strict=True)
    assert [(link.base, link.target) for link in annotation.mapping] == list(aligned)
    assert sum(annotation.probabilities.values()) == pytest.approx(1, abs=1e-3)
    assert annotation.confidence == max(annotation.probabilities.values())


def test_other_causes_are_traced_to_a_sentence_that_changed(annotator):
    annotation = annotator.annotate(BASE, OTHER_CAUSE)

    assert annotation.label == Label.SURFACE_SIMILAR
    assert "dissimilar" in [link.verdict for link in annotation.mapping[1:]]
    causes = annotation.reason.partition("Causes differ")[2]
    assert "but the target has" in causes and "out of pity" not in causes


def test_a_story_is_literally_similar_to_itself(annotator):
    assert annotator.annotate(BASE, BASE).label == Label.LITERALLY_SIMILAR


def test_which_story_is_the_base_does_not_matter(annotator):
    there, back = annotator.annotate_many([(BASE, ANALOGY), (ANALOGY, BASE)])
    assert there.probabilities == pytest.approx(back.probabilities, abs=0.02)


def test_a_long_story_is_read_to_its_end_and_needs_review(annotator):
    long = " ".join(f"On day {day} the ferry crossed the grey river again." for day in range(130))
    sinking, sold = annotator.annotate_many(
        [(f"{long} {end}", BASE) for end in ("Then it sank.", "Then it was sold at a profit.")]
    )

    assert sinking.needs_review and "compared in 2 parts" in sinking.reason
    assert "Then it sank." in [link.base for link in sinking.mapping]
    assert sinking.probabilities != sold.probabilities


@pytest.mark.parametrize(
    ("story", "doubt"),
    [
        ("Rain fell.", "only a few words"),
        ("It was so.", "only a few words"),
        ("apple table green run seven", "a list of words"),
        ("the dog ran and the cat hid and " * 40, None),
        ("The dog barked at the moon. \u200b\u200b. [SEP] [CLS] It was a long night.", None),
    ],
)
def test_odd_text_gets_a_label_and_any_doubt_is_named(annotator, story, doubt):
    annotation = annotator.annotate(story, BASE)
    assert annotation.status == "ok"
    assert doubt is None or (annotation.needs_review and doubt in annotation.reason)


@pytest.mark.parametrize(
    "story",
    [
        "狐狸看见院子里有一只母鸡。它向母鸡跑去，母鸡却飞走了。",
        "Лиса увидела во дворе курицу и побежала к ней.",
        "Le renard a vu une poule dans la cour. Il a couru vers elle, mais elle s'est envolée.",
        "Die Frau war müde, also ging sie nach Hause.",
        "La niña no quiso comer y su madre se enfadó.",
        "Het was een koude dag en we hadden geen jas.",
    ],
)
def test_another_language_fails_its_own_row_and_says_why(annotator, story):
    foreign, english = annotator.annotate_many([(BASE, story), (BASE, ANALOGY)])

    assert (foreign.status, foreign.label, english.status) == ("failed", None, "ok")
    assert "story does not seem to be in English" in foreign.error


def test_no_story_of_the_corpus_is_taken_for_another_language():
    families = read_jsonl(ROOT / "corpus" / "families.jsonl")
    stories = [tuple(split_sentences(s["text"])) for each in families for s in each["stories"]]
    assert set(map(languages, stories)) == {frozenset({"en"})}


@needs_shared
def test_gentner_in_chinese_gets_no_guess(annotator):
    rows = read_jsonl(SHARED / "analogies" / "gentner_zh.jsonl")
    assert {annotation.status for annotation in annotator.annotate_many(rows)} == {"failed"}


def test_training_pairs_are_known_in_either_direction_and_left_out_ones_are_not():
    one, other = (s["text"] for s in read_jsonl(ROOT / "corpus/families.jsonl")[1]["stories"][:2])
    left_out = read_jsonl(ROOT / "corpus" / "left-out-test.jsonl")

    assert trained_on(one, other) and trained_on(f" {other}\n", one.upper())
    assert not any(trained_on(row["base"], row["target"]) for row in left_out)
    assert not trained_on(one, "")


@needs_shared
def test_public_training_rows_are_known_and_validation_rows_are_not():
    def known(name):
        rows = read_jsonl(SHARED / "analogies" / f"{name}.jsonl")
        return sum(trained_on(row["base"], row["target"]) for row in rows)

    assert known("storyanalogy") == 736 and known("parallelparc_silver") >= 498
    assert known("gentner") == known("parallelparc") == 0


def test_once_the_weights_are_cached_it_needs_neither_the_hub_nor_transformers(annotator):
    expected = annotator.annotate(BASE, ANALOGY)
    write_jsonl("pairs.jsonl", [{"base": BASE, "target": ANALOGY}])
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPROFILEIMPORTTIME": "1"}

    done = a3e("annotate", "pairs.jsonl", env=offline)

    assert read_jsonl("pairs.annotated.jsonl")[0]["annotation"]["label"] == expected.label
    assert " torch\n" in done.stderr and " transformers\n" not in done.stderr


def test_without_the_weights_or_a_network_the_error_says_what_to_do(tmp_path):
    write_jsonl("pairs.jsonl", [{"base": BASE, "target": ANALOGY}])
    bare = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    assert "Cannot download" in a3e("annotate", "pairs.jsonl", env=bare, status=2).stderr
