"""The sentence encoder, which reads each story on its own and only once."""

from collections.abc import Iterator

import torch
from tokenizers import Encoding
from torch import Tensor

from .hardware import Hardware
from .hub import ENCODER
from .memory import Memory
from .reading import Reading, Sentences
from .transformer import Bert

_START, _END = 101, 102
_PIECE = 254
_STORIES_REMEMBERED = 4096


class Encoder:
    def __init__(self, hardware: Hardware) -> None:
        self._network = Bert(ENCODER, hardware)
        self._tokenizer = ENCODER.tokenizer()
        self.read = Memory(self._read, _STORIES_REMEMBERED)

    def _read(self, stories: list[Sentences]) -> Iterator[Reading]:
        texts = {sentence: None for story in stories for sentence in story}
        encodings = {text: self._tokenizer.encode(text, add_special_tokens=False) for text in texts}
        states = dict(zip(texts, self._states(list(encodings.values())), strict=True))
        for story in stories:
            yield Reading.of(story, [encodings[s] for s in story], [states[s] for s in story])

    def _states(self, encodings: list[Encoding]) -> list[Tensor]:
        """Each sentence's token states. One that is too long for the model is read in pieces."""
        pieces = [
            (sentence, [_START, *each.ids[start : start + _PIECE], _END])
            for sentence, each in enumerate(encodings)
            for start in range(0, len(each) or 1, _PIECE)
        ]
        read: dict[int, Tensor] = {}
        for batch, width in self._network.hardware.batches([len(ids) for _, ids in pieces]):
            states = self._network([pieces[index][1] for index in batch], width)[-1]
            read.update(zip(batch, states.float().cpu(), strict=True))
        parts: list[list[Tensor]] = [[] for _ in encodings]
        for index, (sentence, ids) in enumerate(pieces):
            parts[sentence].append(read[index][1 : max(2, len(ids) - 1)])
        return [torch.cat(part) for part in parts]
