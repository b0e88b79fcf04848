"""The embedded model's networks, batches and training."""

import csv
import json
from pathlib import Path
from random import Random

import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file
from support import ROOT, read_jsonl, write_jsonl

from a3e.errors import A3EError
from a3e.evals.training.__main__ import main as retrain
from a3e.evals.training.families import read_families
from a3e.evals.training.heads import sure_from
from a3e.evals.training.public import read_public, story_hash
from a3e.evals.training.sources import Sources
from a3e.models import embedded
from a3e.models.embedded.memory import Memory
from a3e.models.embedded.transformer import Bert

CORPUS = ROOT / "corpus"
EXACT = embedded.Hardware("cpu", torch.float32)
LISTING_HEADER = "source,group,base,target,events,causes\n"


@pytest.mark.parametrize(
    ("network", "checkpoint"), [(Bert, embedded.ENCODER), (embedded.Deberta, embedded.JUDGE)]
)
def test_the_forward_passes_agree_with_transformers(network, checkpoint):
    from transformers import AutoModel

    # Longer than 128 tokens, from where DeBERTa's distances share buckets.
    ids = checkpoint.tokenizer().encode("The fox ran to the old mill, and hid. " * 14).ids
    ours = network(checkpoint, EXACT)
    theirs = AutoModel.from_pretrained(checkpoint.file("config.json").parent, dtype=torch.float32)
    with torch.no_grad():
        padded = ours([ids], len(ids) + 5)[-1][:, : len(ids)]
        expected = theirs(torch.tensor([ids])).last_hidden_state

    assert len(ids) > 135
    torch.testing.assert_close(padded, expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_batches_hold_every_text_once_with_little_padding(device):
    lengths = Random(0).choices(range(1, 769), k=500)
    batches = list(embedded.Hardware(device, torch.float32).batches(lengths))

    assert sorted(index for batch, _ in batches for index in batch) == list(range(500))
    assert all(0 <= width - lengths[index] < 32 for batch, width in batches for index in batch)


def test_what_is_remembered_is_not_computed_again():
    asked = []
    doubled = Memory(lambda keys: asked.extend(keys) or [2 * key for key in keys], size=2)

    assert [doubled(keys) for keys in ([1, 2, 1, 3], [3, 1], [2])] == [[2, 4, 2, 6], [6, 2], [4]]
    assert asked == [1, 2, 3, 2]


def test_a_confidence_is_trusted_only_where_enough_rows_bear_it_out():
    confidence = torch.linspace(1, 0.5, 200)
    right = torch.arange(200) < 100

    assert 0.73 < sure_from(confidence, right) < 0.75
    assert sure_from(confidence[:10], right[:10]) == float("inf")


def test_a_long_pair_must_be_more_confident_to_be_as_sure():
    assert embedded.assurance(0.9, ["word " * 20] * 2) == pytest.approx(0.9)
    assert embedded.assurance(0.9, ["word " * 130] * 2) == pytest.approx(0.8)


def test_the_judge_never_learns_from_held_out_groups_and_its_labels_are_balanced():
    sources = Sources(read_families(CORPUS / "families.jsonl"), {})
    learnt = [example for lesson in sources.lessons(5000, Random(0)) for example in lesson]
    causes = [example.truth.causes for example in learnt if example.truth.events]

    assert 5000 <= len(learnt) <= 5001
    assert not {e.group for e in learnt} & {e.group for e in sources.held_out()["corpus"]}
    assert 0.45 < sum(causes) / len(causes) < 0.55
    later = {e.group for lesson in sources.subtle_lessons(5000, Random(0)) for e in lesson}
    assert "family-601" in later - {e.group for e in learnt}
    assert not later & {e.group for e in sources.held_out()["corpus"]}


def test_public_rows_are_found_by_hash_in_their_authors_formats():
    stories = ["Ice melts.", "Wax softens.", "Dogs bark.", "Snow thaws."]
    Path("a.json").write_text(json.dumps([{"source": stories[0], "choices": stories[1:3]}]))
    with Path("b.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("source_paragraph", "other"), (stories[0], "Snow\nthaws.")])
    lines = [f"s,0,{story_hash(stories[0])},{story_hash(each)},1,0\n" for each in stories[1:]]
    Path("rows.csv").write_text(LISTING_HEADER + "".join(lines))

    found = read_public(Path("rows.csv"), [Path("a.json"), Path("b.csv")])

    assert [example.pair.target for example in found["s"]] == stories[1:]
    with pytest.raises(A3EError, match=r"1 stories that rows\.csv lists are not in a\.json"):
        read_public(Path("rows.csv"), [Path("a.json")])


def test_one_command_trains_an_adapter_and_heads():
    def shortened(family):
        stories = [
            each | {"text": " ".join(each["text"].split()[:8])} for each in family["stories"]
        ]
        return family | {"stories": stories[:4]}

    families = [f for f in read_jsonl(CORPUS / "families.jsonl") if f["family"] in (2, 10, 20, 601)]
    write_jsonl("families.jsonl", map(shortened, families))
    write_jsonl("left-out-calibration.jsonl", read_jsonl(CORPUS / "left-out-calibration.jsonl")[:3])
    Path("public-rows.csv").write_text(LISTING_HEADER)

    done = CliRunner().invoke(retrain, ["--corpus", ".", "-o", "out", "--pairs", "24"])

    assert done.exit_code == 0 and "causes AUC" in done.output, done.output
    adapter = load_file("out/adapter.safetensors")
    assert all(each.isfinite().all() and each.any() for each in adapter.values())
    with pytest.raises(A3EError, match="another version of the embedded model"):
        embedded.read_saved("out/heads.safetensors")
