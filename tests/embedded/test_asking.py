"""`EmbeddedModel.ask`: batches, memory, event loops and forks; and files that 0.1.0 fitted."""

import asyncio
import multiprocessing
from pathlib import Path

import pytest
from support import ROOT, read_jsonl

from a3e.errors import RowError
from a3e.models.embedded.cross_encoder import CrossEncoder
from a3e.models.embedded.hub import BASES, Checkpoint
from a3e.models.embedded.model import EmbeddedModel
from a3e.stimuli.pairs import split_sentences

HERE = Path(__file__).parent


def pair(number):
    return [f"A fox hid {number} eggs.", "A crow stole them."], ["A miser buried his gold."]


def ask_all(model, pairs):
    async def gathered():
        return await asyncio.gather(*(model.ask(*each) for each in pairs))

    return asyncio.run(gathered())


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that the network reads."""
    sizes, read = [], CrossEncoder.read
    monkeypatch.setattr(CrossEncoder, "read", lambda e, ps: sizes.append(len(ps)) or read(e, ps))
    return sizes


def test_callers_share_a_batch_and_a_pair_is_read_once_across_event_loops(batches):
    model = EmbeddedModel()
    first = ask_all(model, [pair(number % 4) for number in range(12)])

    assert ask_all(model, [pair(1), pair(9)])[0] == first[1] == first[5]
    assert batches == [4, 1]


def test_a_cancelled_caller_does_not_hold_up_the_others():
    async def one_cancelled(model):
        tasks = [asyncio.create_task(model.ask(*pair(number))) for number in (1, 1, 2)]
        await asyncio.sleep(0)
        tasks[0].cancel()
        return await asyncio.gather(*tasks[1:])

    assert all(each.label for each in asyncio.run(one_cancelled(EmbeddedModel())))


def test_it_works_after_a_fork():
    model, context = EmbeddedModel(), multiprocessing.get_context("fork")
    ask_all(model, [pair(1)])
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(ask_all(model, [pair(2)])), daemon=True)
    child.start()

    assert answers.get(timeout=120) == ask_all(model, [pair(2)])


def test_a_model_fitted_by_the_first_release_gives_the_labels_that_it_gave_then():
    """The file was fitted to left-out-calibration.jsonl, and labelled these rows, with 0.1.0."""
    then = (HERE / "fitted-0.1.0.txt").read_text().splitlines()
    rows = read_jsonl(ROOT / "corpus" / "left-out-test.jsonl")[: len(then)]
    model = EmbeddedModel(HERE / "fitted-0.1.0.model")

    now = ask_all(model, [map(split_sentences, (row["base"], row["target"])) for row in rows])

    assert sum(new.label == old for new, old in zip(now, then, strict=True)) >= 0.95 * len(then)
    assert model.identity != EmbeddedModel().identity


def test_without_the_multilingual_base_only_pairs_in_other_languages_fail(monkeypatch):
    monkeypatch.setitem(BASES, "multilingual", Checkpoint("nobody/nothing", "0" * 40))
    monkeypatch.setattr(Checkpoint, "_download", lambda *_: 1 / 0)
    model = EmbeddedModel()

    async def both():
        asked = model.ask(["狐狸看见院子里有一只母鸡。"], ["A fox saw a hen."]), model.ask(*pair(1))
        return await asyncio.gather(*asked, return_exceptions=True)

    foreign, english = asyncio.run(both())
    assert isinstance(foreign, RowError) and "Cannot download nobody/nothing" in str(foreign)
    assert english.label
