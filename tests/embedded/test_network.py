"""The forward pass, in floating point and in 8 bits."""

import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from a3e.models.embedded.cross_encoder import CrossEncoder
from a3e.models.embedded.fitted import adapter_file, read_fitted
from a3e.models.embedded.hub import ENGLISH
from a3e.models.embedded.linear import Hardware
from a3e.models.embedded.model import align_all, load_encoder
from a3e.models.embedded.network import LONGEST, Deberta

EXACT = Hardware("cpu", torch.float32)
ADAPTER = adapter_file(read_fitted().heads["english"].adapter)
PAIRS = [
    (("A fox praised a crow.", "The crow sang and dropped her cheese."), target)
    for target in [
        ("A salesman flattered a widow.", "She talked on and let slip her password."),
        ("It rained all week, so the match was put off.",),
        ("A fox praised a crow.", "The crow said nothing and kept her cheese."),
    ]
]
needs_int8 = pytest.mark.skipif(not Hardware.best().int8, reason="needs an x86 processor")


def test_the_forward_pass_agrees_with_transformers():
    from transformers import AutoModel

    # Longer than 128 tokens, from where DeBERTa's distances share buckets.
    ids = ENGLISH.tokenizer().encode("The fox ran to the old mill, and hid. " * 14).ids
    theirs = AutoModel.from_pretrained(ENGLISH.file("config.json").parent, dtype=torch.float32)
    with torch.no_grad():
        *_, last = Deberta(ENGLISH, EXACT, {})([ids[:5], ids])
        expected = theirs(torch.tensor([ids])).last_hidden_state[0]

    assert len(ids) > 135 and len(ids) % 8
    torch.testing.assert_close(last[8 : 8 + len(ids)], expected, atol=2e-3, rtol=0)


@needs_int8
def test_eight_bits_move_the_log_odds_little():
    weights = load_file(ADAPTER)
    exact = CrossEncoder(Deberta(ENGLISH, EXACT, weights), ENGLISH.tokenizer(), weights)
    both = zip(
        align_all(exact, PAIRS), align_all(load_encoder(ENGLISH, ADAPTER), PAIRS), strict=True
    )

    for one, other in both:
        assert other.inputs[:3] == pytest.approx(one.inputs[:3], abs=0.7, rel=0.1)


@needs_int8
def test_eight_bit_sums_do_not_overflow_without_vnni():
    program = """
import torch
from a3e.models.embedded.linear import Int8Linear
ranges = torch.tensor([[-1.0], [0.0], [1.0]]).expand(3, 768)
print(Int8Linear(torch.ones(8, 768), torch.zeros(8), ranges)(torch.ones(32, 768)).min().item())
"""
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    total = subprocess.check_output([sys.executable, "-c", program], env=limited)
    assert float(total) == pytest.approx(768, rel=0.01)


def test_a_pairs_scores_do_not_depend_on_its_batch():
    encoder = load_encoder(ENGLISH, ADAPTER)
    (alone,), (_, together, _) = align_all(encoder, PAIRS[1:2]), align_all(encoder, PAIRS)
    assert together.inputs[:3] == pytest.approx(alone.inputs[:3], abs=0.1)


@pytest.mark.parametrize("backwards", [False, True])
def test_windows_hold_every_token_once(backwards):
    long = tuple(f"On day {day} the ferry crossed the river." for day in range(300))
    tokens = load_encoder(ENGLISH, ADAPTER).tokenize((long, ("\u200b", "It sank.")), backwards)
    windows = tokens.windows()

    assert len(windows) == 3 and max(len(ids) for ids, _ in windows) <= LONGEST
    rows = [row for _, each in windows for row in each if row >= 0]
    assert sorted(rows) == list(range(tokens.edges[-1]))


@pytest.mark.parametrize(("free", "tokens"), [(80e9, 65_536), (2e9, 5000)])
def test_a_gpus_batches_follow_its_free_memory(monkeypatch, free, tokens):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (int(free), int(80e9)))
    assert Hardware("cuda", torch.bfloat16).tokens_per_batch() == tokens
