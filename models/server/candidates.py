"""How likely each ending of a started answer is, from a server's likeliest next tokens."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from a3e.errors import A3EError, RowError

from ..chat import Reply, Request

Ask = Callable[[Request], Awaitable[Reply]]

NO_PROBABILITIES = (
    "The server gives no token probabilities for a started answer. "
    "Use vLLM or llama.cpp, or run the model in this process."
)
_NEGLIGIBLE = 0.002
_SPLIT_CHARACTER = "the server cannot weigh a character that takes several tokens; run in process"


async def weigh(request: Request, ask: Ask, reach: float = 1.0) -> list[float]:
    """Follow each likely token that starts a candidate. Rare paths count as nothing."""
    totals = dict.fromkeys(request.candidates, 0.0)
    for token, share in _first_tokens(request, await ask(request)).items():
        if token in totals:
            totals[token] += share
        begun = [whole for whole in totals if whole != token and whole.startswith(token)]
        if begun and token.strip() and reach * share >= _NEGLIGIBLE:
            rests = tuple(whole.removeprefix(token) for whole in begun)
            further = replace(request, prefill=request.prefill + token, candidates=rests)
            for whole, rest in zip(begun, await weigh(further, ask, reach * share), strict=True):
                totals[whole] += share * rest
    return [totals[whole] for whole in request.candidates]


def _first_tokens(request: Request, reply: Reply) -> dict[str, float]:
    may_split = any(not whole.lstrip()[:1].isascii() for whole in request.candidates)
    tokens = reply.first_tokens or {}
    split = sum(share for token, share in tokens.items() if not token or "\ufffd" in token)
    if may_split and (split > 10 * _NEGLIGIBLE or not (tokens or reply.text.strip(" \ufffd"))):
        raise RowError(_SPLIT_CHARACTER)
    if not tokens:
        raise A3EError(NO_PROBABILITIES)
    return tokens
