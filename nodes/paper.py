"""The published method and the baselines, which answer in free text.

The model splits the stories itself, and the label comes from counts of its links.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from langgraph.runtime import Runtime

from a3e.errors import RowError
from a3e.models.replies import Fallback
from a3e.prompts.loader import Prompt
from a3e.schema import Item, Label

from .conclusion import conclude, error_in
from .paper_replies import (
    Similarity,
    groups_fallback,
    label_fallback,
    links_fallback,
    read_groups,
    read_label,
    read_links,
    read_reasons,
    read_similarity,
    similarity_fallback,
)
from .sentence_mapping import pair_of, sentences_of
from .state import Context, PairState

T = TypeVar("T")

MAX_TOKENS = 2048
"""The paper's limit on a reply."""


class Counts(NamedTuple):
    similar: int = 0
    dissimilar: int = 0
    irrelevant: int = 0


async def analyse_entities(state: PairState, runtime: Runtime[Context]) -> PairState:
    """Whether background, roles and plot are alike, and whether the stories share words."""
    found, _ = await _ask("entity_analysis", state, runtime, read_similarity, similarity_fallback)
    return {"similarity": found._asdict()}


async def map_sentences(state: PairState, runtime: Runtime[Context]) -> PairState:
    """Have the model split the stories and pair their sentences."""
    fallback = partial(links_fallback, sentences=sum(map(len, sentences_of(state))))
    links, _ = await _ask("sentence_mapping", state, runtime, read_links, fallback)
    return {"sentence_pairs": links}


async def align_relations(state: PairState, runtime: Runtime[Context]) -> PairState:
    """Sort the links into a similar, a dissimilar and an irrelevant group."""
    links = state["sentence_pairs"]
    read = partial(read_groups, links=len(links))
    fallback = partial(groups_fallback, links=len(links))
    verdicts, text = await _ask("relational_alignment", state, runtime, read, fallback, links=links)
    reasons = read_reasons(text)
    mapping = [
        {"base": base, "target": target}
        | _numbers_of(base, target, state)
        | _judged(verdicts.get(at), reasons.get(at, ""))
        for at, (base, target) in enumerate(links, 1)
    ]
    return {"mapping": mapping, "counts": dict(Counter(verdicts.values()))}


async def conclude_by_count(state: PairState, runtime: Runtime[Context]) -> PairState:
    if error_in(state):
        return await conclude(state, runtime)
    similarity, counts = Similarity(**state["similarity"]), Counts(**state["counts"])
    alike = [name.replace("_", " ") for name, holds in similarity._asdict().items() if holds]
    links = ", ".join(f"{count} {verdict}" for verdict, count in counts._asdict().items())
    reason = f"Shared: {', '.join(alike) or 'nothing'}. Links: {links}."
    return await conclude(state | _judgements(count_rule(similarity, counts), reason), runtime)


async def ask_for_label(
    state: PairState, runtime: Runtime[Context], *, reasoning: bool, examples: int
) -> PairState:
    """A baseline: the label outright, with or without reasoning and worked examples."""
    label, text = await _ask(
        "label", state, runtime, read_label, label_fallback, reasoning=reasoning, examples=examples
    )
    return _judgements(label, text or f"Label: {label}")


def count_rule(similarity: Similarity, counts: Counts) -> Label:
    if not any(counts):
        raise RowError("there are no links to count")
    background, role, plot, common_words = similarity
    similar, dissimilar, irrelevant = counts
    entities = background or role
    events = similar > (dissimilar + irrelevant) / 2 or (background and role and plot)
    causes = dissimilar == 0 and similar >= irrelevant / 2
    if events:
        return Label.from_judgements(entities, events, causes)
    if entities or common_words:
        return Label.MERE_APPEARANCE
    # Shared causes without shared events are not in the paper's table, and so an anomaly.
    return Label.FALSE_ANALOGY if plot and not causes else Label.ANOMALY


async def _ask(
    stage: str,
    state: PairState,
    runtime: Runtime[Context],
    read: Callable[[str], T],
    fallback: Callable[[Prompt], Fallback[T]],
    **more: object,
) -> tuple[T, str]:
    """The answer, and the last finished free text, which holds the model's reasons."""
    model, prompts, texts = runtime.context.model, runtime.context.prompts, [""]

    def parse(text: str) -> T:
        texts.append(text)
        return read(text)

    question = prompts[stage].render(**pair_of(state)._asdict(), **more)
    request = model.request(question, max_tokens=MAX_TOKENS, sample=state.get("vote_number", 0))
    return await model.ask_text(request, parse, fallback(prompts["retry_as_json"])), texts[-1]


def _judgements(label: Label, reason: str) -> PairState:
    entities, events, causes = label.judgements
    return {
        "entities_similar": entities,
        "events_similar": events,
        "causes_similar": causes,
        "reason": reason,
    }


def _numbers_of(base: str | None, target: str | None, state: PairState) -> Item:
    """The numbers of the sentences that the model quoted whole."""
    bases, targets = (
        [at for at, each in enumerate(sentences, 1) if each.rstrip(".。") in (quoted or "")]
        for quoted, sentences in zip((base, target), sentences_of(state), strict=True)
    )
    return {"base_number": bases[0] if bases else None, "target_numbers": targets}


def _judged(verdict: str | None, reason: str) -> Item:
    if verdict is None:
        return {"verdict": "irrelevant", "reason": "put in no group, and so not counted"}
    return {"verdict": verdict, "reason": reason}
