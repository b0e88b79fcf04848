"""A story as vectors, made from the token states of either network."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from tokenizers import Encoding
from torch import Tensor

from .words import Word, content_words

Sentences = tuple[str, ...]
Stories = tuple[Sentences, Sentences]


class Reading(NamedTuple):
    sentences: Tensor
    nouns: Tensor
    """A vector for each distinct word that seems to name a character or an object."""
    names: list[str]
    mentions: Tensor
    """How often each of those words occurs."""
    words: frozenset[str]

    @classmethod
    def of(cls, story: Sentences, encodings: Sequence[Encoding], states: Sequence[Tensor]) -> Self:
        """`encodings` and `states` hold each sentence's tokens."""
        mentions = _mentions(story)
        nouns = [each for each in mentions.values() if any(word.is_noun for _, word in each)]
        sentences = torch.stack([each.mean(0) for each in states])
        vectors = [
            torch.cat([_tokens(word, encodings[at], states[at]) for at, word in each]).mean(0)
            for each in nouns
        ]
        return cls(
            sentences,
            torch.stack(vectors) if vectors else sentences[:0],
            [each[0][1].text for each in nouns],
            torch.tensor([float(len(each)) for each in nouns]),
            frozenset(mentions),
        )


def _mentions(story: Sentences) -> dict[str, list[tuple[int, Word]]]:
    mentions: dict[str, list[tuple[int, Word]]] = {}
    for at, sentence in enumerate(story):
        for word in content_words(sentence):
            mentions.setdefault(word.text.lower(), []).append((at, word))
    return mentions


def _tokens(word: Word, encoding: Encoding, states: Tensor) -> Tensor:
    first = encoding.char_to_token(word.start) or 0
    last = encoding.char_to_token(word.start + len(word.text) - 1) or first
    return states[first : last + 1]
