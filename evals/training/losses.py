"""What the cross-encoder is taught: the label, and all else that the corpus's marks say."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from a3e.models.embedded import cross_encoder as outputs
from a3e.models.embedded.cross_encoder import Outputs, Tokens, match, means, pool, story_points

from .corpus import Sentence, Story
from .sampling import Edit, Example

WEIGHTS = {
    "entities": 0.35,
    "events": 0.35,
    "causes": 1.0,
    "ranking": 0.5,
    "proverbs": 0.25,
    "points": 0.3,
    "sentences": 0.5,
    "misplaced": 0.5,
    "tags": 0.9,
    "links": 0.12,
    "coreference": 0.16,
    "partners": 0.2,
    "roles": 0.2,
}


Losses = dict[str, Tensor]


class Proverbs(NamedTuple):
    """A learnt vector for each proverb, near which the points of its stories should lie.

    A pair's label is one bit. Naming a story's proverb among hundreds teaches far more.
    """

    rows: Mapping[str | None, int]
    vectors: Tensor

    def loss(self, example: Example, points: Tensor) -> Tensor:
        logits = outputs.proverb_logits(points, self.vectors)
        truth = torch.tensor([self.rows[story.proverb] for story in example[:2]])
        return functional.cross_entropy(logits, truth)


def contrast_losses(
    contrast: Sequence[Example],
    tokens: Sequence[Tokens],
    read: Sequence[Outputs],
    proverbs: Proverbs,
) -> list[Losses]:
    """Each example's losses. The last also holds the margin of an analogy over its contrast."""
    losses, causes, likeness = [], {}, {}
    for example, own, output in zip(contrast, tokens, read, strict=True):
        sentences = list(pairwise(own.edges))
        logits = pool(scores := means(output.scores, sentences))
        known = zip(example.truth._fields, logits, example.truth, strict=True)
        losses.append({n: _binary(logit, truth) for n, logit, truth in known if truth is not None})
        if example.truth.causes:
            losses[-1]["causes"] += (1 - example.certainty) * logits[outputs.CAUSES]
        points = story_points(own, output)
        likeness[example.truth.events] = outputs.POINT_SHARPNESS * points[0] @ points[1]
        if example.base.proverb:
            losses[-1]["proverbs"] = proverbs.loss(example, points)
        causes[example.truth.causes] = logits[outputs.CAUSES]
        if example.is_aligned:
            losses[-1] |= _sentence_losses(example, scores, means(output.vectors, sentences))
            losses[-1] |= _mention_losses(example, own, output)
    if len(causes) == 2:
        losses[-1]["ranking"] = 2 * functional.softplus(causes[False] - causes[True])
    if True in likeness and False in likeness:
        losses[-1]["points"] = functional.softplus(likeness[False] - likeness[True])
    return losses


def _sentence_losses(example: Example, scores: Tensor, vectors: Tensor) -> Losses:
    base, target = example.sentences
    broken = {edit.event for edit in example.breaks}
    sound = torch.tensor([not sentence.events & broken for sentence in base + target])
    links = match(vectors)[outputs.EVENT]
    across = ~_equal(torch.arange(len(sound)) < len(base))
    return {
        "sentences": _balanced(scores[:, outputs.CAUSES], sound),
        "links": _ranked(links, _linked(base + target), across),
    }


def _mention_losses(example: Example, tokens: Tokens, output: Outputs) -> Losses:
    base, target = example.sentences
    sentences = base + target
    places = [at for at, sentence in enumerate(sentences) for _ in sentence.mentions]
    spans = [span for at, s in enumerate(sentences) for span in _spans(s, tokens, at)]
    matches = match(means(output.vectors, spans))
    entities = _codes("".join(sentence.entities for sentence in sentences))
    roles = _codes("".join(map(_roles, example[:2], example.edits)))
    across = ~_equal(torch.tensor(places) < len(base))
    linked = _linked(sentences)[places][:, places]
    comparable = across & linked & (roles > 0) & (roles[:, None] > 0)
    within = ~across & ~torch.eye(len(spans), dtype=torch.bool)
    losses = {
        "tags": functional.cross_entropy(output.tags, _tags(spans, tokens.edges[-1])),
        "coreference": _ranked(matches[outputs.ENTITY], _equal(entities), within),
        "partners": _ranked(matches[outputs.PARTNER], _equal(entities), across),
        "roles": _ranked(matches[outputs.ROLE], _equal(roles), comparable),
    }
    if all(edit.is_swap for edit in example.breaks):
        swapped = {edit.event for edit in example.breaks}
        misplaced = torch.tensor([bool(sentences[at].events & swapped) for at in places])
        if (moved := entities[(roles > 0) & (roles != entities)]).numel():
            misplaced &= torch.isin(entities, moved)
        losses["misplaced"] = _balanced(
            means(output.scores, spans)[:, outputs.MISPLACED], misplaced
        )
    return losses


def _roles(story: Story, edit: Edit | None) -> str:
    """For each mention, the entity that has its role in the unedited plot; a NUL if unknown."""
    roles = ""
    for sentence in story.sentences:
        if not edit or edit.event not in sentence.events:
            roles += sentence.entities
            continue
        before, after = sentence.entities, edit.sentence.entities
        moved = {frozenset(pair) for pair in zip(before, after, strict=False) if len(set(pair)) > 1}
        exchanged = edit.is_swap and len(before) == len(after) and len(moved) == 1
        roles += after if edit.is_harmless else before if exchanged else "\0" * len(after)
    return roles


def _spans(sentence: Sentence, tokens: Tokens, at: int) -> list[tuple[int, int]]:
    """The rows of each mention's tokens."""
    offsets, first = tokens.encodings[at].offsets, tokens.edges[at]
    spans = []
    for mention in sentence.mentions:
        start = min(sum(end <= mention.start for _, end in offsets), len(offsets) - 1)
        end = sum(begin < mention.end for begin, _ in offsets)
        spans.append((first + start, first + max(end, start + 1)))
    return spans


def _tags(spans: list[tuple[int, int]], rows: int) -> Tensor:
    tags = [outputs.OUTSIDE] * rows
    for start, end in spans:
        tags[start:end] = [outputs.BEGINS] + [outputs.CONTINUES] * (end - start - 1)
    return torch.tensor(tags)


def _ranked(logits: Tensor, truth: Tensor, counted: Tensor) -> Tensor:
    """In each row, the true cells should be above zero and the others below (Su et al. 2022)."""
    sides = torch.stack([counted & truth, counted & ~truth])
    margins = torch.stack([-logits, logits]).masked_fill(~sides, -1e4)
    return functional.softplus(margins.logsumexp(-1)).sum() / counted.any(1).sum().clamp(min=1)


def _binary(logits: Tensor, truth: Tensor | bool) -> Tensor:
    return functional.softplus(logits * (1.0 - 2.0 * truth))


def _balanced(logits: Tensor, truth: Tensor) -> Tensor:
    """The rarer answer, such as one broken sentence in ten, counts as much as the other."""
    return (_binary(logits, truth) / torch.where(truth, truth.sum(), (~truth).sum())).sum()


def _codes(letters: str) -> Tensor:
    return torch.tensor(list(map(ord, letters)))


def _equal(values: Tensor) -> Tensor:
    return values == values[:, None]


def _linked(sentences: list[Sentence]) -> Tensor:
    return torch.tensor([[bool(s.events & other.events) for other in sentences] for s in sentences])
