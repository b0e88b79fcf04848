"""Reading files as people save them, and rows in memory."""

import csv
import gzip
import io
import json
from datetime import date, datetime
from pathlib import Path

import datasets
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import a3e, marked_pair

from a3e import A3EError
from a3e.errors import RowError
from a3e.stimuli.pairs import PairLayout, story_of
from a3e.stimuli.reading import read_records
from a3e.stimuli.records import Columns

ROWS = [
    {"id": "007", "base": "Zoë didn’t pay; the café shut.", "target": 'He said "no", and left.'},
    {"id": "1e3", "base": "One line.\nAnother line.", "target": "A £5 note blew away."},
]
LAYOUT = PairLayout()
COLUMNS = LAYOUT.columns


def read(name, content=None, columns=COLUMNS):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_records(Path(name), columns))


def table(delimiter=",", ending="\n", rows=ROWS):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending)
    writer.writerows([rows[0].keys(), *(row.values() for row in rows)])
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
    "zipped.jsonl.gz": gzip.compress(JSONL.encode()),
    "zipped.csv.gz": gzip.compress(table().encode()),
    "marked.json": json.dumps(ROWS, ensure_ascii=False).encode("utf-16"),
    "chat.csv": f"Here is the table:\n```csv\n{table()}```\n",
    "chat.jsonl": f"```json\n{JSONL}\n```\n",
    "chat.json": f"```json\n{json.dumps(ROWS, indent=1)}\n```\n",
    "joined.csv": table(rows=ROWS[:1]) + "\ufeff" + table(rows=ROWS[1:]),
    "reordered.csv": table(rows=ROWS[:1]) + table(rows=[dict(reversed(ROWS[1].items()))]),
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
        ("a.jsonl.gz", gzip.compress(JSONL.encode())[:-20], "ended before"),
        ("a.jsonl", gzip.compress(JSONL.encode()), "is compressed"),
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
    [
        *[(None, "empty"), (" ... ", "no words"), (7, "not int"), ("a \ud83d", "surrogate")],
        *((cell, "missing") for cell in ("NaN", " #N/A", "#REF!", "None", "<NA>", "[deleted]")),
    ],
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


LANGUAGES = {
    "cp1250": "Liška chtěla hrozny, ale žádné neutrhla. Řekla, že jsou příliš kyselé.",
    "iso-8859-2": "Żółw szedł przez łąkę. Wąż pełzł ścieżką i ugryzł gęś.",
    "cp1251": "Лиса хотела винограда, но не достала его и ушла. «Ещё зелёный», — сказала она.",
    "cp866": "Лиса хотела винограда, но не достала его и ушла.",
    "iso-8859-7": "Η αλεπού ήθελε σταφύλια, αλλά δεν τα έφτανε.",
    "cp1254": "Tilki üzümü çok istedi ama ulaşamadığı için ağladı.",
    "euc-kr": "여우는 포도를 먹고 싶었지만 닿지 않았다.",
    "big5": "狐狸想吃葡萄，但是摘不到，於是牠放棄了。",
    "gb18030": "狐狸想吃葡萄，但是摘不到，于是它放弃了。",
    "cp932": "キツネはぶどうが食べたかったが、届かなかった。",
    "mac-roman": "Ann’s café burned, and she didn’t rebuild it.",
}


@pytest.mark.parametrize(("encoding", "story"), LANGUAGES.items())
def test_a_guessed_encoding_is_named(encoding, story, caplog):
    (record,) = read("a.csv", f'base,target\n"{story}","{story}"\n'.encode(encoding))
    assert LAYOUT.pair_in(record.fields) == (story, story)
    assert "which is a guess; --encoding overrides it" in caplog.text


@pytest.mark.parametrize("story", LANGUAGES.values())
def test_a_stray_byte_garbles_no_other_row(story):
    line = json.dumps({"base": story, "target": story}, ensure_ascii=False).encode()
    stray = b'{"base": "It cost \xa35.", "target": "It was dear."}'
    for name, content in (("a.jsonl", b"%s\n%s"), ("a.json", b"[%s, %s]")):
        good, bad = read(name, content % (line, stray))
        assert (good.fields["base"], good.error) == (story, None)
        assert "the byte 0xa3 is not valid" in bad.error
    with pytest.raises(A3EError, match="line 3 has a byte that is not UTF-8"):
        read("a.csv", f'base,target\n"{story}","{story}"\n'.encode() + b"It cost \xa35.,Dear.")
    good, bad = PairLayout(encoding="utf-8").read("a.csv")
    assert (good.fields["base"], bool(bad.error)) == (story, True)


def test_a_named_encoding_overrides_the_guess(caplog):
    Path("a.csv").write_bytes("base,target\nÇa va.,Où?".encode("cp850"))
    Path("a.jsonl").write_bytes('{"base": "Ça va.", "target": "Où?"}'.encode("cp850"))
    for name in ("a.csv", "a.jsonl"):
        (record,) = PairLayout(encoding="cp850").read(name)
        assert record.fields == {"base": "Ça va.", "target": "Où?"}
    assert not caplog.text
    with pytest.raises(A3EError, match="'klingon' is no encoding"):
        list(PairLayout(encoding="klingon").read("a.csv"))


@pytest.mark.parametrize(
    "story",
    [
        *(each.encode().decode("latin-1") for each in LANGUAGES.values()),
        "She didn’t pay.".encode().decode("cp1252"),
        "Il va à Paris.".encode().decode("cp1252"),
        "She didn’t pay.".encode().decode("mac-roman"),
        "Лиса ушла в лес.".encode().decode("cp1251"),
        LANGUAGES["cp1251"].encode("cp1251").decode("cp1252"),
        "Tom: " + LANGUAGES["cp1251"].encode("ascii", "replace").decode(),
        "The caf\ufffd shut.",
    ],
)
def test_garbled_text_fails_its_row(story):
    with pytest.raises(RowError, match="the base story is garbled"):
        story_of(story, "base")


@pytest.mark.parametrize(
    "story",
    [
        *LANGUAGES.values(),
        "«Déjà\xa0?\xa0», dit-il. À l’été… IRMÃ E MÃE SÃO JOÃO, AMANHÃ À NOITE.",
        "¿Qué? ¡Olé! »Gruß«, sagte er. „Spaß“ muß sein – naïve Brontë…”",
        "Hääyöaie jäi. Töööö on jäääärel. Þú þýðir það. PÓŁ GODZINY. MŮŽE BÝT.",
        "Người ấy đã về. كان الثعلب جائعًا. השועל רעב. लोमड़ी भूखी थी। หมาป่าหิว 🦊",
        "Ні, він її не з’їв. Всё… Ђак је ту. What??? Who?? Why???? No?",
    ],
)
def test_real_text_is_not_taken_for_garbled(story):
    assert story_of(story, "base").split() == story.split()


@pytest.mark.parametrize(("name", "delimiter"), [("a.tsv", "\t"), ("a.csv", ",")])
def test_two_stray_quotes_join_no_rows(name, delimiter):
    rows = [['"Go now.', "A dog ran."], ["A cat sat.", "It left."], ["He said no.", 'It is 5"']]
    lines = map(delimiter.join, [["base", "target"], *rows])
    assert [list(record.fields.values()) for record in read(name, "\n".join(lines))] == rows


def test_line_breaks_in_cells_and_titles_are_kept():
    (record,) = read("a.csv", 'base,target,"a\nnote"\n"Go, go, go.\nNo.","Yes.",x\n')
    assert record.fields == {"base": "Go, go, go.\nNo.", "target": "Yes.", "a\nnote": "x"}


def test_a_long_cell_is_read_and_leaves_the_csv_module_as_it_was():
    limit = csv.field_size_limit()
    (record,) = read("a.csv", f"base,target,note\nA fox.,A cat.,{'x' * 200_000}")
    assert (len(record.fields["note"]), csv.field_size_limit()) == (200_000, limit)


def test_a_workbook_is_read_as_it_is_shown(caplog):
    workbook = openpyxl.Workbook()
    sheet, hidden = workbook.active, workbook.create_sheet("Old")
    hidden.sheet_state = "hidden"
    for each in (sheet, hidden):
        for row in (["base", "target"], ["A fox.", "One._x000D_Two."], [None, "A hen."]):
            each.append(row)
    for row in (["Part two"], ["Base", "Target"], [None, "An owl."]):
        sheet.append(row)
    sheet.merge_cells("A2:A3")
    sheet.merge_cells("A4:B4")
    workbook.save("a.xlsx")
    assert [tuple(record.fields.values()) for record in read("a.xlsx")] == [
        *[("A fox.", "One.\rTwo."), ("A fox.", "A hen.")],
        *[("Part two", None), (None, "An owl.")],
    ]
    assert "'Old' is hidden" in caplog.text


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({"base": ["A fox.", "It ran."], "target": ["A cat."]}, {}),
        ({"a": ["A fox.", "It ran."], "b": ["A cat."]}, {"base_column": "a", "target_column": "b"}),
        ({"base": "['A fox.', 'It ran.']", "target": '["A cat."]'}, {}),
        ({"id": 1, "data": {"Base": "A fox. It ran.", "target": "A cat."}}, {}),
        ({"data.base": "A fox. It ran.", "data.target": "A cat."}, {}),
        (
            {"a": {"text": "A fox. It ran."}, "b": {"c": {"text": "A cat."}}},
            {"base_column": "a.text", "target_column": "b.c.text"},
        ),
    ],
)
def test_stories_may_be_nested_or_lists_of_sentences(row, options):
    layout = PairLayout(**options)
    (record,) = layout.read([row])
    assert (record.fields, layout.pair_in(record.fields)) == (row, ("A fox. It ran.", "A cat."))


def test_stories_stored_as_bytes_are_text():
    row = {"base": "Zoë ran.".encode(), "target": b"A cat."}
    pq.write_table(pa.Table.from_pylist([row]), "a.parquet")
    for data in ("a.parquet", [row]):
        (record,) = LAYOUT.read(data)
        assert LAYOUT.pair_in(record.fields) == ("Zoë ran.", "A cat.")


TYPED = [
    ROWS[0] | {"n": 0.5, "day": datetime(2020, 1, 2), "list": [1, 2], "blob": b"\xff"},
    ROWS[1] | {"n": float("nan"), "day": None, "list": [3], "blob": None},
]
IN_MEMORY = {
    "generator": lambda: (row for row in TYPED),
    "numpy": lambda: [
        row | {"n": np.float32(row["n"]), "day": np.datetime64(row["day"], "ns")} for row in TYPED
    ],
    "pandas": lambda: pd.DataFrame(TYPED).set_index("id"),
    "nullable": lambda: pd.DataFrame(TYPED).convert_dtypes(),
    "named tuples": lambda: pd.DataFrame(TYPED).itertuples(index=False),
    "polars": lambda: pl.DataFrame(TYPED),
    "arrow": lambda: pa.Table.from_pylist(TYPED),
    "dataset": lambda: datasets.Dataset.from_list(TYPED).with_format("pandas"),
    "stream": lambda: datasets.Dataset.from_list(TYPED).to_iterable_dataset().with_format("arrow"),
}


@pytest.mark.parametrize("kind", IN_MEMORY)
def test_rows_in_memory_give_the_same_plain_values(kind):
    assert [json.loads(record.text) for record in LAYOUT.read(IN_MEMORY[kind]())] == [
        ROWS[0] | {"n": 0.5, "day": "2020-01-02T00:00:00", "list": [1, 2], "blob": "_w=="},
        ROWS[1] | {"n": None, "day": None, "list": [3], "blob": None},
    ]


def test_a_tuple_is_a_pair_and_anything_else_fails_alone():
    pair, other = LAYOUT.read([("A fox.", "A cat."), "A hen."])
    assert pair.fields == {"base": "A fox.", "target": "A cat."}
    assert other.error == "a row is a mapping or a (base, target) tuple, not this str"
