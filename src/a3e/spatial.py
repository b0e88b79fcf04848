"""The spatial-intuition study: which way does a verb point?

`run` asks models, `survey` asks people, `label` sorts their analogies into types, and `score` and
`report` compare them. The functions that ask a model import LangGraph; the others do not.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from .errors import A3EError
from .evals.spatial.data import StudyData, analogy_rows, gather
from .evals.spatial.kappa import Kappa, rater_agreement
from .evals.spatial.results import (
    Labelling,
    Page,
    Report,
    Scores,
    Study,
    StudyRun,
    Validation,
)
from .evals.spatial.scores import HumanScores, RunScores
from .schema import Item
from .settings import ModelOptions, Output, PathLike, Settings
from .stimuli.reading import Data, default_output, path_of, read_text
from .stimuli.spatial import design
from .stimuli.spatial.design import Names
from .stimuli.spatial.inputs import Inputs, read_human_analogies, read_inputs
from .stimuli.spatial.verbs import Verbs, choose_verbs
from .store.jobs import Call
from .store.outputs import file_digest, open_outputs

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

__all__ = [
    "HumanScores",
    "Kappa",
    "Labelling",
    "Page",
    "Report",
    "RunScores",
    "Scores",
    "Study",
    "StudyRun",
    "Validation",
    "kappa",
    "label",
    "report",
    "run",
    "score",
    "survey",
    "validate",
]

log = logging.getLogger("a3e")


def run(
    output: PathLike | None = None,
    *,
    model: str | BaseChatModel | Sequence[str] | None = None,
    renderings: Names = design.TEXT_RENDERINGS,
    promptings: Names = design.PROMPTINGS[:2],
    layouts: Names = design.LAYOUTS[:1],
    verbs: Verbs = None,
    orders: int = len(design.ORDERS),
    retries: int = 2,
    prefill: bool = True,
    base_model: bool = False,
    judge: str | None = None,
    judge_url: str | None = None,
    encoding: str | None = None,
    **options: Unpack[ModelOptions],
) -> Study:
    """Ask each model about each verb in each condition. `score` and `report` take the result.

    Args:
        output: A folder, which gets a file for each run.
        model: As for `Annotator`, or several names. Without it or `base_url`, a small Hugging Face
            model answers in this process.
        renderings: Any of `textual`, `pseudo-visual` and `visual`.
        promptings: Any of `regular`, `analogy` and `zero-shot`.
        layouts: For the visual rendering: `separate` pictures, one `composite`, or both.
        verbs: A number of the study's 30 verbs, a list of any verbs, or a file of them.
        orders: Option orders for each verb, up to 24. Multiples of 4 are balanced.
        retries: How often an invalid answer is asked for again.
        prefill: Start the model's answer for it, where the server allows that.
        base_model: Send running text instead of a chat.
        judge: A model that labels the analogies in the same run.
        judge_url: The judge's server, if it has its own. Its key is A3E_ANNOTATOR_API_KEY.
        encoding: That of a file of verbs, which is otherwise guessed.
        **options: See `a3e.ModelOptions`.
    """
    call, conditions = (
        Call.of("spatial run", locals()),
        design.grid(renderings, layouts, promptings),
    )
    from .runner.runner import Runner
    from .runner.spatial import Experiment

    with Runner(Settings.of(**options), call) as runner:
        if (resumed := runner.resumed) and resumed.kind == "spatial" and resumed.read:
            verbs = [row.fields["verb"] for row in resumed.rows()]
        chosen = choose_verbs(verbs, encoding)
        experiment = Experiment(runner, model, chosen, orders, prefill, base_model, retries)
        return experiment.run(conditions, (judge, judge_url), Path(output) if output else None)


def validate(
    check: Literal["endings", "arrows"] = "endings",
    *,
    model: str | BaseChatModel | Sequence[str] | None = None,
    endings: Names = (),
    layouts: Names = design.LAYOUTS,
    verbs: Verbs = None,
    orders: int = 1,
    prefill: bool = True,
    base_model: bool = False,
    encoding: str | None = None,
    **options: Unpack[ModelOptions],
) -> Validation:
    """Score prompt endings by token probabilities, or check that a model can see the arrows.

    Args:
        check: Which of the two.
        endings: The words that may start the answer. The default is the paper's nine.
        model, layouts, verbs, orders, prefill, base_model, encoding: As for `run`.
        **options: See `a3e.ModelOptions`.
    """
    call = Call.of("spatial validate", locals())
    from .runner.runner import Runner
    from .runner.spatial import Experiment

    design.among(check, ("endings", "arrows"), "check")
    layouts, chosen = design.among(layouts, design.LAYOUTS, "layout"), choose_verbs(verbs, encoding)
    with Runner(Settings.of(**options), call) as runner:
        asked = Experiment(runner, model, chosen, orders, prefill, base_model)
        is_visual = check == "arrows"
        return Validation(
            asked.check_arrows(layouts) if is_visual else asked.check_endings(endings)
        )


def label(
    data: Inputs,
    output: Output = None,
    *,
    model: str | BaseChatModel | None = None,
    verbs: Verbs = None,
    encoding: str | None = None,
    **options: Unpack[ModelOptions],
) -> Labelling:
    """Give each analogy one of four types. `score`, `report` and `kappa` take the result.

    Args:
        data: Responses, survey answers or any rows with an `analogy`, in any form that `score`
            takes. The word `human` stands for the analogies of Bueno et al., which are downloaded.
        output: A file, or True for `<stem>.labelled.jsonl` beside the input.
        model: The judge, as for `Annotator`.
        verbs, encoding: As for `score`.
        **options: See `a3e.ModelOptions`.
    """
    data = str(data) if isinstance(data, int) else data
    call, settings = Call.of("spatial label", locals()), Settings.of(model, **options)
    from .runner.runner import Runner
    from .runner.spatial import label_analogies

    path = path_of(data)
    target = _labelled_file(path) if output is True else Path(output) if output else None
    digest = file_digest(path) if path and path.is_file() else None
    with Runner(settings, call) as runner:
        is_stored = runner.resumed and runner.resumed.read
        rows = [] if is_stored else _analogies(data, verbs, settings.db, encoding)
        return label_analogies(
            runner, str(path or "rows"), rows, digest, target, output is not True
        )


def kappa(data: Inputs, *, encoding: str | None = None, db: PathLike | None = None) -> Kappa:
    """Cohen's and Fleiss' kappa between the raters of the same analogies.

    Args:
        data: Labelled rows, in any form that `score` takes. Each column of labels is a rater. Rows
            are paired by `item`, `id` or the analogy, and otherwise by position.
        encoding, db: As for `score`.
    """
    return rater_agreement(read_inputs(data, db, encoding))


def score(
    data: Inputs | None = None,
    *,
    humans: bool = False,
    first_try: bool = False,
    human_analogies: Data | None = None,
    verbs: Verbs = None,
    seed: int = 0,
    encoding: str | None = None,
    db: PathLike | None = None,
) -> Scores:
    """Score responses against people's choices. Returns a list with an item for each run.

    Args:
        data: Responses, labels and survey answers: a file, a folder, a run's number, rows, a
            DataFrame, a Dataset, what `run` or `label` returned, or a list of any of these. The
            default is the runs of the last stored `run`.
        humans: Look only at the result's `humans`: print those, and read no runs by default.
        first_try: Ignore retries, as the paper had none.
        human_analogies: People's labelled analogies. Where a run has labels, the default is to
            download those of Bueno et al.
        verbs: A form's verbs in order, if its column titles do not name them.
        seed: Seeds the resampling.
        encoding: That of text tables, which is otherwise guessed.
        db: The database that holds the runs. The default is a3e.db.
    """
    inputs = [] if humans and data is None else read_inputs(data, db, encoding)
    study = gather(inputs, choose_verbs(verbs, encoding) if verbs else [], first_try)
    _add_human_labels(study, human_analogies, encoding)
    scores = Scores(study, seed, of_humans=humans)
    for warning in scores.warnings:
        log.warning("Warning: %s", warning)
    return scores


def report(
    data: Inputs | None = None,
    output: Output = None,
    *,
    export: PathLike | None = None,
    first_try: bool = False,
    human_analogies: Data | None = None,
    verbs: Verbs = None,
    seed: int = 0,
    encoding: str | None = None,
    db: PathLike | None = None,
) -> Report:
    """The findings, and the paper's tables and figures for these inputs, as one HTML page.

    Args:
        output: A file for the page, or True for `spatial-report.html`.
        export: A folder for each table as CSV and LaTeX, and each figure as SVG, PDF and LaTeX. If
            it holds data or another export, the files go to a new folder inside it.
        db: As for `score`. It also records the files, so that the same call can replace them.
        data, first_try, human_analogies, verbs, seed, encoding: As for `score`.
    """
    call, path = Call.of("spatial report", locals()), _page_file(output, "spatial-report.html")
    from .evals.spatial.report import Contents

    reading: Item = {"human_analogies": human_analogies, "verbs": verbs, "encoding": encoding}
    scores = score(data, first_try=first_try, seed=seed, db=db, **reading)
    contents = Contents(scores)
    with open_outputs(db if path or export else None, call) as outputs:
        outputs.protect(human_analogies, *(run.source for run in scores))
        if path:
            outputs.check(path)
        folder = contents.export(Path(export), outputs) if export else None
        html = contents.page()
        written = path and outputs.write_text(path, html, named=output is not True)
    return Report(html, written, scores, contents.findings, folder)


def survey(
    output: Output = None,
    *,
    verbs: Verbs = None,
    consent: PathLike | None = None,
    encoding: str | None = None,
    db: PathLike | None = None,
) -> Page:
    """The human study as one HTML page, from which a participant saves a file of answers.

    Args:
        output: A file for the page, or True for `spatial-survey.html`.
        verbs: As for `run`. They are dealt into lists of up to ten, and a participant gets one.
        consent: A text file with your own consent statement.
        encoding: That of these files, which is otherwise guessed.
        db: A database that records the page, so that the same call can replace it.
    """
    call, path = Call.of("spatial survey", locals()), _page_file(output, "spatial-survey.html")
    from .evals.spatial.survey import survey_page

    statement = read_text(Path(consent), encoding).strip() if consent else None
    if statement == "":
        raise A3EError(f"{consent} is empty.")
    html = survey_page(choose_verbs(verbs, encoding), statement)
    if not path:
        return Page(html, None)
    with open_outputs(db, call) as outputs:
        outputs.protect(consent)
        outputs.check(path)
        return Page(html, outputs.write_text(path, html, named=output is not True))


def _page_file(output: Output, default: str) -> Path | None:
    from .evals.pages import check_page

    if path := Path(default) if output is True else Path(output) if output else None:
        check_page(path)
    return path


def _labelled_file(source: Path | None) -> Path:
    is_run = str(source).isdecimal()
    if source and not source.name:  # The current folder.
        source = source.absolute()
    return default_output(Path(f"run-{source}") if is_run else source, ".labelled.jsonl")


def _analogies(data: Data, verbs: Verbs, db: Path | None, encoding: str | None) -> list[Item]:
    path = path_of(data)
    if path == Path("human") and not Path("human").exists():
        inputs = [read_human_analogies()]
    elif path and path.suffix.lower() == ".txt":
        inputs = [read_human_analogies(path, encoding)]
    else:
        inputs = read_inputs(data, db, encoding)
    chosen = choose_verbs(verbs, encoding) if verbs else []
    return analogy_rows(inputs, chosen)


def _add_human_labels(study: StudyData, data: Data | None, encoding: str | None) -> None:
    if data is not None:
        study.human_labels.clear()
        study.add_human_labels(read_human_analogies(data, encoding))
    elif not study.human_labels and any(run.labels for run in study.runs):
        try:
            study.add_human_labels(read_human_analogies())
        except A3EError as error:
            study.warnings.append(f"Labels are not compared with people's. {error}")
