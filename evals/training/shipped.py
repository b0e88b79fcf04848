"""The whole training of the shipped model: the judge, the heads, then their calibration."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from random import Random

from safetensors.torch import save

from a3e.models import embedded
from a3e.store import replacing

from .adapter import tune_adapter
from .examples import Example
from .heads import refit, sure_from, temper
from .observed import Observed
from .sources import Sources


def train_judge(sources: Sources, rounds: int, folder: Path) -> None:
    random = Random(0)
    lessons = [lesson for _ in range(rounds) for lesson in sources.lessons(random)]
    adapter = tune_adapter(lessons, random)
    with replacing(folder / embedded.ADAPTER) as draft:
        draft.write_bytes(save(adapter))


def train_heads(sources: Sources, left_out: Sequence[Example], folder: Path) -> None:
    model = embedded.EmbeddedModel(folder / embedded.ADAPTER, embedded.Hardware.best())
    held_out = {name: Observed.by(model, rows) for name, rows in sources.held_out().items() if rows}
    heads = calibrated_heads(held_out, Observed.by(model, left_out))
    trained = (embedded.pair_hash(example.pair) for example in sources.examples())
    saved = heads.saved(trained, embedded.adapter_hash(folder / embedded.ADAPTER))
    saved.write(folder / embedded.HEADS)


def calibrated_heads(held_out: Mapping[str, Observed], left_out: Observed) -> embedded.Heads:
    train = partial(refit, embedded.Heads.plain())
    heads = temper(train(Observed.joined(list(held_out.values()))), left_out)
    return heads._replace(
        sure_from=max(0.9, sure_from(*left_out.outcomes(heads.logits(left_out.inputs))))
    )
