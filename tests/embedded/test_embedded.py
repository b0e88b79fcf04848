"""The shipped embedded model, through the library's face."""

import os
import re

import pytest
from support import ROOT, SHARED, a3e, needs_shared, read_jsonl, write_jsonl

from a3e import Annotator, Label
from a3e.evals.training.corpus import read_groups
from a3e.evals.training.sampling import example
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


def test_swapped_roles_break_an_analogy_and_the_reason_names_them(annotator):
    base = (
        "A farmer borrowed money from a bank. The farmer missed three payments. "
        "So the bank seized the farmer's tractor."
    )
    start = "A student borrowed books from a library. The student missed three due dates. So the "
    ends = ["library seized the student's card.", "student seized the library's card."]

    sound, swapped = annotator.annotate_many([(base, start + end) for end in ends])

    assert sound.label.is_analogy and not swapped.label.is_analogy
    assert [link.verdict for link in swapped.mapping] == ["similar", "similar", "dissimilar"]
    assert re.search("(bank is library|farmer is student), but here", swapped.reason)


def test_a_word_for_word_parallel_is_an_analogy(annotator):
    frame = "The {0} raised the {1}, so the {2}. The {0} was ruined."
    base = frame.format("landlord", "rent", "tenants left")
    annotation = annotator.annotate(base, frame.format("king", "taxes", "peasants fled"))

    assert annotation.label.is_analogy
    assert [link.verdict for link in annotation.mapping] == ["similar", "similar"]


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
    ("story", "language"),
    [
        ("狐狸看见院子里有一只母鸡。它向母鸡跑去，母鸡却飞走了。", "zh"),
        ("Лиса увидела во дворе курицу и побежала к ней.", "ru"),
        ("Die Frau war müde, also ging sie nach Hause.", "de"),
        ("La niña no quiso comer y su madre se enfadó.", "es"),
        ("Het was een koude dag en we hadden geen jas.", "nl"),
        (f"{BASE} {BASE} Ensuite elle ferma doucement la porte derrière elle.", "fr"),
    ],
)
def test_another_language_is_judged_and_an_untested_one_needs_review(annotator, story, language):
    annotation = annotator.annotate(BASE, story)

    assert language in languages(tuple(split_sentences(story))) and annotation.label
    untested = f"not been tested in a story's language ({language})" in annotation.reason
    assert untested == (language in ("nl", "fr")) and (annotation.needs_review or not untested)


def test_it_labels_other_languages_far_better_than_chance(annotator):
    groups = list(read_groups(ROOT / "corpus" / "test-languages" / "01.txt"))[::4]
    pairs = [example(group.stories[0], target) for group in groups for target in group.stories[1:]]
    annotations = annotator.annotate_many([each.pair for each in pairs])

    right = [each.truth.allows(said.label) for each, said in zip(pairs, annotations, strict=True)]
    assert sum(right) > 0.5 * len(right)


def test_no_story_of_the_corpus_is_taken_for_another_language():
    families = read_jsonl(ROOT / "corpus" / "families.jsonl")[::4]
    stories = [tuple(split_sentences(s["text"])) for each in families for s in each["stories"]]
    assert set(map(languages, stories)) == {frozenset({"en"})}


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

    assert known("storyanalogy") >= 552 and known("parallelparc_silver") >= 498
    assert known("gentner") == 0 and known("parallelparc") < 279 / 3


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
