"""Structure-mapping's rule, on outputs that are made by hand."""

import re

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

from a3e.models.embedded import cross_encoder as outputs
from a3e.models.embedded.entities import EntityMapping
from a3e.models.embedded.language import head_word

PARTS = {"bank": 0, "farmer": 1, "library": 0, "student": 1}
BASE = ("farmer owed bank", "farmer dodged bank", "bank punished farmer")


def mapping(target):
    """A perfect network's: each sentence's first word is its agent, and its last its patient."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokens = outputs.Tokens((BASE, target), tokenizer.encode_batch(BASE + target), False)
    words = re.findall(r"\w+", " ".join(BASE + target))
    tags, vectors = torch.zeros(len(words), 3), torch.zeros(len(words), 4, outputs.VECTOR_SIZE)
    for at, word in enumerate(words):
        tags[at, outputs.BEGINS if word in PARTS else outputs.OUTSIDE] = 9
        vectors[at, [outputs.ENTITY, outputs.PARTNER], PARTS.get(word, 2)] = 1
        vectors[at, outputs.ROLE, at % 3] = 1
    read = outputs.Outputs(torch.zeros(len(words), 4), tags, vectors.flatten(1), *[None] * 3)
    return EntityMapping(tokens, read, np.eye(3, dtype=np.float32), english=True)


def test_a_mapping_that_holds_everywhere_has_no_conflict():
    found = mapping(("student owed library", "student dodged library", "library punished student"))

    assert found.pairs() == [("farmer", "student"), ("bank", "library")]
    assert not list(found.conflicts())


def test_a_swap_conflicts_in_its_own_sentence_and_leaves_the_mapping():
    found = mapping(("student owed library", "student dodged library", "student punished library"))

    assert found.pairs() == [("farmer", "student"), ("bank", "library")]
    assert [(round(each.strength), *each[1:]) for each in found.conflicts()] == [
        (1, 2, "bank", "library", "student"),
        (1, 2, "farmer", "student", "library"),
    ]


@pytest.mark.parametrize(
    ("phrase", "head"),
    [
        ("the old keeper of the bridge", "keeper"),
        ("My mother-in-law's", "mother-in-law"),
        ("my", "I"),
        ("The", ""),
    ],
)
def test_an_english_entity_is_named_by_its_head(phrase, head):
    assert head_word(phrase) == head
