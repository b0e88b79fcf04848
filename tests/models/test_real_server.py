"""`a3e serve` with a real, tiny model. Its labels are poor; the protocol is the point."""

import json
import socket
import subprocess

import pytest
from support import a3e, read_jsonl, start_a3e, write_jsonl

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
    ("gpus", "tensor", "stages"), [(1, 1, 1), (4, 4, 1), (6, 2, 3), (16, 8, 2)]
)
def test_vllm_uses_every_gpu_unless_the_user_divides_them(gpus, tensor, stages):
    sizes = f"--tensor-parallel-size {tensor} --pipeline-parallel-size {stages}"
    assert " ".join(vllm_flags(gpus)).endswith(sizes)
    assert "--tensor-parallel-size" not in vllm_flags(gpus, ["--data-parallel-size=2"])
