"""Judge the events and the causes, give each link a verdict, and say how sure the label is."""

from torch import Tensor

from a3e.models import embedded
from a3e.schema import Item, Label

from ..relational_alignment import spell_out_links
from .asking import log_odds
from .stories import doubt_about


def align_relations(pair: Item, comparison: embedded.Comparison, heads: embedded.Heads) -> Item:
    logits, doubt = log_odds(pair, comparison, heads), doubt_about(pair, comparison)
    chances = dict(
        zip(embedded.LABELS, embedded.log_probabilities(logits).exp().tolist(), strict=True)
    )
    label = max(chances, key=chances.__getitem__)
    assurance = embedded.assurance(chances[label], (pair["base"], pair["target"]))
    # Shifted so that the sentences' scores pool to the final judgements, and cannot belie them.
    sentences = comparison.scores.sentences + (logits - comparison.scores.logits)
    return {
        "events_similar": label.judgements.events_similar,
        "causes_similar": label.judgements.causes_similar,
        "probabilities": {each.value: round(chance, 4) for each, chance in chances.items()},
        "needs_review": bool(doubt) or assurance < heads.sure_from,
        "mapping": spell_out_links(pair, [_verdict(pair, sentences, *at) for at in pair["links"]]),
    } | _reasons(pair, label, logits, sentences, doubt)


def _verdict(pair: Item, sentences: Tensor, base: int, targets: list[int]) -> Item:
    offset = len(pair["base_sentences"])
    _, events, causes = sentences[[base - 1, *(offset + each - 1 for each in targets)]].sigmoid().T
    event, cause = float(events.mean()), float(causes.min())
    if event < 0.5:
        return {"verdict": "irrelevant", "reason": f"not the same event (match {event:.2f})"}
    verdict, part = ("similar", "the same") if cause >= 0.5 else ("dissimilar", "another")
    return {"verdict": verdict, "reason": f"{part} part in the chain of causes (match {cause:.2f})"}


def _reasons(
    pair: Item, label: Label, logits: Tensor, sentences: Tensor, doubt: str | None
) -> Item:
    _, events, causes = logits.sigmoid().tolist()
    matched = label.judgements.events_similar
    on_events = f"probability of a match {events:.2f}"
    if events >= 0.5 and not matched:
        on_events += ", but split between two labels, each less likely than this one"
    on_causes = f"probability of a match {causes if matched else events * causes:.2f}"
    if matched and not label.is_analogy:
        texts = pair["base_sentences"] + pair["target_sentences"]
        weakest = texts[int(sentences[:, embedded.CAUSES].argmin())]
        on_causes += f', lowest at "{weakest.rstrip(".")}"'
    note = f". Review it, because {doubt}" if doubt else ""
    return {"events_reason": on_events, "causes_reason": on_causes + note}
