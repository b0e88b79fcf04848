"""The options that `eval` and `report` share."""

import click

from ._options import column_options, combined

layout_options = combined(
    column_options,
    click.option(
        "--gold-column",
        metavar="NAME",
        help="[default: the first of ground_truth, gold, gold_label, label, is_analogy]",
    ),
)
page_options = combined(
    click.option(
        "--limit",
        type=click.IntRange(1),
        default=10_000,
        help="The most pairs on the page; beyond it, a random sample.",
    ),
    click.option(
        "--sample",
        type=click.IntRange(1),
        default=25,
        help="Pairs of each label in the page's blind audit.",
    ),
)
