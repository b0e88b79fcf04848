"""Retrain the shipped embedded model: python -m a3e.evals.training"""

from pathlib import Path

import click

from a3e.errors import A3EError

from .families import first_families, read_families
from .labelled import read_left_out
from .public import read_public
from .shipped import refine_judge, train_heads, train_judge
from .sources import Sources


@click.command(context_settings={"show_default": True})
@click.option(
    "--corpus", type=click.Path(exists=True, file_okay=False, path_type=Path), default="corpus"
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="models/embedded/weights",
    help="The folder for the adapter and the heads.",
)
@click.option(
    "--public",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="A copy of ParallelPARC's silver set or of StoryAnalogy.  [default: download both]",
)
@click.option("--families", type=click.IntRange(1), help="Tune on the first so many only.")
@click.option(
    "--pairs",
    type=click.IntRange(1),
    default=15_000,
    help="Pairs to tune the judge on; half as many follow for the subtle families.",
)
@click.option(
    "--start",
    type=click.Choice(["judge", "subtle", "heads"]),
    default="judge",
    help="The first stage to run. A later one takes the adapter that is in the output folder.",
)
def main(
    corpus: Path,
    output: Path,
    public: tuple[Path, ...],
    families: int | None,
    pairs: int,
    start: str,
) -> None:
    """Tune the judge, fit and calibrate the heads, and print how the held-out rows fare."""
    try:
        chosen = first_families(read_families(corpus / "families.jsonl"), families)
        sources = Sources(chosen, read_public(corpus / "public-rows.csv", public))
        left_out = read_left_out(corpus / "left-out-calibration.jsonl")
        output.mkdir(parents=True, exist_ok=True)
        if start == "judge":
            train_judge(sources, pairs, output)
        if start != "heads" and any(family.subtle for family in chosen):
            refine_judge(sources, pairs // 2, output)
        click.echo(train_heads(sources, left_out, output))
    except (A3EError, OSError) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
