"""The one rule for which files may be replaced."""

import shutil
from pathlib import Path

import pytest
from support import marked_pairs, read_jsonl, write_jsonl

import a3e

DEFAULT = Path("pairs.annotated.jsonl")


@pytest.fixture
def annotate(server):
    write_jsonl("pairs.jsonl", marked_pairs(3))

    def call(output=True, data="pairs.jsonl", db="a3e.db", **options):
        return a3e.annotate(data, output, base_url=server.url, db=db, **options).output

    return call


def edit(path):
    Path(path).write_text(Path(path).read_text().replace("{", '{"label": "Anomaly", ', 1))
    return Path(path).read_bytes()


def test_the_same_job_replaces_its_own_file(annotate):
    annotate()
    write_jsonl("pairs.jsonl", marked_pairs(5))
    assert annotate() == DEFAULT
    assert len(read_jsonl(DEFAULT)) == 5


@pytest.mark.parametrize("output", [True, "named.jsonl"])
def test_an_edited_output_is_kept_and_the_user_is_told(annotate, output, caplog):
    first = annotate(output)
    edited = edit(first)
    second = annotate(output)
    assert first.read_bytes() == edited
    assert len(read_jsonl(second)) == 3
    assert f"{first} has been edited since a3e wrote it, so it is kept" in caplog.text
    assert annotate(output) == second
    assert a3e.export(None, first) != [first]
    assert first.read_bytes() == edited


@pytest.mark.parametrize("db", ["other.db", None])
@pytest.mark.parametrize("name", ["named.jsonl", "named.csv", "named.parquet"])
def test_an_edit_is_seen_without_the_database_that_recorded_the_file(annotate, name, db):
    annotate(name)
    write_jsonl("pairs.jsonl", marked_pairs(5))
    assert annotate(name, db=db) == Path(name)
    write_jsonl("pairs.jsonl", marked_pairs(4))
    assert annotate(name) == Path(name)

    Path("saved").write_bytes(edited := Path(name).read_bytes() + b"\n")
    Path("saved").replace(name)
    assert annotate(name, db=db and "third.db") != Path(name)
    assert Path(name).read_bytes() == edited


def test_an_edit_is_seen_after_the_folder_has_moved(annotate, tmp_path_factory, monkeypatch):
    edited = edit(annotate("named.jsonl"))
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("other") / "copy"))
    annotate("named.jsonl")
    assert Path("named.jsonl").read_bytes() == edited


@pytest.mark.parametrize("db", ["a3e.db", "other.db", None])
def test_another_inputs_results_are_kept(annotate, db):
    before = annotate().read_bytes()
    Path("pairs.csv").write_text("base,target\nA cow ate.,A hen laid.\n")
    assert annotate(data="pairs.csv", db=db) != DEFAULT
    assert DEFAULT.read_bytes() == before


def test_a_named_file_is_replaced_unless_it_is_an_input(annotate):
    Path("named.jsonl").write_text("old")
    assert annotate("named.jsonl") == annotate("named.jsonl", seed=1) == Path("named.jsonl")
    with pytest.raises(a3e.A3EError, match="would replace"):
        annotate("pairs.jsonl")


def test_a_loop_of_links_is_refused(annotate):
    Path("loop.jsonl").symlink_to("loop.jsonl")
    with pytest.raises(a3e.A3EError, match="form a loop"):
        annotate("loop.jsonl")


def test_resume_keeps_to_its_own_rows_and_says_that_the_input_has_changed(annotate, caplog):
    annotate("named.jsonl")
    write_jsonl("pairs.jsonl", marked_pairs(1))
    annotate("named.jsonl", resume=1)
    assert len(read_jsonl("named.jsonl")) == 3
    assert "pairs.jsonl has changed since run 1 read it" in caplog.text
