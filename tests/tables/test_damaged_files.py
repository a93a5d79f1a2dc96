"""A damaged file gives a table or a one-line TableError, and never anything else."""

import gzip
import io
import random
import zipfile
from datetime import date

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse
from scipy.io import savemat

from plainlearn.tables import TableError, read_batches, understand_table

HEADER = ["name", "price", "day", "ok"]
ROWS = [(f'é "{at}"\n', at * 1000.5, date(2024, 1, at + 1), at % 2 == 0) for at in range(12)]
EUROPEAN = "Titel\n\nä;b;c;d\n;kg;;\nx;1.200,5;31.01.24 3:05;(3 €)\ny;NA;1.2.24;4 €\nSumme;1200,5;;"
PIECES = [
    b'"',
    b"\n",
    b"\r",
    b",",
    b";",
    b"\t",
    b" ",
    b"\0",
    b"\xff\xfe",
    b"9" * 30,
    b"Total",
    b"#",
]


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def samples():
    frame = pl.DataFrame(ROWS, HEADER, orient="row")
    book = openpyxl.Workbook()
    for row in [HEADER, *ROWS]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    matrices = {"X": np.eye(5), "y": sparse.csc_array(np.arange(5.0)[:, None]), "about": "text"}
    return {
        "csv": written(frame.write_csv),
        "european": EUROPEAN.encode("cp1252"),
        "blanks": b'# note\n"a" "b"\n"1" 1.5 NA\n"2" 2e3 "x y"\n',
        "utf-16": frame.write_csv(separator="\t").encode("utf-16"),
        "gzip": gzip.compress(written(frame.write_csv), mtime=0),
        "xlsx": written(book.save),
        "parquet": written(lambda file: frame.write_parquet(file, compression="uncompressed")),
        "matlab": written(lambda file: savemat(file, matrices)),
        "packed matlab": written(lambda file: savemat(file, matrices, do_compression=True)),
    }


SAMPLES = samples()


def damaged(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        at, harm = chance.randrange(len(content) + 1), chance.random()
        if harm < 0.5:
            content[at : at + 1] = chance.randbytes(1)
        elif harm < 0.8:
            content[at:at] = chance.choice(PIECES)
        else:
            del content[at : at + chance.choice([1, 10, len(content)])]
    return bytes(content)


def with_a_damaged_member(content, chance):
    """Harm to the archive itself would mostly stop at its checksums."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        victim = chance.choice(
            [name for name in old.namelist() if "sheet" in name or "book" in name]
        )
        for name in old.namelist():
            new.writestr(
                name, damaged(old.read(name), chance) if name == victim else old.read(name)
            )
    return file.getvalue()


def read_damaged(form, seed):
    harm = with_a_damaged_member if form == "xlsx" and seed % 4 else damaged
    content = harm(SAMPLES[form], random.Random(seed))
    try:
        frame, cells, _ = understand_table(io.BytesIO(content))
    except TableError as error:
        assert str(error).isprintable()
    else:
        assert frame.shape == cells.shape
        assert frame.height > 0
        batches = [batch.frame for batch in read_batches(io.BytesIO(content), 5)]
        assert pl.concat(batches).equals(frame)


@pytest.mark.parametrize(("at", "byte"), [(176, 0), (176, 14), (177, 99), (183, 127)])
def test_a_matlab_file_with_a_wrong_type_or_size_is_refused(at, byte):
    content = bytearray(SAMPLES["matlab"])
    content[at] = byte
    with pytest.raises(TableError, match="damaged"):
        understand_table(io.BytesIO(content))


def test_a_sparse_matlab_matrix_that_ends_before_its_columns_is_refused():
    content = written(lambda file: savemat(file, {"X": sparse.csc_array(np.eye(3))}))
    sound, wrong = np.int32([[0, 1, 2, 3], [0, 1, 2**30, 0]])
    with pytest.raises(TableError, match="damaged"):
        understand_table(io.BytesIO(content.replace(sound.tobytes(), wrong.tobytes())))


def test_a_parquet_page_with_a_negative_count_is_refused():
    content = bytearray(written(pl.DataFrame({"a": [1, None, 3]}).write_parquet))
    count = content.index(b"\x2c\x15\x06") + 2  # the data page's header, and its three values
    content[count] = 1  # which is how Parquet spells -1
    with pytest.raises(TableError, match="damaged"):
        understand_table(io.BytesIO(content))


def test_a_parquet_checksum_is_checked():
    table, options = pa.table({"a": ["right"]}), {"compression": None, "write_page_checksum": True}
    content = written(lambda file: parquet.write_table(table, file, **options))
    with pytest.raises(TableError, match="checksum"):
        understand_table(io.BytesIO(content.replace(b"right", b"wrong")))


@pytest.mark.parametrize("form", SAMPLES)
def test_damage_gives_a_table_or_one_clear_line(form):
    for seed in range(15):
        read_damaged(form, seed)
