"""The whole training of the shipped model: the judge, the heads, then their calibration."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from random import Random

from safetensors.torch import load, save
from sklearn.metrics import roc_auc_score
from torch import Tensor

from a3e.models import embedded
from a3e.store import replacing

from .. import pages
from .adapter import tune_adapter
from .examples import Example
from .fitting import standing
from .heads import SURE_ACCURACY, cross_fitted, refit, rescale
from .observed import Observed
from .sources import Sources


def train_judge(sources: Sources, pairs: int, folder: Path) -> None:
    random = Random(0)
    _save(tune_adapter(list(sources.lessons(pairs, random)), random), folder)


def refine_judge(sources: Sources, pairs: int, folder: Path) -> None:
    """Go on from the folder's adapter, with the subtle families."""
    random, start = Random(1), load((folder / embedded.ADAPTER).read_bytes())
    _save(tune_adapter(list(sources.subtle_lessons(pairs, random)), random, start), folder)


def _save(adapter: dict[str, Tensor], folder: Path) -> None:
    with replacing(folder / embedded.ADAPTER) as draft:
        draft.write_bytes(save(adapter))


def train_heads(sources: Sources, left_out: Sequence[Example], folder: Path) -> str:
    """Returns a table of how the held-out rows fare under heads fitted without them."""
    model = embedded.EmbeddedModel(folder / embedded.ADAPTER, embedded.Hardware.best())
    held_out = {name: Observed.by(model, rows) for name, rows in sources.held_out().items() if rows}
    calibration = Observed.by(model, left_out)
    heads = calibrated_heads(Observed.joined(list(held_out.values())), calibration)
    trained = (embedded.pair_hash(example.pair) for example in sources.examples())
    saved = heads.saved(trained, embedded.adapter_hash(folder / embedded.ADAPTER))
    saved.write(folder / embedded.HEADS)
    return _held_out_table(held_out, calibration)


def calibrated_heads(held_out: Observed, left_out: Observed) -> embedded.Heads:
    """Rescaled on the left-out source alone, they fit its quirks and lose on every other."""
    heads = refit(embedded.Heads.plain(), held_out)
    copies = max(1, len(held_out.examples) // (2 * len(left_out.examples)))
    mixed = Observed.joined([held_out, *[left_out] * copies])
    # Once calibrated, the bar is the accuracy that it promises.
    return rescale(heads, mixed)._replace(sure_from=SURE_ACCURACY)


def _held_out_table(held_out: Mapping[str, Observed], left_out: Observed) -> str:
    joined = Observed.joined(list(held_out.values()))
    logits = cross_fitted(partial(calibrated_heads, left_out=left_out), joined)
    by_source = logits.split_with_sizes([len(each.examples) for each in held_out.values()])
    rows = [
        (name, len(own), *standing(data, own, SURE_ACCURACY), _causes_auc(data, own))
        for (name, data), own in zip(held_out.items(), by_source, strict=True)
    ]
    header = ("held out", "pairs", "accuracy", "no review", "right of those", "causes AUC")
    return pages.text_table(header, rows)


def _causes_auc(data: Observed, logits: Tensor) -> float | None:
    """Among the pairs whose events match, which is where the judgement is hard."""
    rows = [row for row, example in enumerate(data.examples) if example.truth.events]
    truth = [data.examples[row].truth.causes for row in rows]
    return (
        float(roc_auc_score(truth, logits[rows, embedded.CAUSES])) if len(set(truth)) > 1 else None
    )
