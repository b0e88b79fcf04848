import hashlib
import json
import re
import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from support import SHARED, a3e, needs_shared, write_jsonl

from a3e.errors import A3EError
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


def read(name, copy=None):
    layout = PairLayout()
    rows = [record.fields for record in datasets.read_dataset(name, copy and Path(copy))]
    return [(*layout.pair_in(row), layout.gold_in(row)) for row in rows], rows


def publish(name, monkeypatch, *contents):
    """Put files of our own on the mirror, in the places of a set's files."""
    dataset, pins = datasets.DATASETS[name], []
    for file, content in zip((dataset.file, *dataset.more_files), contents, strict=True):
        path = Path("site", file.repository, file.commit, file.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        pins.append(replace(file, sha256=hashlib.sha256(content.encode()).hexdigest()))
    monkeypatch.setitem(
        datasets.DATASETS, name, dataset._replace(file=pins[0], more_files=pins[1:])
    )


def test_storyanalogy_has_a_pair_for_each_choice():
    question = {"source": "A fox.", "choices": ["A cat.", "A hen."], "types": ["noun", "target"]}
    Path("copy.json").write_text(json.dumps([question | {"answer": 1}]))
    pairs, rows = read("storyanalogy", "copy.json")
    assert pairs == [("A fox.", "A cat.", False), ("A fox.", "A hen.", True)]
    assert [row["kind"] for row in rows] == ["noun", "target"]
    assert read("storyanalogy", write_jsonl("flat.jsonl", rows))[0] == pairs


def test_analobench_asks_for_a_story_of_the_same_cluster(mirror, monkeypatch):
    lines = [f"{n // 3},Tale {n // 3} number {n}.,A longer telling.\n" for n in range(9)]
    publish("analobench", monkeypatch, "".join(["cluster,sentence,story\n", *lines]))
    pairs, rows = read("analobench")
    assert all(base != target and gold == (base[5] == target[5]) for base, target, gold in pairs)
    assert list(Counter(row["question"] for row in rows).values()) == [4] * 9
    assert sum(gold for *_, gold in pairs) == 9
    assert len({row["target_number"] for row in rows if row["ground_truth"]}) > 1
    assert read("analobench")[0] == pairs


def test_the_voted_set_has_the_pairs_on_which_all_voters_agree(mirror, monkeypatch):
    header = ",source_paragraph,target_paragraph"
    candidates = f"{header},votes\n0,A.,No.,0\n1,A.,Split.,1\n2,A.,Close.,2\n3,A.,Yes.,3\n"
    publish("parallelparc-voted", monkeypatch, candidates, f"{header}\n0,A.,Yes.\n1,B.,Yes.\n")
    expected = [("A.", "Yes.", True), ("B.", "Yes.", True), ("A.", "No.", False)]
    assert read("parallelparc-voted")[0] == expected
    copy = Path("data", Path(datasets.DATASETS["parallelparc-voted"].file.path).name)
    assert read("parallelparc-voted", copy)[0] == expected
    copy.write_text(candidates.replace("votes", "count"))
    with pytest.raises(A3EError, match="--gold-column NAME --gold-at-least 3"):
        read("parallelparc-voted", copy)


@needs_shared
@pytest.mark.parametrize("name", ["gentner", "parallelparc", "storyanalogy"])
def test_the_authors_files_give_the_same_pairs_as_the_flat_ones(name):
    folder = SHARED / "analogies"
    copies = (f"as-published/{Path(datasets.DATASETS[name].file.path).name}", f"{name}.jsonl")
    published, flat = (
        Counter((pair, row.get("kind")) for pair, row in zip(*read(name, folder / c), strict=True))
        for c in copies
    )
    assert published.total() >= 20
    assert published <= flat


@needs_shared
def test_the_pins_are_the_documented_ones():
    documented = (SHARED / "analogies" / "README.md").read_text(encoding="utf-8")
    for dataset in datasets.DATASETS.values():
        for file in (dataset.file, *dataset.more_files):
            row = f"{re.escape(file.path)} [^|]*\\| {file.sha256}"
            assert re.search(row, documented)
            assert f"{file.repository}, {file.commit}" in documented
