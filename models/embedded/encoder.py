"""The sentence encoder, which reads each story on its own and only once."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from tokenizers import Encoding
from torch import Tensor
from torch.nn.functional import normalize

from .hardware import Hardware
from .hub import ENCODER
from .judge import Sentences
from .transformer import Bert
from .words import Word, content_words

_START, _END = 101, 102
_PIECE = 254
_STORIES_REMEMBERED = 2048


class Reading(NamedTuple):
    """A story's unit vectors: one for each sentence, and one for each distinct content word."""

    sentences: Tensor
    words: Tensor
    spellings: list[str]
    nouns: dict[int, list[int]]
    """The words that seem to name a character or an object, and the sentences that each is in."""

    @property
    def gist(self) -> Tensor:
        return normalize(self.sentences.mean(0), dim=0)


class Encoder:
    def __init__(self, hardware: Hardware) -> None:
        self._network = Bert(ENCODER, hardware)
        self._tokenizer = ENCODER.tokenizer()
        self._remembered: OrderedDict[tuple[str, ...], Reading] = OrderedDict()

    def read(self, stories: Sequence[Sentences]) -> list[Reading]:
        keys = list(map(tuple, stories))
        new = [key for key in dict.fromkeys(keys) if key not in self._remembered]
        self._remembered.update(zip(new, self._read_new(new), strict=True))
        readings = [self._remembered[key] for key in keys]
        for key in keys:
            self._remembered.move_to_end(key)
        while len(self._remembered) > _STORIES_REMEMBERED:
            self._remembered.popitem(last=False)
        return readings

    def _read_new(self, stories: Sequence[Sentences]) -> list[Reading]:
        texts = list(dict.fromkeys(sentence for story in stories for sentence in story))
        encodings = [self._tokenizer.encode(text, add_special_tokens=False) for text in texts]
        encoded = dict(
            zip(texts, zip(encodings, self._states(encodings), strict=True), strict=True)
        )
        return [_reading(story, encoded) for story in stories]

    def _states(self, encodings: list[Encoding]) -> list[Tensor]:
        """Each sentence's token states. One that is too long for the model is read in pieces."""
        pieces = [
            (sentence, [_START, *each.ids[start : start + _PIECE], _END])
            for sentence, each in enumerate(encodings)
            for start in range(0, len(each) or 1, _PIECE)
        ]
        read: dict[int, Tensor] = {}
        for batch, width in self._network.hardware.batches([len(ids) for _, ids in pieces]):
            states = self._network([pieces[index][1] for index in batch], width).float().cpu()
            read.update(zip(batch, states, strict=True))
        parts: list[list[Tensor]] = [[] for _ in encodings]
        for index, (sentence, ids) in enumerate(pieces):
            parts[sentence].append(read[index][1 : max(2, len(ids) - 1)])
        return [torch.cat(part) for part in parts]


def _reading(story: Sentences, encoded: dict[str, tuple[Encoding, Tensor]]) -> Reading:
    sentences = torch.stack([encoded[text][1].mean(0) for text in story])
    mentions: dict[str, list[tuple[int, Word]]] = {}
    for at, text in enumerate(story):
        for word in content_words(text):
            mentions.setdefault(word.text.lower(), []).append((at, word))
    firsts = [each[0] for each in mentions.values()]
    words = [_vector(word, *encoded[story[at]]) for at, word in firsts]
    nouns = {
        index: [at for at, _ in each]
        for index, each in enumerate(mentions.values())
        if any(word.is_noun for _, word in each)
    }
    vectors = torch.stack(words) if words else sentences[:0]
    return Reading(normalize(sentences), normalize(vectors), [w.text for _, w in firsts], nouns)


def _vector(word: Word, encoding: Encoding, states: Tensor) -> Tensor:
    first = encoding.char_to_token(word.start) or 0
    last = encoding.char_to_token(word.start + len(word.text) - 1) or first
    return states[first] if first == last else states[first : last + 1].mean(0)
