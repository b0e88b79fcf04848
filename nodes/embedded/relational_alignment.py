"""Read both stories together: the three judgements, how sure they are, and each link's verdict."""

from torch import Tensor

from a3e.models import embedded
from a3e.schema import Item

from ..relational_alignment import spell_out_links
from .stories import stories_of

_LONGEST_TRAINED = 15
_FEWEST_WORDS = 4
_IN_DOUBT = 0.25
"""Shrinks the log-odds of a pair unlike those calibrated on, lest a filter rule a label out."""


def align_relations(
    pairs: list[Item], model: embedded.EmbeddedModel, heads: embedded.Heads
) -> list[Item]:
    stories = stories_of(pairs)
    features = [pair["entity_features"] + pair["link_features"] for pair in pairs]
    return [
        _aligned(pair, seen, heads, _doubt(both, seen))
        for pair, both, seen in zip(pairs, stories, model.judge(stories, features), strict=True)
    ]


def _aligned(
    pair: Item, seen: embedded.Observation, heads: embedded.Heads, doubt: str | None
) -> Item:
    logits = heads.logits(seen.inputs) * (_IN_DOUBT if doubt else 1)
    if not logits.isfinite().all():
        return {"error": "relational alignment: the embedded model's scores are not numbers"}
    chances = embedded.log_probabilities(logits).exp()
    label = embedded.LABELS[int(chances.argmax())]
    # Shifted so that the sentences' scores pool to the final judgements, and cannot belie them.
    sentences = seen.scores.sentences + (logits - seen.scores.logits)
    return label.judgements._asdict() | {
        "probabilities": {
            each.value: round(chance, 4)
            for each, chance in zip(embedded.LABELS, chances.tolist(), strict=True)
        },
        "needs_review": bool(doubt) or float(chances.max()) < heads.sure_from,
        "mapping": spell_out_links(pair, [_verdict(pair, sentences, *at) for at in pair["links"]]),
        **_reasons(pair, logits, sentences, doubt),
    }


def _doubt(stories: embedded.Stories, seen: embedded.Observation) -> str | None:
    """Why the confidence, which was measured on other kinds of text, may not hold for this."""
    if seen.scores.windows > 1:
        return f"the stories are so long that they were compared in {seen.scores.windows} parts"
    if max(map(len, stories)) > 2 * _LONGEST_TRAINED:
        return "a story is far longer than those that the model learnt from"
    if min(len(" ".join(story).split()) for story in stories) < _FEWEST_WORDS:
        return "a story is only a few words long"
    if any(embedded.is_english(story) != "yes" for story in stories):
        return "part of a story may not be in English"
    return None


def _verdict(pair: Item, sentences: Tensor, base: int, targets: list[int]) -> Item:
    offset = len(pair["base_sentences"])
    _, events, causes = sentences[[base - 1, *(offset + each - 1 for each in targets)]].sigmoid().T
    event, cause = float(events.mean()), float(causes.min())
    if event < 0.5:
        return {"verdict": "irrelevant", "reason": f"not the same event (match {event:.2f})"}
    verdict, part = ("similar", "the same") if cause >= 0.5 else ("dissimilar", "another")
    return {"verdict": verdict, "reason": f"{part} part in the chain of causes (match {cause:.2f})"}


def _reasons(pair: Item, logits: Tensor, sentences: Tensor, doubt: str | None) -> Item:
    entities, events, causes = logits.sigmoid().tolist()
    texts = pair["base_sentences"] + pair["target_sentences"]
    linked = f"{len(pair['links'])} of {len(pair['base_sentences'])} base sentences linked"
    why = f"probability of a match {events * causes:.2f}"
    if events >= 0.5 > causes:
        why += f'; they part most at "{texts[int(sentences[:, 2].argmin())]}"'
    return {
        "entities_reason": f"probability of a match {entities:.2f}",
        "events_reason": f"probability of a match {events:.2f}, with {linked}",
        "causes_reason": f"{why}. Review it, because {doubt}" if doubt else why,
    }
