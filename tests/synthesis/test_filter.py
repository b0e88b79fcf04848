import json
import subprocess
from pathlib import Path

from support import a3e, marked_pair, marked_pairs, read_jsonl, start_a3e, write_jsonl


def test_every_row_ends_in_exactly_one_file(server):
    rows = [*marked_pairs(12), {"id": "bad", "base": "A fox."}]
    write_jsonl("pairs.jsonl", rows)
    command = ("filter", "pairs.jsonl", "--base-url", server.url, "--keep", "true_analogy")
    done = a3e(*command, "--keep", "Literally Similar", status=1)
    assert "13 rows: 4 kept, 8 rejected, 0 undecided, 1 failed" in done.stderr
    assert [row["id"] for row in read_jsonl("pairs.kept.jsonl")] == ["000", "001", "006", "007"]
    others = [row["annotation"] for row in read_jsonl("pairs.rejected.jsonl")]
    assert [each["outcome"] for each in others] == ["rejected"] * 8 + ["failed"]
    assert others[0]["outcome_reason"] == "labelled Surface Similar"

    a3e(*command, "-o", "kept.csv", "--rejected", "rest.parquet", status=1)
    assert len(Path("kept.csv").read_text().splitlines()) == 3
    assert len(server.requests) == 36
    same = ("-o", "one.jsonl", "--rejected", "one.jsonl")
    assert "would replace" in a3e(*command, *same, status=2).stderr
    assert "--votes" in a3e(*command, "--min-confidence", 0.8, status=2).stderr


def test_in_a_pipe_a_kept_row_comes_out_before_the_next_goes_in(server):
    command = ("filter", "-", "--keep", "True Analogy", "--base-url", server.url)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with start_a3e(*command, "--rejected", "rest.jsonl", **pipes) as process:
        for number in (1, 7):
            lines = (json.dumps(marked_pair(each)) for each in (number - 1, number))
            print(*lines, sep="\n", file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["id"] == f"00{number}"
        assert process.communicate()[0] == ""
    assert process.returncode == 0
    assert [row["id"] for row in read_jsonl("rest.jsonl")] == ["000", "006"]
