"""Writing rows in each format, and reading them back."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import marked_pair, read_jsonl

import a3e
from a3e.jsontext import to_json
from a3e.schema import Annotation, Link
from a3e.stimuli.labels import annotation_in
from a3e.stimuli.pairs import PairLayout
from a3e.store.database import Database
from a3e.store.jobs import Call, Job
from a3e.store.outputs import Outputs
from a3e.store.runs import Run


def write(name, rows):
    Outputs(None).write_rows(Path(name), lambda: map(to_json, rows), named=True)
    return Path(name)


def test_parquet_keeps_its_types(server):
    columns = {
        "when": [datetime(2020, 1, 2, 3, 4, 5, 6, UTC)],
        "long": [timedelta(days=2)],
        "price": [Decimal("1.10")],
        "blob": [b"\xff\xfe\x00"],
        "nested": [[{"day": date(2020, 1, 2), "blob": b"\xff"}]],
        "ratio": [float("inf")],
        "small": pa.array([3], pa.int8()),
        "huge": pa.array([2**64 - 1], pa.uint64()),
        "key": pa.array([UUID(int=7).bytes], pa.uuid()),
        "coded": pa.array([b"\xff\x00"]).dictionary_encode(),
        "map": pa.array([[("a", b"\xff")]], pa.map_(pa.string(), pa.binary())),
        "vector": pa.array([[0.5, 1]], pa.list_(pa.float32(), 2)),
        "json": pa.array(["{}"], pa.json_()),
    }
    source = pa.table({name: [value] for name, value in marked_pair(1).items()} | columns)
    pq.write_table(source, "in.parquet")
    for data in ("in.parquet", source):
        a3e.annotate(data, "out.parquet", base_url=server.url)
        written = pq.read_table("out.parquet")
        assert written.drop_columns("annotation").equals(pq.read_table("in.parquet"))
        assert written["annotation"][0].as_py()["label"] == "True Analogy"


def test_a_frame_keeps_its_dates_and_a_list_of_targets_becomes_text(server):
    row = {"base": "A fox.", "target": ["A cat.", "A hen."], "day": date(2020, 1, 2)}
    a3e.annotate(pd.DataFrame([row]), "out.parquet", target_column="target", base_url=server.url)
    written = pq.read_table("out.parquet").to_pydict()
    assert (written["target"], written["day"]) == (row["target"], [row["day"]] * 2)


BIG = 1234567890123456789


@pytest.mark.parametrize(
    ("values", "written"),
    [
        ([1, "x", None], ["1", "x", None]),
        ([{}], ["{}"]),
        ([0.5, True], ["0.5", "true"]),
        ([[0.5], [True]], ["[0.5]", "[true]"]),
        ([["a"], "bc"], ['["a"]', "bc"]),
        ([BIG, float("nan")], [BIG, None]),
        ([BIG, 0.5], [str(BIG), "0.5"]),
        ([2**70, 1], [str(2**70), "1"]),
        (["a", "\ud83d"], ["a", "\\ud83d"]),
    ],
)
@pytest.mark.parametrize("chunk", [1, 100])
def test_parquet_changes_no_value_to_fit_a_type(values, written, chunk, monkeypatch):
    monkeypatch.setattr("a3e.store.parquet._CHUNK_ROWS", chunk)
    path = write("out.parquet", [{"n": value} for value in values])
    assert pq.read_table(path)["n"].to_pylist() == written


@pytest.mark.parametrize("name", ["out.jsonl", "out.json"])
def test_json_has_no_nan(name):
    text = 'A "NaN" \\'
    path = write(name, [{"a": text, "b": float("nan"), "c": [float("-inf")], "NaN": "Infinity"}])
    line = path.read_text().strip("[]\n")
    assert json.loads(line) == {"a": text, "b": None, "c": [None], "NaN": "Infinity"}


def test_text_stays_text_in_a_spreadsheet():
    path = write("out.csv", [{"base": "=1+1", "target": " @SUM(A1)", "-x": "-3.5", "n": -3}])
    assert path.read_text() == "base,target,'-x,n\n'=1+1,' @SUM(A1),-3.5,-3\n"


def test_a_table_that_was_written_costs_nothing_to_annotate_again(server):
    options = {"base_url": server.url, "db": "runs.db"}
    a3e.annotate([("- Run, said Ann.", "'=' is a sign.")], "out.csv", **options)
    assert a3e.annotate("out.csv", "again.jsonl", **options).calls_made == 0
    assert read_jsonl("again.jsonl")[0]["base"] == "- Run, said Ann."


texts = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\n\r\t ,;\"'=-@`"))
kinds = st.sampled_from([st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(-1, 1), texts])
kinds |= kinds.map(st.lists) | kinds.map(lambda kind: st.fixed_dictionaries({"inner": kind}))


@st.composite
def annotated_rows(draw):
    names = st.sampled_from(["id", "=sum", "a,b", 'a "b"', "名前", "a\nb"])
    columns = {name: st.none() | kind for name, kind in draw(st.dictionaries(names, kinds)).items()}
    reason = draw(texts.map("So {}.".format))
    link = Link(base=reason, target=None, base_number=1, verdict="similar", reason=reason)
    label = draw(st.sampled_from(a3e.Label))
    annotation = Annotation(
        label=label,
        **label.judgements._asdict(),
        score=draw(st.floats(0, 1)),
        mapping=[link],
        reason=reason,
        annotator="test",
    )
    stories = {"base": texts.map("{}Once".format), "target": texts}
    rows = draw(st.lists(st.fixed_dictionaries(stories | columns), min_size=1, max_size=4))
    return rows, annotation


def as_cell(value):
    return value if isinstance(value, str) else "" if value is None else to_json(value)


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "parquet"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(drawn=annotated_rows())
def test_any_row_survives_each_format(suffix, drawn):
    rows, annotation = drawn
    result = {"annotation": annotation.model_dump(mode="json")}
    records = list(PairLayout().read(write(f"rows.{suffix}", [row | result for row in rows])))
    for row, record in zip(rows, records, strict=True):
        expected = {n: as_cell(v) for n, v in row.items()} if suffix.endswith("sv") else row
        assert {n: v for n, v in record.fields.items() if "annotation" not in n} == expected
        assert annotation_in(record.fields) == annotation


values = st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner))
names = st.sampled_from(["a", "annotation", "annotation.label", "input_annotation", "annotations"])


@given(row=st.dictionaries(names, values))
def test_joining_a_result_loses_no_field(row):
    with Database(None) as database:
        run = Run.of(Job.start(database, Call("test", {}), fresh=False), "run", "test")
        run.update(field="annotation")
    joined = json.loads(run.join(json.dumps(row), '{"label": null}'))
    assert joined.pop("annotation") == {"label": None}
    assert list(joined.values()) == list(row.values())
