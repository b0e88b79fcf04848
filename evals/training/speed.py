"""Time `annotate` beside sentence-transformers: python -m a3e.evals.training.speed PYTHON"""

import json
import tempfile
from pathlib import Path

import click

from ..benchmarks.measuring import A3E, measure
from .examples import Example
from .families import read_families

_PEER = """
import json, sys
from sentence_transformers import SentenceTransformer
model = SentenceTransformer("sentence-transformers/all-mpnet-base-v2").float()
model.encode(json.load(open(sys.argv[1])))
"""


def unrepeated_pairs(corpus: Path) -> list[Example]:
    """From held-out families, since the judge reads what it has learnt only once, so faster."""
    families = [each for each in read_families(corpus) if each.held_out]
    return [
        family.example(*stories)
        for family in families
        for stories in zip(family.stories[::2], family.stories[1::2], strict=False)
    ]


@click.command()
@click.argument("python", type=click.Path(exists=True))
def main(python: str) -> None:
    """PYTHON belongs to an environment that has sentence-transformers."""
    examples = unrepeated_pairs(Path("corpus/families.jsonl"))
    with tempfile.TemporaryDirectory() as name:
        pairs, sentences = Path(name, "pairs.json"), Path(name, "sentences.json")
        pairs.write_text(json.dumps([each.pair._asdict() for each in examples]))
        sentences.write_text(
            json.dumps([s for e in examples for story in e.stories for s in story])
        )
        ours = measure(*A3E, "annotate", pairs, "--db", Path(name, "a3e.db"))
        theirs = measure(python, "-c", _PEER, sentences)
    click.echo(f"{len(examples)} pairs\nannotate:              {ours.per_pair(len(examples))}")
    click.echo(f"sentence-transformers: {theirs.per_pair(len(examples))}")


if __name__ == "__main__":
    main()
