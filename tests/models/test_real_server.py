"""`a3e serve` with a real, tiny model. Its labels are poor; the protocol is the point."""

import json
import socket
import subprocess
from itertools import pairwise

import pytest
from support import a3e, read_jsonl, start_a3e, write_jsonl
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from a3e.models.server.launch import vllm_flags

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.timeout(600)
def test_a_served_model_answers_and_its_replies_are_stored(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Try --port" in a3e("serve", MODEL, "--port", port, status=2).stderr
    write_jsonl("pair.jsonl", [{"base": "A fox saw a hen.", "target": "A cat saw a bird."}])
    log = tmp_path / "server.log"
    with (
        log.open("w") as stderr,
        start_a3e("serve", MODEL, "--port", port, stdout=subprocess.PIPE, stderr=stderr) as server,
    ):
        try:
            advice = server.stdout.readline().split()
            assert advice[-2:] == ["--base-url", f"http://127.0.0.1:{port}/v1"], log.read_text()
            # Eight tokens cannot hold an answer, so the row must fail rather than get a label.
            done = a3e("annotate", "pair.jsonl", *advice[-2:], "--max-tokens", 8, status=1)
        finally:
            server.terminate()
    (row,) = read_jsonl("pair.annotated.jsonl")
    assert row["annotation"]["annotator"] == f"a3e:{MODEL}"
    assert "no usable reply in 3 attempts" in row["annotation"]["error"]
    assert " out, in " in done.stderr
    assert json.loads(a3e("runs", "--json").stdout)[0]["observed"][MODEL]["answered_as"]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


@pytest.mark.parametrize(
    ("gpus", "heads", "shared", "tensor"),
    [(1, 32, 8, 1), (6, 32, 8, 2), (16, 64, 8, 8), (8, 28, 4, 4), (8, 24, 6, 2), (8, 32, 2, 8)],
)
def test_vllm_uses_every_gpu_in_a_way_that_divides_the_heads(tmp_path, gpus, heads, shared, tensor):
    sizes = {"num_attention_heads": heads, "num_key_value_heads": shared}
    (tmp_path / "config.json").write_text(json.dumps({"text_config": sizes}))
    flags = f"--tensor-parallel-size {tensor} --pipeline-parallel-size {gpus // tensor}"
    assert " ".join(vllm_flags(str(tmp_path), gpus)).endswith(flags)
    assert "--tensor-parallel-size" not in vllm_flags(str(tmp_path), gpus, ["-dp=2"])


@pytest.mark.parametrize(
    ("template", "parser"),
    [
        ("{{ '<think></think>' if enable_thinking is false }}", ["qwen3"]),
        ("{{ '<think>' if thinking else '</think>' }}", ["deepseek_v3"]),
        ("<think>\n", ["deepseek_r1"]),
        ("{{ messages[0].content.split('</think>')[-1] }}", []),
    ],
)
def test_vllm_gets_a_reasoning_parser_only_for_a_model_that_thinks(tmp_path, template, parser):
    core = Tokenizer(models.WordLevel({"x": 0}, "x"))
    PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template).save_pretrained(tmp_path)
    flags = vllm_flags(str(tmp_path), 1)
    assert [after for flag, after in pairwise(flags) if flag == "--reasoning-parser"] == parser
    assert "--reasoning-parser" not in vllm_flags(str(tmp_path), 1, ["--reasoning-parser=own"])
