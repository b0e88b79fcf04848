import tempfile
from contextlib import chdir
from pathlib import Path

import click

from .client import busy, cpu, scale, startup
from .embedded_model import embedded
from .faults import flaky, kills
from .features import features
from .in_process import decoding
from .measuring import Options

BENCHMARKS = {
    each.__name__: each
    for each in (cpu, busy, startup, scale, features, embedded, decoding, kills, flaky)
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option(
    "--peer-python",
    type=click.Path(exists=True, path_type=Path),
    help="The Python of a separate environment that has the peers.",
)
@click.option("--seed", default=0, help="Makes other inputs.")
@click.option("--quick", is_flag=True, help="Tiny inputs, to check that the benchmarks work.")
def main(names: tuple[str, ...], peer_python: Path | None, seed: int, quick: bool) -> None:
    """Run the named benchmarks, or all of them, on an otherwise idle machine."""
    options = Options(peer_python and peer_python.absolute(), seed, quick)
    for name in names or BENCHMARKS:
        click.echo(f"{name}: {BENCHMARKS[name].__doc__}")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for what, figure in BENCHMARKS[name](options):
                click.echo(f"  {what:<52} {figure}")


main()
