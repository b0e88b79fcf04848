"""Train the shipped embedded model, or print its figures: python -m a3e.evals.training"""

import asyncio
from collections.abc import Mapping
from pathlib import Path

import click

from a3e.errors import A3EError
from a3e.models.embedded.cross_encoder import Stories
from a3e.models.embedded.judgement import Judgement
from a3e.models.embedded.model import EmbeddedModel

from . import figures, shipped
from .corpus import read_corpus
from .public import read_public

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_corpus = click.option("--corpus", type=_FOLDER, default="corpus")
_public = click.option(
    "--public",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="A copy of a public set that the corpus lists rows of.  [default: download them]",
)


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Run these in a checkout."""


@main.command()
@_corpus
@_public
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default="trained")
@click.option(
    "--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Of the length."
)
def train(corpus: Path, public: tuple[Path, ...], output: Path, scale: float) -> None:
    """Tune both adapters and fit their heads. Run it again to go on after an interruption."""
    calibration = figures.read_pairs(figures.read_rows(corpus / "left-out-calibration.jsonl"))
    rows = read_public(corpus / "public-rows.csv", public)
    output.mkdir(parents=True, exist_ok=True)
    shipped.train(shipped.TrainingData(read_corpus(corpus), rows, calibration), output, scale)
    click.echo(f"To ship it, copy {output}/*.safetensors to models/embedded/weights.")


@main.command("figures")
@_corpus
@_public
@click.option("--data", type=_FOLDER, help="A folder of the sets that are never trained on.")
def print_figures(corpus: Path, public: tuple[Path, ...], data: Path | None) -> None:
    """Print the model card's figures."""
    model, rows = EmbeddedModel(), read_public(corpus / "public-rows.csv", public)

    async def ask_all(pairs: list[Stories]) -> list[Judgement]:
        return await asyncio.gather(*(model.ask(*stories) for stories in pairs))

    def ask(pairs: list[Stories]) -> list[Judgement]:
        return asyncio.run(ask_all(pairs))

    for name, pairs in figures.test_sets(corpus, read_corpus(corpus), rows, data).items():
        _show(name, figures.label_figures(pairs, ask))
    if data and (items := figures.read_rows(data / "broken.jsonl")):
        for name, values in figures.broken_figures(items, ask):
            _show(f"broken: {name}", values)


def _show(name: str, values: Mapping[str, float]) -> None:
    click.echo(
        f"{name}: " + ", ".join(f"{what} {round(value, 3)}" for what, value in values.items())
    )


if __name__ == "__main__":
    try:
        main()
    except (A3EError, OSError) as error:
        raise SystemExit(f"Error: {error}") from error
