"""What `spatial run` and `spatial validate` share: choosing models, and the arrow check."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from a3e import graphs, store
from a3e.errors import RowError
from a3e.models.model import Model
from a3e.nodes import spatial as steps
from a3e.prompts import Prompts
from a3e.schema import Item
from a3e.settings import Settings
from a3e.stimuli import spatial as stimuli

from . import _summary as summary
from ._progress import run_with_progress
from ._spatial_files import results_of

SMALL_TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
_UNSEEN_BY_THE_GRAPH = ("model", "arrow_check")


@dataclass(frozen=True)
class Study:
    workspace: graphs.Workspace
    settings: Settings
    options: Mapping[str, Any]

    def model_names(self, *, visual: bool) -> list[str | None]:
        small = SMALL_VISION_MODEL if visual else SMALL_TEXT_MODEL
        return list(self.options["models"]) or [None if self.settings.base_urls else small]

    async def model(self, name: str | None) -> Model:
        return await self.workspace.language_model(replace(self.settings, model=name))

    def asker(self, model: Model, prompt: str, retries: int = 0) -> tuple[steps.Asker, Prompts]:
        prompts = Prompts(self.settings.prompts)
        manner = self.options["prefill"], self.options["base_model"]
        return steps.Asker(model, steps.Wording.named(prompts, prompt), retries, *manner), prompts

    async def carry_out(self, pipeline: graphs.Pipeline, rows: list[Item]) -> store.Run:
        source = graphs.listed_source(f"{len(rows)} prompts", rows, _trial)
        run = await run_with_progress(self.workspace, pipeline, source, field=None)
        summary.say(summary.failure_lines(run))
        return run

    async def check_arrows(self, model: Model, layout: str, orders: int = 1) -> Item:
        """Ask for each arrow by its direction. Raises RowError if the model could not be asked."""
        rows = [
            {"rendering": "visual", "layout": layout, "options": options, "direction": direction}
            for options in (
                stimuli.options_for("visual", order) for order in stimuli.ORDERS[:orders]
            )
            for direction in stimuli.DIRECTIONS
        ]
        name = f"spatial arrows: {model.chat.name} {layout}"
        run = await self.carry_out(
            graphs.spatial.study_pipeline(name, *self.asker(model, "arrows")), rows
        )
        if failure := next(run.rows.failures(1), None):
            raise RowError(failure.outcome.result["error"])
        correct = sum(row["choice"] == row["direction"] for row in results_of(run))
        return {"correct": correct, "asked": len(rows), "passed": correct == len(rows)}


def _trial(row: Item) -> Item:
    return {name: value for name, value in row.items() if name not in _UNSEEN_BY_THE_GRAPH}
