"""Binary formats, new files read like old ones, batches, limits, names and writing."""

import gzip
import io
import json
import string
from dataclasses import replace
from datetime import date, datetime, time

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.io import savemat

from plainlearn import TableEncoder
from plainlearn.tables import (
    Layout,
    TableError,
    delimited,
    find_column,
    read_batches,
    read_table,
    sources,
    tidy_labels,
    understand_table,
    write_csv,
)

HEADER = ["zip", "x", "day", "at", "clock", "ok", "region"]
ROWS = [
    ("00501", 1.234e-12, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4), time(3, 4), True, "NA"),
    ("10001", 1 / 3, date(2024, 2, 1), datetime(2024, 2, 1), time(17, 0), False, "EU"),
]


def file(text):
    return io.BytesIO(text.encode())


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return io.BytesIO(content.getvalue())


def matlab(**variables):
    content = io.BytesIO()
    savemat(content, variables, do_compression=True)
    return io.BytesIO(content.getvalue())


def test_a_workbook_with_its_table_on_a_later_sheet_under_a_title():
    rows = [["Sales"], [], *([None, *row] for row in [HEADER, *ROWS])]
    frame, _, layout = understand_table(workbook(Notes=[["Read me"]], Data=rows))
    assert (frame.columns, frame.rows()) == (HEADER, ROWS)
    assert (layout.sheet, layout.skipped_rows) == ("Data", 2)


def test_a_workbooks_own_numbers_are_never_ambiguous():
    assert read_table(workbook(A=[["a", "b"], [1.234, "0,5"]])).row(0) == (1.234, 0.5)


@pytest.mark.parametrize(
    ("typed", "value"),
    [("1,5", 1.5), ("1.200,5", 1200.5), ("1,200.5", 1200.5), ("1.200.000", 12e5)],
)
def test_real_numbers_keep_their_value_among_typed_ones(typed, value):
    for reals in ([1.234], [1.234, -2.5, 3.5, 7]):
        sheet = workbook(A=[["x", "y"], *([cell, "0,5"] for cell in [*reals, typed])])
        assert read_table(sheet)["x"].to_list() == [*reals, value]


def test_typed_numbers_in_a_workbook_can_need_the_flag():
    rows = [["x"], [1.234], ["1.200"]]
    with pytest.raises(TableError, match="--decimal"):
        read_table(workbook(A=rows))
    assert read_table(workbook(A=rows), decimal=",")["x"].to_list() == [1.234, 1200]


def test_merged_cells_and_formulas_with_no_result(tmp_path):
    book = openpyxl.Workbook()
    rows = [
        [],
        ["Zone", "Size", None],
        [None, "w", "h"],
        ["N", 1, 2],
        [None, 3, "=1+1"],
        [None, 5, 6],
    ]
    for row in rows:
        book.active.append([None, *row])
    for cells in ("B2:B3", "C2:D2", "B4:B5"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "merged.xlsx")
    frame, _, layout = understand_table(tmp_path / "merged.xlsx")
    assert frame.columns == ["Zone", "Size w", "Size h"]
    assert frame.rows() == [("N", 1, 2), ("N", 3, None), (None, 5, 6)]
    assert "1 formula with no saved result" in layout.notes[0]


def test_two_tables_in_a_workbook_need_the_flag():
    sheets = {"Old": [["a", "b"], [1, 2]], "New": [["a", "b"], [3, 4]]}
    with pytest.raises(TableError, match=r"'Old', 'New'.*--sheet"):
        read_table(workbook(**sheets))
    for sheet in ("new", 2):
        assert read_table(workbook(**sheets), sheet=sheet).row(0) == (3, 4)
    with pytest.raises(TableError, match="empty"):
        read_table(workbook(Blank=[]))


def test_parquet_files_and_folders(tmp_path, monkeypatch):
    frame = pl.DataFrame(ROWS, HEADER, orient="row").with_columns(code=pl.Series(["1", "2"]))
    for name in ("a", "b"):
        frame.write_parquet(tmp_path / f"{name}.parquet")
    assert read_table(tmp_path / "a.parquet").equals(frame)
    assert read_table(io.BytesIO((tmp_path / "a.parquet").read_bytes())).equals(frame)
    monkeypatch.setattr("plainlearn.tables.parquet.BATCH_CELLS", 24)
    batches = [batch.frame for batch in read_batches(tmp_path)]
    assert [batch.height for batch in batches] == [2, 2]
    assert pl.concat(batches).equals(pl.concat([frame, frame]))
    frame.drop("code").write_parquet(tmp_path / "c.parquet")
    with pytest.raises(TableError, match=r"c\.parquet' has other columns"):
        read_table(tmp_path)


def test_parquet_folders_named_for_a_column(tmp_path):
    rows = {"size": [1.5, 2.5, 3.5], "year": [2023, 2024, None], "town": ["a b", "c/d", "e"]}
    parquet.write_to_dataset(pa.table(rows), tmp_path / "left out", ["year", "town"])
    pl.DataFrame(rows).write_parquet(tmp_path / "kept", partition_by=["year", "town"])
    for folder in tmp_path.iterdir():
        assert read_table(folder).to_dict(as_series=False) == rows


def test_parquet_times_of_other_programs(tmp_path):
    moments = {"end": [datetime(9999, 12, 31)], "at": pa.array([0], pa.timestamp("s", "+05:30"))}
    parquet.write_table(pa.table(moments), tmp_path / "a", use_deprecated_int96_timestamps=True)
    assert read_table(tmp_path / "a").row(0) == (datetime(9999, 12, 31), datetime(1970, 1, 1))


def test_matlab_variables():
    variables = {"X": np.eye(3)[:, :2], "y": np.arange(3), "Xval": np.eye(2), "yval": np.ones(2)}
    frame = read_table(matlab(**variables))
    assert frame.to_dict(as_series=False) == {"X_1": [1, 0, 0], "X_2": [0, 1, 0], "y": [0, 1, 2]}
    assert read_table(matlab(**variables), sheet="Xval").columns == ["Xval_1", "Xval_2", "yval"]
    with pytest.raises(TableError, match="--sheet"):
        read_table(matlab(a=np.eye(2), b=np.eye(3)))


@pytest.mark.parametrize(
    ("name", "shape"),
    [("ex1data2.txt", (47, 3)), ("ex2data1.txt", (100, 3)), ("ex5data1.mat", (12, 2))],
)
def test_the_courses_files(course_file, name, shape):
    assert read_table(course_file(name)).shape == shape


def test_damaged_files_give_one_clear_line():
    parquet = io.BytesIO()
    pl.DataFrame({"a": range(99)}).write_parquet(parquet)
    for content in (parquet, workbook(A=[HEADER, *ROWS]), matlab(X=np.eye(30))):
        with pytest.raises(TableError, match=r"^The file is damaged[^\n]*$"):
            read_table(io.BytesIO(content.getvalue()[:-40]))


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(TableError, match="limit"):
        read_table(io.BytesIO(gzip.compress(b"x" * (1 << 20)) * 500))
    with pytest.raises(TableError, match="limit"):
        read_table(file("a," * 60_000 + "\n"))
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    book.save(tmp_path / "corners.xlsx")
    with pytest.raises(TableError, match="limit"):
        read_table(tmp_path / "corners.xlsx")
    with pytest.raises(TableError, match="500 times"):
        sources.require_expansion(1 << 30, 1 << 20)

    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 100)
    with pytest.raises(TableError, match="batches"):
        read_table(file("x\n" + "1\n" * 100))
    assert sum(batch.frame.height for batch in read_batches(file("x\n" + "1\n" * 100))) == 100


TRAINING = "Code;Price;Day;Region;y\nA1;1,5;31/01/2024;NA;u\n7;2,5;01/02/2024;EU;v\n"


def layout_of_training():
    return Layout.from_dict(
        json.loads(json.dumps(understand_table(file(TRAINING)).layout.to_dict()))
    )


def test_a_new_file_is_read_as_the_training_file_was():
    like = layout_of_training()
    assert like == understand_table(file(TRAINING)).layout
    frame, cells, _ = understand_table(
        file("region;DAY ;price;code\nNA;03/04/2024;1.200;7\n"), like=like
    )
    assert frame.to_dicts() == [
        {"Region": "NA", "Day": date(2024, 4, 3), "Price": 1200, "Code": "7"}
    ]
    assert cells.to_dicts() == [
        {"region": "NA", "DAY": "03/04/2024", "price": "1.200", "code": "7"}
    ]


def test_the_decimal_mark_does_not_carry_over_to_another_dialect():
    assert read_table(file("Code,Price\n7,1.250\n"), like=layout_of_training())["Price"][0] == 1.25


def test_a_one_row_file_with_blanks_keeps_the_kinds():
    frame = read_table(file("Code,Price,Day,Region\n7,,,\n"), like=layout_of_training())
    assert frame.row(0) == ("7", None, None, None)
    assert frame["Price"].dtype.is_numeric()
    assert frame["Day"].dtype == pl.Date


def test_a_new_file_without_a_header_is_matched_by_position():
    like = replace(layout_of_training(), target="Code")
    frame = read_table(file("2,5;03/04/2024;EU;u\n"), like=like)
    assert frame.columns == ["Price", "Day", "Region", "y"]
    with pytest.raises(TableError, match="by position"):
        read_table(file("1;2\n"), like=like)


def test_a_column_that_changes_its_kind_is_named():
    with pytest.raises(TableError, match=r"'Price' held numbers.*'cheap'"):
        read_table(file("Code,Price\nA1,cheap\n"), like=layout_of_training())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_batches_give_the_rows_of_the_whole_file(monkeypatch, encoding):
    rows = [f'{at};"é\r\n{at}\r\n;";{at},5;{13 if at < 3 else 1}/02/2024\r\n' for at in range(40)]
    content = ("n;text;x;day\r\n" + "".join(rows) + "Total;;800;\r\n\r\n").encode(encoding)
    whole = read_table(io.BytesIO(content))
    assert whole.row(-1) == (39, "é\n39\n;", 39.5, date(2024, 2, 1))
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 301)
    batches = [batch.frame for batch in read_batches(io.BytesIO(content), 7)]
    assert max(map(len, batches)) == 7
    assert pl.concat(batches).equals(whole)


@pytest.mark.parametrize(
    ("last", "n_rows"), [("Total;150", 100), ("Mean;1,5", 100), (";150", 100), ("Total;7", 101)]
)
def test_a_total_is_checked_against_all_the_blocks(monkeypatch, last, n_rows):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    text = "firm;sales\n" + "Shell;0,5\n" * 50 + "BP;2,5\n" * 50 + last
    assert read_table(file(text)).height == n_rows
    assert sum(batch.frame.height for batch in read_batches(file(text))) == n_rows


def test_subtotals_need_the_whole_file(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 128)
    text = "firm,sales\n" + "Shell,1\nBP,2\nSubtotal,3\n" * 22 + "Total,66\n"
    assert read_table(file(text)).height == 44
    with pytest.raises(TableError, match="--stream"):
        list(read_batches(file(text)))


def test_a_batch_of_whole_numbers_changes_neither_features_nor_spelling(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    text = "x;set\n" + "1;1\n2;\n" * 30 + "2,5;1,0\n" * 30 + "3;1\n" * 60
    batches, encoder = list(read_batches(file(text))), TableEncoder(scale=True)
    assert {batch.frame["x"].dtype for batch in batches} == {pl.Int64, pl.Float64}
    for batch in batches:
        encoder.partial_fit(batch.frame)
    streamed = np.vstack([encoder.transform(batch.frame) for batch in batches])
    assert np.allclose(streamed, TableEncoder(scale=True).fit_transform(read_table(file(text))))
    assert read_table(file("x;set\n1,250;1\n"), like=batches[-1].layout)["x"][0] == 1.25


def test_batches_do_not_read_far_ahead(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 12)
    content = file("a,b\n" + "1,2\n" * 2_000_000)
    next(read_batches(content))
    assert content.tell() < 2 << 20


def test_batches_refuse_a_change_of_spelling(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    with pytest.raises(TableError, match="'b'"):
        list(read_batches(file("a,b\n" + "1,1.200\n" * 40 + '2,"1.200,5"\n' * 40)))


def test_finding_a_column():
    names = ["2", "last", "Größe（cm）", "a", "A"]
    found = [find_column(names, wanted) for wanted in ("2", 2, "last", "grösse_cm", "A", "4")]
    assert found == ["2", "last", "last", "Größe（cm）", "A", "a"]
    with pytest.raises(TableError, match="no column '9'"):
        find_column(names, "9")


def test_tidy_labels():
    labels = pl.Series(["Cafe\u0301", "Café", "CAFÉ ", "Café", " ", None])
    assert tidy_labels(labels).to_list() == ["Café"] * 4 + [None] * 2
    for distinct in (["AA", "Aa", "aa"], list(string.ascii_letters)):
        assert tidy_labels(pl.Series(distinct)).to_list() == distinct
    assert tidy_labels(pl.Series(["aa"]), known=["AA", "Aa"]).to_list() == ["aa"]
    assert tidy_labels(pl.Series(["aa", "ua"]), known=["AA", "UA"]).to_list() == ["AA", "UA"]


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\tx", "-1+cmd|' /C calc'!A0"]
    safe = ["-5", "-1.200,5", "+3e-4", "-", "a=b", None]
    frame = pl.DataFrame({"=name": risky + safe}).with_columns(n=-1.5)
    write_csv([frame.head(3), frame.slice(3)], tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written["'=name"].to_list() == ["'" + cell for cell in risky] + safe
    assert written["n"].to_list() == [-1.5] * frame.height


def test_output_is_whole_or_absent_and_never_an_input(tmp_path):
    def failing():
        yield pl.DataFrame({"a": [1]})
        raise TableError("a later batch is damaged")

    path = tmp_path / "data.csv"
    path.write_text("old")
    with pytest.raises(TableError, match="later batch"):
        write_csv(failing(), path)
    with pytest.raises(ValueError, match="also an input"):
        write_csv(pl.DataFrame({"a": [1]}), path, inputs=[path])
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("text", "places"),
    [
        ("Title\n\na,b\n\nx,1\n\n,\ny,2\na,b\nz,3\n", [1, 4, 6]),
        ("a,b\n\n\nx,1\ny,2\n", [2, 3]),
        ("a\n\n1\n\n2\n", [1, 3]),
        ('a,b\n,kg\n"two\nlines",1\ny,2\n', [1, 2]),
        ("\n1,2\n\n3,4\n", [0, 2]),
        ("a,b\nx,1\nSubtotal,1\ny,2\nSubtotal,2\nTotal,3\n", [0, 2]),
    ],
)
def test_places_count_the_rows_left_out(text, places):
    assert understand_table(file(text)).places.tolist() == places


def test_places_run_on_through_batches_and_sheets(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    text = "a,b\n" + "".join(f"{at},x\n" if at % 3 else "\n" for at in range(300))
    for batch in read_batches(file(text), 7):
        assert batch.places.tolist() == batch.frame["a"].to_list()
    sheet = workbook(A=[["Title"], ["a", "b"], [0, 1], [], [2, 1]])
    assert understand_table(sheet).places.tolist() == [0, 2]
