"""What a round of batch files writes, and what it learns from errors."""

import json
from pathlib import Path

import pytest
from support import marked_pairs, read_jsonl, write_jsonl

from a3e import PausedError, annotate


def next_round(model, *errors, **options):
    """Answer the last round's requests with these errors, and return the new requests' bodies."""
    if errors:
        keys = (line["custom_id"] for line in read_jsonl("out.jsonl"))
        lines = [{"custom_id": key, **error} for key, error in zip(keys, errors, strict=False)]
        options["batch_in"] = write_jsonl("in.jsonl", lines)
    options |= {"method": "zero-shot", "db": "a3e.db", "batch_out": "out.jsonl"}
    with pytest.raises(PausedError):
        annotate(write_jsonl("pairs.jsonl", marked_pairs(5)), "done.jsonl", model=model, **options)
    return [line["body"] for line in read_jsonl("out.jsonl")]


def refused(message):
    return {"response": {"status_code": 400, "body": {"error": {"message": message}}}}


@pytest.mark.parametrize("model", ["openai:gpt-5", "gpt-5-mini", "openai:o3"])
def test_the_first_round_suits_a_reasoning_model(model):
    body = next_round(model, thinking=False)[0]
    assert body.keys() == {"model", "messages", "max_completion_tokens"}
    assert body["max_completion_tokens"] > 8192


def test_only_the_servers_own_words_drop_a_field_for_all():
    next_round("m")
    quoting = refused("Cannot parse: Unsupported value: 'temperature', said the nurse")
    assert all(body["temperature"] == 0 for body in next_round("m", quoting))
    assert "temperature" not in next_round("m", refused("Unsupported value: 'temperature'"))[0]


def test_a_batch_that_expired_uses_up_no_try():
    next_round("m")
    expired = {"response": None, "error": {"code": "batch_expired", "message": "Too late."}}
    for _ in range(4):
        assert len(next_round("m", *[expired] * 5)) == 5


@pytest.mark.parametrize("limit", ["MOST_REQUESTS", "MOST_BYTES"])
def test_requests_are_split_at_the_providers_limits(monkeypatch, limit):
    whole = next_round("m")
    two = 2 if limit == "MOST_REQUESTS" else int(2.9 * len(json.dumps(read_jsonl("out.jsonl")[0])))
    monkeypatch.setattr(f"a3e.models.server.batch.{limit}", two)
    next_round("m")
    parts = [read_jsonl(Path(f"out{part}.jsonl")) for part in ("", ".2", ".3")]
    assert list(map(len, parts)) == [2, 2, 1]
    assert [line["body"] for part in parts for line in part] == whole
