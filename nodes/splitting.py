"""Numbering the sentences in code, so that a model never has to echo a story."""

from a3e.schema import Item
from a3e.stimuli import split_sentences


def split_stories(pair: Item) -> Item:
    return {
        "base_sentences": split_sentences(pair["base"]),
        "target_sentences": split_sentences(pair["target"]),
    }
