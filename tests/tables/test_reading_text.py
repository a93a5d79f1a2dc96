"""Ordinary messy text gives the table that a clean file gives, or a message that names the flag."""

import csv
import gzip
import io
import random
import subprocess
import sys
from datetime import date, datetime, time

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plainlearn.tables import TableError, read_table, understand_table

CLEAN = "city,price,sold\nOslo,1234.5,2024-01-31\nRome,-2.25,2024-02-01\nOslo,7,2024-03-05\n"
ROWS = [
    ("Oslo", 1234.5, date(2024, 1, 31)),
    ("Rome", -2.25, date(2024, 2, 1)),
    ("Oslo", 7.0, date(2024, 3, 5)),
]


def understand(content, **options):
    content = content.encode() if isinstance(content, str) else content
    return understand_table(io.BytesIO(content), **options)


def column(*cells, separator="\t", **options):
    lines = [f"{at}{separator}{cell}\n" for at, cell in enumerate(cells)]
    return understand(f"row{separator}x\n" + "".join(lines), **options).frame["x"].to_list()


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "aligned on a web page": CLEAN.replace(",", "\xa0" * 3),
    "european": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "padded": CLEAN.replace(",", " , "),
    "blank before quote": CLEAN.replace(",1234.5", ', "1,234.5"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows only": CLEAN.replace("\n", ",\n").replace("sold,", "sold"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
}
SAME_WITH_NOTE = {
    "title": ("Sales report\n\n" + CLEAN, "Sales report"),
    "padded title": ("Sales report,,\n,,\n" + CLEAN, "Sales report"),
    "export details": ("Exported:,2024-05-01\n# by hand\n" + CLEAN, "2 rows above"),
    "group names": (",Sales,\n" + CLEAN, "Sales"),
    "units": (CLEAN.replace("sold\n", "sold\n,USD,\n"), "units"),
    "empty rows": (CLEAN.replace("\nRome", "\n\n  \n,,\nRome"), "3 empty rows"),
    "totals": (CLEAN + "Total,1239.25,\n", "totals"),
    "totals with no label": (CLEAN + ",1239.25,\n", "totals"),
    "totals and means": (CLEAN + "Total,1239,\nAverage,413.1,\n", "Average"),
    "subtotals": (
        CLEAN.replace("\nRome", "\nSubtotal,1234.5,\nRome") + "Grand total,1239.25,\n",
        "1 row of subtotals",
    ),
    "captions": (CLEAN.replace("sold\n", "sold\nWhere?,How much?,When?\n"), "captions"),
    "rule": (CLEAN.replace("sold\n", "sold\n---,---,---\n"), "below the header"),
    "footnote": (CLEAN + "\nFigures are before tax\n", "before tax"),
    "joined files": (CLEAN.replace("\nRome", "\ncity,price,sold\nRome"), "repeat of the header"),
}


@pytest.mark.parametrize("form", SAME)
def test_another_form_gives_the_same_table(form):
    frame, _, layout = understand(SAME[form])
    assert (frame.columns, frame.rows(), layout.notes) == (["city", "price", "sold"], ROWS, ())


@pytest.mark.parametrize("form", SAME_WITH_NOTE)
def test_rows_that_are_not_data_are_left_out_with_a_note(form):
    text, note = SAME_WITH_NOTE[form]
    frame, _, layout = understand(text)
    assert (frame.columns, frame.rows()) == (["city", "price", "sold"], ROWS)
    assert note in " ".join(layout.notes)


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1.5,2\n3.5,4\n", ["column_1", "column_2"], 2),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], 2),
        ("5.1,setosa\n4.9,setosa\n", ["column_1", "column_2"], 2),
        ("NA,NA,a\n1,2,b\n3,4,a\n", ["column_1", "column_2", "column_3"], 3),
        ("0,1,2\n1,0,2\n2,1,0\n", ["column_1", "column_2", "column_3"], 3),
        ("p,x\ne,x\np,b\ne,x\n", ["column_1", "column_2"], 4),
        (" 1.0  2e3\n13.0  4e3\n", ["column_1", "column_2"], 2),
        ("colour,size\nred,big\nblue,big\n", ["colour", "size"], 2),
        ("land,2019,2020\nChad,1.5,2\nPeru,3,4\n", ["land", "2019", "2020"], 2),
        ("1850,1880,1900,1910\n0.5,0.1,7,1\n", ["1850", "1880", "1900", "1910"], 1),
        ("land,2020\nChad,1.5\nPeru,3.5\n", ["land", "2020"], 2),
        ("0,1,2\n0.5,0.1,7\n0.2,0.3,8\n", ["0", "1", "2"], 2),
        ("400,410,420,fat\n0.5,0.1,0.7,3\n0.2,0.3,0.8,4\n", ["400", "410", "420", "fat"], 2),
        (",x\n0,ND\n1,2.5\n2,3.5\n", ["column_1", "x"], 3),
        ("a,x,x\nu,low,none yet\nu,1,2\nv,3,4\nv,5,6\n", ["a", "x", "x_2"], 4),
        ("land,Sales,\nname,2019,2020\nChad,1.5,2\nPeru,3,4\n", ["name", "2019", "2020"], 2),
        ("id,Size,,\nname,w,h,d\nA,1,2,5\nB,3,4,6\n", ["name", "w", "h", "d"], 2),
        ("time,speed\ns,m/s\n1,2\n3,4\n", ["time", "speed"], 2),
        ("By,Bob\nname,x,y\nAnn,1,2\nCy,2,3\n", ["name", "x", "y"], 2),
        ("Author:,Bob\nname,x\nAnn,1\nCy,2\n", ["name", "x"], 2),
        (",x\n0,1.5\n1,2.5\n", ["column_1", "x"], 2),
        ('"a" "b"\n"r1" 1 2\n"r2" 3 4\n', ["column_1", "a", "b"], 2),
        ('"a" "b"\n"1" "u v" NA\n"2" "\\"w\\"" "x"\n', ["column_1", "a", "b"], 2),
        ('"a","b"\n"r1",1,2\n"r2",3,\n', ["column_1", "a", "b"], 2),
        (",0\n0,1.5\n1,2.5\n", ["column_1", "0"], 2),
        ('18.0   8\t"a b"\n15.0   6\t"c"\n', ["column_1", "column_2", "column_3"], 2),
        ("town,size,\n,w,h\nA,1,2\nB,3,4\n", ["town", "size w", "size h"], 2),
        ("town,size,,\n,w,h,d\nA,1,2,5\nB,3,4,6\n", ["town", "w", "h", "d"], 2),
        ("name,n\nAbba,1\n*NSYNC,\n", ["name", "n"], 2),
        ("#,x\n1,2\n3,4\n", ["#", "x"], 2),
        ("# x y\n1.5 2\n3.5 4\n", ["x", "y"], 2),
        ("a,a, b \n1,2,3\n", ["a", "a_2", "b"], 1),
        ("^a.*$,*\n1,\n3,4\n", ["(^a.*$)", "(*)"], 2),
        ("price\n1,5\n2,25\n", ["price"], 2),
        ("home town\nNew York\nSan Jose\n", ["home town"], 2),
        ("text\nI have 2 cats\nWe saw 4 birds\n", ["text"], 2),
        ("text,spam\nwin now,spam\nhello,ham\n", ["text", "spam"], 2),
        ('ham\tSee you at the pub\nspam\t"Win\nham\t"Hi" Bo\n', ["column_1", "column_2"], 3),
        ("Exported,2024-01-01\nname,x\nAnn,1\nBob,2\n", ["name", "x"], 2),
        ("Rows:,2\nname,x\nAnn,1\nBob,2\n", ["name", "x"], 2),
        ("Report,2024\n\na,b,c\nAnn,red,s\nBob,blue,m\n", ["a", "b", "c"], 2),
        ("Report\n\nprice\n1\n2\n", ["price"], 2),
        ("text,label\n" + '"a, b\nc",1\n' * 3, ["text", "label"], 3),
    ],
)
def test_header_is_told_from_data(text, names, n_rows):
    frame = understand(text).frame
    assert (frame.columns, frame.height) == (names, n_rows)


def test_a_last_row_called_total_is_data_unless_it_adds_up():
    frame, _, layout = understand("firm,sales\nShell,380\nBP,240\nTotal,200\n")
    assert frame.row(-1) == ("Total", 200)
    assert "Kept 'Total 200'" in layout.notes[0]
    assert understand("sex,n\nF,1\nM,2\nTotal,3\nF,2\nM,2\nTotal,4\n").frame.height == 6


def test_doubts_that_only_the_user_can_settle_name_their_flag():
    assert "--missing=-99" in understand("a,b\nx,30\ny,-99\n").layout.notes[0]
    assert not understand("a,b\nx,-30\ny,-99\n").layout.notes
    assert "--encoding" in understand("town,n\nMünchen,1\n".encode("cp1252")).layout.notes[0]


@pytest.mark.parametrize("upper", ["Who,Test,Exam", "Who,Score,", "Who,Score,Score", ",Test,Exam"])
@pytest.mark.parametrize("lower", ["name,pm10,pm25", "Ann,absent,pending"])
def test_two_rows_that_could_be_the_header_need_the_flag(upper, lower):
    text = f"{upper}\n{lower}\nBob,1,2\nCy,3,4\nDi,5,6\nEd,7,8\n"
    with pytest.raises(TableError, match=r"--skip-rows 0 .* --skip-rows 1"):
        understand(text)
    assert understand(text, skip_rows=0).cells.row(0) == tuple(lower.split(","))
    assert understand(text, skip_rows=1).frame.columns == lower.split(",")


def test_a_backslash_before_a_quote():
    for separator in ",;\t":
        cells = column(r'"say \"hi\", Bo"', r'"5\""', r'"C:\"', separator=separator)
        assert cells == ['say "hi", Bo', '5"', "C:\\"]


def test_a_tie_between_encodings_needs_the_flag():
    content = "name,cost\nApple,£1.20\nPear,£0.80\n".encode("cp1252")
    with pytest.raises(TableError, match=r"cp1252.*--encoding"):
        understand(content)
    assert understand(content, encoding="cp1252").frame["cost"].to_list() == [1.2, 0.8]


def test_the_quick_path_for_clean_numbers_changes_nothing(monkeypatch):
    words = ["1", "0", "-7", "007", "2.5", "1.200", "1e3", "", "NA", "NaN", "inf", "x", "9" * 20]
    chance = random.Random(0)
    columns = [chance.choices(chance.sample(words, 3), (30, 9, 1), k=30) for _ in range(150)]
    rows = [[f"c{at}" for at in range(150)], *zip(*columns, strict=True)]
    text = "\n".join(map(",".join, rows))
    quick = understand(text)
    monkeypatch.setattr("plainlearn.tables.columns.read_clean_numbers", lambda *_: {})
    careful = understand(text)
    assert (quick.layout, quick.frame.schema) == (careful.layout, careful.frame.schema)
    assert quick.frame.equals(careful.frame)


def test_flags_settle_the_layout():
    assert understand("1,2\n3,4\n", header=True).frame.columns == ["1", "2"]
    assert understand("a,b\nc,d\n", header=False).frame.height == 2
    assert understand("x,y\na,b\n1,2\n", skip_rows=1).frame.columns == ["a", "b"]
    assert understand("a:b\n1:2\n", separator=":").frame.rows() == [(1, 2)]
    assert column("1", "2", text=["X"]) == ["1", "2"]
    assert column("1.5", "-999.0", missing=["-999"]) == [1.5, None]
    assert column("NA", "n/a", "x", missing=[]) == ["NA", "n/a", "x"]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Größe", "München", "Besançon", "Málaga"]),
        ("cp1251", ["город", "Москва", "Новосибирск", "Казань"]),
        ("cp1256", ["المدينة", "القاهرة", "الرياض", "بغداد"]),
        ("gb18030", ["城市名称", "北京市", "上海市", "广州市"]),
        ("cp932", ["都市の名前", "東京", "さいたま", "ヨコハマ"]),
        ("utf-8", ["شهر", "تهران", "北京", "🙂"]),
    ],
)
def test_encodings(encoding, words):
    text = "".join(f"{word},{at or 'n'}\n" for at, word in enumerate(words))
    assert understand(text.encode(encoding)).frame[words[0]].to_list() == words[1:]


def test_what_first_appears_far_down_still_counts():
    text = "town,x\n" + "Oslo Sentrum,1\n" * 24_000 + "München Straße,2.5\n"
    assert understand(text.encode("cp1252")).frame.row(-1) == ("München Straße", 2.5)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,5", "1.200"], [1234.5, 1200]),
        (["1,234,567", "12,34,567"], [1234567, 1234567]),
        (["1\xa0234,5", "1'000"], [1234.5, 1000]),
        (["$1,200.50", "-$3", "(4.5)", "6"], [1200.5, -3, -4.5, 6]),
        ([" $1,200.00 ", " $(300.00)", " $-   "], [1200, -300, 0]),
        (["12%", "7.5 %", "0"], [12, 7.5, 0]),
        (["1.5", ".", ".A"], [1.5, None, None]),
        (["3 kg", "4kg"], [3, 4]),
        (["−5", "6-", "۱۲٫۵", "１２"], [-5, -6, 12.5, 12]),
        (["1", "n/a", "-", "#DIV/0!", "NaN", ""], [1, None, None, None, None, None]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1e300", "1e-300", "inf"], [1e300, 1e-300, float("inf")]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["5:05 PM", "00:30:15"], [time(17, 5), time(0, 30, 15)]),
    ],
)
def test_spellings_of_values(cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["00501", "10001"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["18446744073709551615", "18446744073709551614", "5"],
        ["3 kg", "4 lb", "5 kg", "6 lb"],
        ["0", "1", "2", "0", "1", "2", "1", "3+"],
        ["EU", "NA", "AS"],
        ["None", "Mild", "Na"],
        ["1.2.10", "1.3.11"],
        ["1-2", "3-5"],
        ["1st", "2nd", "3rd"],
    ],
)
def test_labels_that_look_like_something_else_stay_text(cells):
    assert column(*cells) == cells


def test_a_gap_among_labels():
    assert column("MALE", "NA", "FEMALE", " ") == ["MALE", None, "FEMALE", None]


def test_a_slip_among_measurements_is_named():
    frame, _, layout = understand("a,x\n1,1.5\n2,about 2\n3,2.5\n4,3.5\n")
    assert frame["x"].to_list() == [1.5, None, 2.5, 3.5]
    assert "'about 2'" in layout.notes[0]


def test_an_ambiguous_number_is_settled_by_the_file_or_the_flag():
    with pytest.raises(TableError, match=r"'1\.200' in column 'x'.*--decimal"):
        column("1.200", "950", separator=";")
    assert column("1.200", "950", separator=";", decimal=",") == [1200, 950]
    assert column("1.200", "950", separator=",") == [1.2, 950]
    assert understand("a;b\n1.200;0,5\n").frame.row(0) == (1200, 0.5)
    assert understand("a;b\n1.200;0.5\n").frame.row(0) == (1.2, 0.5)


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%d%b%Y",
        "%Y年%m月%d日",
    ],
)
def test_spellings_of_dates(form):
    days = [date(2024, 1, 31), date(1999, 2, 3)]
    assert column(*(day.strftime(form) for day in days)) == days


def test_times_are_kept_and_offsets_become_utc():
    cells = "2024-01-31T17:05:00Z", "2024-01-31 22:35:00+05:30", "1/31/2024 5:05 PM"
    assert column(*cells) == [datetime(2024, 1, 31, 17, 5)] * 3
    assert column("2024-01-31 17:05:00.25") == [datetime(2024, 1, 31, 17, 5, 0, 250_000)]


def test_month_starts_are_never_read_as_three_days():
    cells = "1/1/2024", "2/1/2024", "3/1/2024"
    with pytest.raises(TableError, match="--date-order"):
        column(*cells)
    assert [day.month for day in column(*cells, date_order="mdy")] == [1, 2, 3]
    assert [day.month for day in column(*cells, "1/1/2025")] == [1, 2, 3, 1]
    assert understand("a,b\n1/2/2024,31/1/2024\n").frame["a"][0] == date(2024, 2, 1)


def test_inch_marks_and_short_rows():
    frame, _, layout = understand('size,n,m\n5" nail,1,1\n6" nail,2\npin,3,3\n')
    assert frame.rows() == [('5" nail', 1, 1), ('6" nail', 2, None), ("pin", 3, 3)]
    assert "line 3" in layout.notes[0]
    assert "line 3" in understand("a,b\n1,2\n3\n4,5\n").layout.notes[0]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", {}, "Line 3 has 3 cells"),
        ("a b c\n1 2 x y\n3 4 z\n5 6 z\n7 8 z\n", {}, "Line 2 has 4 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', {}, "quote on line 3"),
        ('a,b\n1,"x\n2,y\n3,"z" w\n', {}, "quote on line 2"),
        ('{"a": 1}\n', {}, "JSON"),
        (bytes(range(256)) * 9, {}, "not a table"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "damaged"),
        ("é,b\n1,2\n".encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
        (CLEAN, {"encoding": "klingon"}, "not a known encoding"),
        (CLEAN, {"separator": "ab"}, "--separator"),
        (CLEAN, {"text": ["prize"]}, "Did you mean 'price'"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_mistakes_are_named(text, options, message):
    with pytest.raises(TableError, match=message):
        understand(text, **options)


def test_a_path_is_only_ever_that_file(tmp_path):
    (tmp_path / "a[1]*.csv").write_text(CLEAN)
    assert read_table(tmp_path / "a[1]*.csv").rows() == ROWS
    with pytest.raises(TableError, match="No such file"):
        read_table(tmp_path / "*.csv")


def test_standard_input_is_read_without_scikit_learn():
    script = (
        "import sys; from plainlearn.tables import read_table;"
        "print(read_table('-').shape, 'sklearn' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], input=SAME["gzip"], capture_output=True)
    assert done.stdout.strip() == b"(3, 3) False"


@given(
    st.lists(st.text('ab ,;"\n\t\\', min_size=1), min_size=1, max_size=6), st.sampled_from(",;\t")
)
def test_whatever_the_csv_module_writes_comes_back(texts, separator):
    rows = [(at + 0.5, f"x{text}y") for at, text in enumerate(texts)]
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("n", "text"), *rows])
    frame = understand(file.getvalue()).frame
    assert frame.schema == {"n": pl.Float64, "text": pl.String}
    assert frame.rows() == rows


@pytest.mark.parametrize(
    ("name", "values", "is_noted"),
    [
        ("OrderDate", [45322, 45001], True),
        ("Geburtsdatum", [45322, 21000], True),
        ("x", [45322.25 + at for at in range(9)], True),
        ("salary", [45322, 41000, 48000] * 3, False),
        ("date", [20240131, 20240201], False),
        ("update", [45322, 45001], False),
    ],
)
def test_serial_dates_stay_numbers_with_a_note(name, values, is_noted):
    text = "\n".join(map(str, [name, *values]))
    frame, _, layout = understand_table(io.BytesIO(text.encode()))
    assert frame[name].to_list() == values
    assert ["spreadsheet's dates" in note for note in layout.notes] == [True] * is_noted
    if is_noted and min(values) == 45322.25:
        assert "2024-01-31" in layout.notes[0]


def test_aligned_names_may_hold_a_blank():
    frame = read_table(io.BytesIO(b"body mass   wing span\n  3.5         20\n  4.5         21\n"))
    assert frame.to_dict(as_series=False) == {"body mass": [3.5, 4.5], "wing span": [20, 21]}
