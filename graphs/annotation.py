"""Assembling the annotation pipeline that the settings describe."""

from collections.abc import Collection

from a3e.errors import A3EError
from a3e.prompts import Prompts
from a3e.schema import Label
from a3e.settings import Settings

from .cascade import cascade_pipeline
from .methods import METHODS
from .pipeline import Pipeline, failed_annotation, pace_for
from .voting import voting_graph
from .workspace import Workspace


async def annotation_pipeline(
    workspace: Workspace, settings: Settings, wanted: Collection[Label] = ()
) -> Pipeline:
    """`wanted` lets a cascade spare the pairs that clearly have none of those labels."""
    _check(settings)
    if not settings.names_language_model:
        return await _embedded(settings)
    pipeline = await _on_language_model(workspace, settings)
    if settings.cascade:
        return cascade_pipeline(await _embedded(settings), pipeline, wanted)
    return pipeline


def _check(settings: Settings) -> None:
    """An option that would be ignored is refused, so that no result passes for what it is not."""
    if settings.method not in METHODS:
        raise A3EError(
            f"There is no method {settings.method!r}. Choose from: {', '.join(METHODS)}."
        )
    if settings.names_language_model:
        if settings.embedded and not settings.cascade:
            raise A3EError("--embedded goes with a language model only under --cascade.")
        return
    plain = Settings()
    for name in ("method", "votes", "cascade", "prompts", "temperature", "max_tokens"):
        if getattr(settings, name) != getattr(plain, name):
            option = name.replace("_", "-")
            raise A3EError(
                f"--{option} needs a language model. Name one with --model or --base-url."
            )


async def _embedded(settings: Settings) -> Pipeline:
    from .embedded import embedded_pipeline  # Loads torch, which a server's client never needs.

    return await embedded_pipeline(settings)


async def _on_language_model(workspace: Workspace, settings: Settings) -> Pipeline:
    prompts = Prompts(settings.prompts)
    model = await workspace.language_model(settings, "annotator:")
    name = f"{settings.method}:{model.chat.name}"
    graph = METHODS[settings.method](model, prompts, name)
    if settings.votes > 1:
        name = f"{name} ({settings.votes} votes)"
        graph = voting_graph(graph, settings.votes, name)
    recipe = {"method": settings.method, "votes": settings.votes, "prompts": prompts.hashes}
    return Pipeline(
        name,
        graph,
        recipe | model.recipe,
        failed_annotation(name),
        **pace_for(settings.concurrency),
    )
