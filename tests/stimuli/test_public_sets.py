import hashlib
import json
import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from support import SHARED, a3e, marked_pairs, needs_shared, read_jsonl

from a3e.errors import A3EError
from a3e.evals import labelling
from a3e.schema import Pair
from a3e.stimuli import datasets
from a3e.stimuli.pairs import PairLayout

CONTENT = b'[{"base": "A fox ran.", "target": "A cat ran.", "ground_truth": "Anomaly"}]'
PINNED = datasets.PinnedFile(
    "who/what", "abc", "data/set.json", hashlib.sha256(CONTENT).hexdigest()
)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    file = tmp_path / "site" / "who/what/abc/data/set.json"
    file.parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("A3E_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("A3E_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def go_offline(mirror):
    mirror.shutdown()
    mirror.server_close()


def test_a_file_is_downloaded_once_and_again_if_damaged(mirror):
    PINNED.fetch().write_text("damaged")
    assert PINNED.fetch().read_bytes() == CONTENT
    go_offline(mirror)
    assert PINNED.fetch().read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("change", "message"), [({"sha256": "0" * 64}, "pinned hash"), ({"commit": "x"}, "404")]
)
def test_a_wrong_download_is_refused_and_not_kept(mirror, change, message):
    with pytest.raises(A3EError, match=message):
        replace(PINNED, **change).fetch()
    assert not list(Path("data").iterdir())


def test_with_no_network_eval_says_how_to_use_a_copy(mirror):
    go_offline(mirror)
    message = a3e("eval", "--dataset", "gentner", status=2).stderr
    assert "no working connection" in message and " eval FILE --dataset gentner" in message


def test_a_copy_in_the_authors_format_is_scored_beside_the_published_figures(server):
    choices = [marked_pairs(6)[at]["target"] for at in (5, 1, 4)]
    question = {"source": "A fox ran.", "choices": choices, "types": ["random", "target", "noun"]}
    Path("copy.json").write_text(json.dumps([question | {"answer": at} for at in (1, 2, 7)]))
    command = ("eval", "copy.json", "--dataset", "storyanalogy", "--base-url", server.url)
    done = a3e(*command, status=1)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert "Published, on the full set (not measured here)" in lines
    assert "people - Jiayang et al. 2023 0.86" in lines
    assert "a3e:scripted 0.67 0.50 2" in lines
    assert "`answer` is not the number" in done.stderr and "has 1,440" in done.stderr


@needs_shared
@pytest.mark.parametrize("name", ["gentner", "parallelparc", "storyanalogy"])
def test_the_authors_files_give_the_same_pairs_as_the_flat_ones(name):
    folder = SHARED / "analogies"
    copy = folder / "as-published" / Path(datasets.DATASETS[name].file.path).name
    flat = Counter(
        (Pair.of(row["base"], row["target"]), PairLayout().gold_in(row), row.get("kind"))
        for row in read_jsonl(folder / f"{name}.jsonl")
    )
    cases = list(labelling.Layout.of({}).cases(name, datasets.read_dataset(name, copy)))
    assert len(cases) >= 20
    assert Counter((case.pair, case.gold, case.value("kind")) for case in cases) <= flat


@needs_shared
def test_the_pins_are_the_documented_ones():
    documented = (SHARED / "analogies" / "README.md").read_text(encoding="utf-8")
    for dataset in datasets.DATASETS.values():
        assert f"| {dataset.file.path} | {dataset.file.sha256} |" in documented
        assert f"{dataset.file.repository}, {dataset.file.commit}" in documented
