"""Reading files as people save them, and writing them back."""

import csv
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import SHARED, a3e, marked_pair, needs_shared, read_jsonl

from a3e import A3EError
from a3e.errors import RowError
from a3e.stimuli.pairs import PairLayout
from a3e.stimuli.reading import read_records
from a3e.stimuli.records import Columns
from a3e.store.database import Database
from a3e.store.jobs import Job
from a3e.store.outputs import Outputs
from a3e.store.runs import Run

ROWS = [
    {"id": "007", "base": "Zoë didn’t pay; the café shut.", "target": 'He said "no", and left.'},
    {"id": "1e3", "base": "One line.\nAnother line.", "target": "A £5 note blew away."},
]
LAYOUT = PairLayout()
COLUMNS = LAYOUT.columns
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(name, content=None, columns=COLUMNS):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_records(Path(name), columns))


def table(delimiter=",", ending="\n"):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending)
    writer.writerows([ROWS[0].keys(), *(row.values() for row in ROWS)])
    return text.getvalue()


JSONL = "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)
SAVED = {
    "plain.jsonl": JSONL,
    "windows.jsonl": ("\n" + JSONL + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell.jsonl": JSONL.encode("utf-16"),
    "array.json": json.dumps(ROWS, indent=2),
    "array.jsonl": json.dumps(ROWS),
    "lines.json": JSONL,
    "plain.csv": table(),
    "excel.CSV": table(ending="\r\n").encode("utf-8-sig"),
    "german.csv": table(";").encode("cp1252"),
    "unicode.txt": table("\t").encode("utf-16"),
    "titled.csv": f"Pilot study, wave 2\n,,\n\n{table()},,\n\n",
    "padded.csv": "sep=,\n" + table(ending=",,\n"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(name):
    records = read(name, SAVED[name])
    assert [(record.fields, record.error) for record in records] == [(row, None) for row in ROWS]
    assert [json.loads(record.text) for record in records] == ROWS


def test_a_workbook_is_read_from_the_sheet_with_the_columns(caplog):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Pairs")
    for row in (
        ["A title"],
        [],
        ["ID", "Base", "Target"],
        [7, "A fox.", "A cat.", date(2020, 1, 2)],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    workbook.save("pairs.xlsx")
    (record,) = read("pairs.xlsx")
    assert "'Sheet' lacks the columns" in caplog.text
    assert record.place == "Pairs row 4"
    assert list(record.fields.values()) == ["007", "A fox.", "A cat.", "2020-01-02T00:00:00"]


@pytest.mark.parametrize(
    "header", ["BASE,Target", "source,target", "Story A,Story B", "s1,s2", "base,target,source"]
)
def test_columns_are_found_by_their_usual_names(header):
    (record,) = read("pairs.csv", f"{header}\nA  fox.,A cat.")
    assert LAYOUT.pair_in(record.fields) == ("A fox.", "A cat.")


def test_columns_can_be_named():
    layout = PairLayout("left", "Right")
    (record,) = read("pairs.csv", "base,target,left,right\na,b,c,d", layout.columns)
    assert layout.pair_in(record.fields) == ("c", "d")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "Title\nleft;right\na;b", "found 'left', 'right'. Name them with --base-column"),
        ("a.jsonl", '{"left": "a"}', "found 'left'"),
        ("a.csv", "s1,s2,story_a,story_b\na,b,c,d", "cannot choose between"),
        ("a.csv", "base,target\n", "no rows"),
        ("a.jsonl", "", "no rows"),
        ("a.json", '[{"base": "a",}]', "not valid JSON"),
        ("a.json", '{\n "data": []\n}', "one JSON object"),
        ("a.json", '{"base":{"0":"a"},"target":{"0":"b"}}', "one JSON object"),
        ("a.csv", b"PK\x03\x04\x14\x00", "a workbook or Parquet"),
        ("a.xlsx", "base,target", "not a readable xlsx"),
        ("a.parquet", "base,target", "not a readable Parquet"),
        ("missing.jsonl", None, "No such file"),
        pytest.param("a.json", '[{"a":' + "[" * 100_000, "nested deeper", id="deep"),
        pytest.param("a.jsonl", "{" + "x" * 17_000_000, "longer than the limit", id="long"),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(name, content, message):
    with pytest.raises(A3EError, match=message):
        read(name, content)


def test_a_stray_quote_or_comma_costs_only_its_own_row():
    records = read("a.csv", 'base,target\n"Open,b\nc,d\ne,f,g\n"h, i",j\n')
    assert [(record.place, record.fields, bool(record.error)) for record in records] == [
        ("line 2", {"raw": '"Open,b'}, True),
        ("line 3", {"base": "c", "target": "d"}, False),
        ("line 4", {"raw": "e,f,g"}, True),
        ("line 5", {"base": "h, i", "target": "j"}, False),
    ]
    (record,) = read("a.tsv", 'base\ttarget\n"Go," she said.\tHe went.\n')
    assert record.fields["base"] == '"Go," she said.'
    records = read("a.csv", 'story\nOne, two.\n"Three, four."\n', Columns((("story",),)))
    assert [record.fields["story"] for record in records] == ["One, two.", "Three, four."]


@pytest.mark.parametrize(
    ("story", "cause"),
    [(None, "empty"), (" ... ", "no words"), (7, "not int"), ("a \ud83d", "surrogate")],
)
def test_what_is_no_story_fails_its_row(story, cause):
    with pytest.raises(RowError, match=cause):
        LAYOUT.pair_in({"base": "A fox.", "target": story})


def test_bad_rows_fail_alone_and_good_ones_pass_through_untouched(server):
    good = json.dumps(marked_pair(1))[:-1]
    lines = [
        "{broken",
        good + ', "price": 1.10, "big": 123456789012345678901234567890}',
        "",
        '{"base": "Only one."}',
        json.dumps({"base": "word " * 20_000, "target": "A cat."}),
        json.dumps({"base": "It ran. " * 600, "target": "A cat."}),
        good + ', "deep": ' + "[" * 60 + "]" * 60 + "}",
        good + ', "annotation": "mine"}',
    ]
    done = a3e("annotate", "-", "--base-url", server.url, input="\n".join(lines), status=1)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    errors = [row["annotation"]["error"] for row in rows]
    assert rows[0]["raw"] == "{broken"
    assert errors[0].startswith("line 1: not valid JSON")
    assert done.stdout.splitlines()[1].startswith(lines[1][:-1])
    assert errors[2].startswith("line 4: expected the columns")
    assert "the limit is 50,000" in errors[3]
    assert "the limit is 500" in errors[4]
    assert "nested deeper" in errors[5]
    assert (rows[6]["input_annotation"], errors[6]) == ("mine", None)
    assert "kept as input_annotation" in done.stderr


def test_parquet_keeps_its_types_and_csv_has_a_column_a_field(server):
    extras = {
        "when": datetime(2020, 1, 2, 3, 4, 5, 6, UTC),
        "price": Decimal("1.10"),
        "blob": b"\xff\xfe\x00",
        "nested": [{"day": date(2020, 1, 2)}],
        "ratio": float("inf"),
    }
    source = pa.Table.from_pylist([marked_pair(1) | extras])
    source = source.append_column("small", pa.array([3], pa.int8()))
    pq.write_table(source, "in.parquet")
    a3e("annotate", "in.parquet", "-o", "out.parquet", "--base-url", server.url)
    written = pq.read_table("out.parquet")
    assert written.drop_columns("annotation").equals(pq.read_table("in.parquet"))
    assert written["annotation"][0].as_py()["label"] == "True Analogy"
    a3e("export", "-o", "out.csv")
    (row,) = read("out.csv")
    assert (row.fields["id"], row.fields["annotation.label"]) == ("001", "True Analogy")
    assert json.loads(row.fields["annotation.mapping"])[0]["verdict"] == "similar"


def write_rows(lines, path):
    Outputs(None).write_rows(path, lines, named=True)


def test_text_stays_text_in_a_spreadsheet():
    row = {"base": "=1+1", "target": " @SUM(A1)", "-x": "-3.5", "n": -3}
    write_rows(lambda: [json.dumps(row)], Path("out.csv"))
    assert Path("out.csv").read_text() == "base,target,'-x,n\n'=1+1,' @SUM(A1),-3.5,-3\n"


def test_a_column_of_mixed_types_becomes_text_in_parquet():
    rows = [{"a": 1, "b": {}, "c": None}, {"a": "x", "c": 2}]
    write_rows(lambda: map(json.dumps, rows), Path("out.parquet"))
    written = pq.read_table("out.parquet").to_pydict()
    assert written == {"a": ["1", "x"], "b": ["{}", None], "c": [None, 2]}


cells = st.text(st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from('\n,;"\t'))
stories = cells.map("Once {}.".format)


@in_one_folder
@given(
    rows=st.lists(st.fixed_dictionaries({"base": stories, "target": stories}), min_size=1),
    suffix=st.sampled_from(["jsonl", "json", "csv", "tsv", "parquet"]),
)
def test_written_rows_read_back(rows, suffix):
    path = Path(f"rows.{suffix}")
    write_rows(lambda: (json.dumps(row, ensure_ascii=False) for row in rows), path)
    assert [record.fields for record in read(path)] == rows


values = st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner))
names = st.sampled_from(["a", "annotation", "annotation.label", "input_annotation", "annotations"])


@given(row=st.dictionaries(names, values))
def test_joining_a_result_loses_no_field(row):
    with Database(None) as database:
        run = Run.of(Job.start(database, "job", fresh=False), "run", "test")
        run.update(field="annotation")
    joined = json.loads(run.join(json.dumps(row), '{"label": null}'))
    assert joined.pop("annotation") == {"label": None}
    assert list(joined.values()) == list(row.values())


@needs_shared
@pytest.mark.parametrize(
    "name", ["cognitive_psychology_en.json", "data_for_eval_balanced_shuffled_binary_task.csv"]
)
def test_published_files_are_annotated_as_they_are(server, name):
    source = SHARED / "analogies" / "as-published" / name
    a3e("annotate", source, "-o", "out.jsonl", "--base-url", server.url)
    assert [row["ground_truth"] for row in read_jsonl("out.jsonl")] == [
        record.fields["ground_truth"] for record in read(source)
    ]
