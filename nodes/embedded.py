"""The four stages on the embedded model, which reads a pair once and answers for all of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from langgraph.runtime import Runtime

from .conclusion import build_annotation
from .relational_alignment import build_mapping
from .sentence_mapping import sentences_of
from .state import Context, PairState, SentenceLink

if TYPE_CHECKING:
    from a3e.models.embedded.judgement import Judgement


async def analyse_entities(state: PairState, runtime: Runtime[Context]) -> PairState:
    judgement = await _ask(state, runtime)
    return {
        "entities": [{"base": base, "target": target} for base, target in judgement.entities],
        "entities_similar": judgement.label.judgements.entities_similar,
        "entities_reason": judgement.entities_reason,
    }


async def map_sentences(state: PairState, runtime: Runtime[Context]) -> PairState:
    judgement, (bases, targets) = await _ask(state, runtime), sentences_of(state)
    links = [SentenceLink(base=each.base, targets=list(each.targets)) for each in judgement.links]
    return {"base_sentences": bases, "target_sentences": targets, "links": links}


async def align_relations(state: PairState, runtime: Runtime[Context]) -> PairState:
    judgement = await _ask(state, runtime)
    verdicts = [{"verdict": link.verdict, "reason": link.reason} for link in judgement.links]
    return {
        "mapping": build_mapping(state, verdicts),
        "events_similar": judgement.label.judgements.events_similar,
        "events_reason": judgement.events_reason,
        "causes_similar": judgement.label.judgements.causes_similar,
        "causes_reason": judgement.causes_reason,
        "score": judgement.score,
        "probabilities": {str(label): share for label, share in judgement.probabilities.items()},
        "needs_review": judgement.needs_review,
        "doubt": judgement.doubt,
    }


async def conclude(state: PairState, runtime: Runtime[Context]) -> PairState:
    return {"annotation": build_annotation(state, runtime.context.embedded.name)}


async def _ask(state: PairState, runtime: Runtime[Context]) -> Judgement:
    return await runtime.context.embedded.ask(*sentences_of(state))
