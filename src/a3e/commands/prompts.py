from pathlib import Path

import click

from ._options import FOLDER


@click.command("prompts")
@click.argument("folder", type=FOLDER)
def command(folder: Path) -> None:
    """Copy the prompt templates to FOLDER, to edit for --prompts."""
    from a3e.prompts import copy_templates

    click.echo(f"Copied {copy_templates(folder)} templates to {folder}.", err=True)
