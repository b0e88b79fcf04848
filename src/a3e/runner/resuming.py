"""Going on with a stored run, though its input or a3e itself may have changed since."""

import logging

from a3e.errors import A3EError
from a3e.store.runs import Run

from .tasks import Source, Task

log = logging.getLogger("a3e")


def source_for(run: Run, source: Source) -> Source:
    """The run's own rows, or the source if the run had not yet stored them all."""
    before, now = run.rerun.get("file_digest"), source.file_digest
    has_changed = before and now and before != now
    if not run.read and (has_changed or not source.digest):
        raise A3EError(
            f"Run {run.id} never read its input ({run.input}) to the end, and that has gone or "
            "changed. Repeat the original command; the replies so far cost nothing again."
        )
    if has_changed:
        log.warning(
            "%s has changed since run %d read it. The run goes on with the rows that it "
            "stored; to work on the new ones, repeat the original command.",
            *(source.name, run.id),
        )
    return source.stored_in(run) if run.read else source.opened()


def continue_older_run(resumed: Run, task: Task, key: str, packages: dict[str, str]) -> None:
    """An upgrade changes every key, but a resumed run keeps the rows that it has paid for."""
    alike = [r for r in Run.all(resumed.database) if (r.job, r.name) == (resumed.job, task.name)]
    older = [run for run in alike if run.id <= resumed.id] or alike
    if not older or any(run.key == key for run in alike):
        return
    run = older[-1]
    began_with = run.record.get("packages", {}).get("a3e")
    if run.record.get("continued", run.record).get("packages", {}).get("a3e") != packages["a3e"]:
        done = run.count_states()["ok"]
        continued = task.recipe | {"packages": packages, "rows_done_before": done}
        run.update(key=key, record=run.record | {"continued": continued})
        if done and not run.is_finished:
            log.warning(
                "Run %d began under a3e %s, whose results stay for its %d finished rows. "
                "To have one version judge every row, repeat the original command.",
                *(run.id, began_with, done),
            )
