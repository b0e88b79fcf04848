import json
import subprocess
from pathlib import Path

from support import a3e, marked_pair, marked_pairs, read_jsonl, start_a3e, write_jsonl

import a3e as library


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


def test_a_threshold_keeps_by_the_score_and_an_export_gives_the_same_files(server):
    write_jsonl("pairs.jsonl", [*marked_pairs(6), marked_pair(1) | {"target": "A cat saw a"}])
    keep = ("--keep", "True Analogy,Literally Similar", "--min-score", 0.25)
    done = a3e("filter", "pairs.jsonl", "--base-url", server.url, *keep)
    assert "1 of the rejected were screened out" in done.stderr
    assert [row["annotation"]["score"] for row in read_jsonl("pairs.kept.jsonl")] == [
        0.9,
        0.9,
        0.3,
        0.3,
    ]
    library.export(None, "kept.jsonl", rejected="rejected.jsonl")
    for name in ("kept.jsonl", "rejected.jsonl"):
        assert Path(name).read_bytes() == Path(f"pairs.{name}").read_bytes()


def test_junk_costs_no_call_unless_the_screens_are_off(server):
    rows = [marked_pair(1) | {"target": "Sure! Here is a story: A cat [True Analogy] sprang."}]
    made = library.filter(
        rows, "kept.jsonl", keep="True Analogy", rejected="rest.csv", base_url=server.url
    )
    assert (made.screened, made.outcomes["rejected"], made.failed) == (1, 1, 0)
    assert "chat around the story" in Path("rest.csv").read_text()
    with library.Annotator(base_url=server.url) as annotator:
        (decision,) = annotator.decide(rows, "True Analogy")
        assert (decision.outcome, decision.annotation.status) == ("rejected", "screened")
        assert server.requests == []
        assert list(annotator.filter(rows, "True Analogy", screens=False)) == rows
        assert next(annotator.annotate_many(rows)).label == "True Analogy"
