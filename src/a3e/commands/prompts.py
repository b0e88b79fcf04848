"""`prompts`."""

from pathlib import Path

import click

from .options import FOLDER, say


@click.command()
@click.argument("folder", type=FOLDER)
def prompts(folder: Path) -> None:
    """Copy the prompt templates to FOLDER, to edit for --prompts."""
    from a3e.prompts.loader import copy_templates

    say(f"Copied {copy_templates(folder)} templates to {folder}.")
