"""The report: one page, and its tables and figures as files for a paper."""

import filecmp
import logging
import shutil
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

from a3e.jsontext import to_json
from a3e.stimuli.spatial.inputs import EXTENSIONS
from a3e.store.outputs import Outputs
from a3e.store.writers import write_rows

from .. import latex, pages
from ..tables import Table
from . import figures, findings, tables
from .figures import Drawing
from .results import Scores

log = logging.getLogger("a3e")

_HERE = Path(__file__).parent
_FIRST_TRY = "Only each first try counts; retries are ignored."

Part = Table | Drawing


class Contents:
    """The findings, and the tables and figures of each section."""

    def __init__(self, scores: Scores) -> None:
        self._scores, humans = scores, scores.humans
        self._closest = list(findings.closest_runs(scores, humans))
        self._effects = list(findings.prompting_effects(scores)) if self._closest else []
        of_runs: dict[str, Iterable[Part]] = {
            "closest": [findings.closest_table(scores, humans)],
            "effects": [findings.effects_table(scores)],
            "axes": figures.axis_correlations(scores, humans),
            "choices": tables.choice_tables(scores, humans),
            "uncertainty": tables.uncertainty_tables(scores),
            "bias": tables.bias_tables(scores),
            "verbs": figures.verb_correlations(scores),
        }
        others: dict[str, Iterable[Part]] = {
            "labels": [*figures.label_correlations(scores), *tables.label_tables(scores, humans)],
            "people": [*tables.human_tables(humans), *figures.human_choices(humans)],
            "published": tables.published_tables(),
        }
        sections = {name: map(self._noted, parts) for name, parts in of_runs.items()} | others
        self._sections = {
            name: [part for part in parts if isinstance(part, Drawing) or part.rows]
            for name, parts in sections.items()
        }

    @property
    def findings(self) -> list[str]:
        return [*[_FIRST_TRY] * self._scores.first_try, *self._closest, *self._effects]

    def page(self) -> str:
        body = pages.fill(
            _HERE / "report.html",
            scores=self._scores,
            first_try=_FIRST_TRY * self._scores.first_try,
            closest_runs=self._closest,
            prompting_effects=self._effects,
            **{name: list(map(_html, parts)) for name, parts in self._sections.items()},
        )
        title = "Spatial intuitions of models and people"
        return pages.render_page(
            title, body, styles=[_HERE / "report.css"], scripts=[_HERE / "report.js"]
        )

    def export(self, folder: Path, outputs: Outputs) -> Path:
        """Write the files as one set, which replaces this job's last one and nothing else."""
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as name:
            drafts = Path(name)
            self._write_files(drafts)
            places = chain([folder, folder / "export"], (folder / f"export-{n}" for n in count(2)))
            place = next(each for each in places if not _obstacle(each, drafts, outputs))
            place.mkdir(exist_ok=True)
            for old in _related_files(place, drafts):
                if not (drafts / old.name).exists():
                    old.unlink()
            for draft in sorted(drafts.iterdir()):
                copy = partial(shutil.copyfile, draft)
                outputs.write(place / draft.name, copy, named=False, quiet=True)
            log.info("Wrote %d files in %s", len(list(drafts.iterdir())), place)
            if place != folder:
                reason = "is not this report's own, or has been edited"
                kept = _obstacle(folder, drafts, outputs)
                log.warning("%s %s, so it is kept. The new files are in %s.", kept, reason, place)
        return place

    def _noted(self, part: Part) -> Part:
        caption = f"{part.caption} {_FIRST_TRY}" if self._scores.first_try else part.caption
        if isinstance(part, Drawing):
            return part._replace(caption=caption)
        return replace(part, caption=caption)

    def _write_files(self, folder: Path) -> None:
        parts = [part for section in self._sections.values() for part in section]
        texts = {"captions.txt": "".join(f"{part.name}: {part.caption}\n" for part in parts)}
        for part in parts:
            if isinstance(part, Table):
                lines = list(map(to_json, tables.records_of(part)))
                write_rows(lines.copy, folder / f"{part.name}.csv", ".csv", None)
                texts[f"{part.name}.tex"] = latex.latex_table(part)
            else:
                for kind in ("svg", "pdf"):
                    (folder / f"{part.name}.{kind}").write_bytes(
                        pages.image_bytes(part.figure, kind)
                    )
                texts[f"{part.name}.tex"] = latex.latex_figure(part.name, part.caption)
        for name, text in texts.items():
            (folder / name).write_bytes(text.encode(errors="backslashreplace"))
        if any(latex.UNICODE_TEST in text for text in texts.values()):
            log.warning(
                "Some names or verbs are not in Latin letters. pdfLaTeX prints their code points; "
                "use XeLaTeX or LuaLaTeX with a font that has them, and the figures' SVG files."
            )


def _html(part: Part) -> pages.Html:
    return part.html() if isinstance(part, Table) else pages.inline_svg(part.figure, part.caption)


def _related_files(folder: Path, drafts: Path) -> list[Path]:
    """Those that an export would replace, or could be mistaken for; and any data to be scored."""
    return [
        path
        for path in sorted(folder.glob("[!.]*"))
        if (drafts / path.name).exists()
        or path.name.startswith("figure-")
        or path.suffix.lower() in EXTENSIONS
        or (path.suffix == ".tex" and path.with_suffix(".csv").exists())
    ]


def _obstacle(folder: Path, drafts: Path, outputs: Outputs) -> Path | None:
    """The first file, if any, that keeps an export out of the folder."""
    if folder.is_file():
        return folder
    for path in _related_files(folder, drafts):
        draft = drafts / path.name
        is_same = draft.exists() and filecmp.cmp(draft, path, shallow=False)
        if not (is_same or outputs.wrote(path)):
            return path
    return None
