"""MATLAB files, as matrices side by side."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import polars as pl

from plainlearn.tables import sources
from plainlearn.tables.layout import Grid, Layout, ReadOptions, TableError, quoted
from plainlearn.tables.names import listed

# The codes of MATLAB's level 5 format: types of elements, and classes and flags of arrays.
_COMPRESSED, _NUMERIC_TYPES = 15, {1, 2, 3, 4, 5, 6, 7, 9, 12, 13}
_SPARSE, _NUMERIC_CLASSES, _COMPLEX = 5, range(5, 16), 0x800


def read_matlab(file: IO[bytes], options: ReadOptions) -> Iterator[Grid]:
    """Matrices side by side: a matrix X and a vector y give the columns X_1, X_2, ..., y."""
    from scipy import io as matlab

    content = file.read()
    if content.startswith(b"MATLAB 7.3"):
        raise TableError("MATLAB 7.3 files are not supported. Save it again with save -v7.")
    with sources.reporting_damage("a MATLAB file"):
        content = _numeric_variables(content)
        shapes = {
            name: (max(shape), 1) if min(shape) == 1 else shape
            for name, shape, _ in matlab.whosmat(io.BytesIO(content))
            if len(shape) == 2 and min(shape) > 0
        }
        chosen = _choose_variables(shapes, options.sheet)
        n_rows = shapes[chosen[0]][0]
        sources.require_shape(n_rows, sum(shapes[name][1] for name in chosen))
        variables = matlab.loadmat(io.BytesIO(content), variable_names=chosen, spmatrix=False)
        columns = [
            column for name in chosen for column in _matrix_columns(name, variables[name], n_rows)
        ]
    others = [name for name in shapes if name not in chosen]
    notes = (f"Read {listed(chosen)}, and not {listed(others)} (see --sheet).",) * bool(others)
    layout = Layout("matlab", sheet=",".join(chosen), notes=notes)
    yield Grid.starting_at(0, pl.DataFrame(columns), layout)


def _matrix_columns(name: str, matrix: Any, n_rows: int) -> list[pl.Series]:
    if not isinstance(matrix, np.ndarray):
        matrix.check_format(full_check=True)  # a sparse matrix's indices may point anywhere
        if np.any(matrix.indptr[:-1] > matrix.indptr[1:]):  # unchecked above, if the last is 0
            raise ValueError("a sparse matrix's columns overlap")
        matrix = matrix.toarray()
    matrix = matrix.reshape(n_rows, -1).astype(np.float64 if matrix.dtype.kind == "f" else int)
    if matrix.shape[1] == 1:
        return [pl.Series(name, matrix[:, 0])]
    return [pl.Series(f"{name}_{at}", values) for at, values in enumerate(matrix.T, 1)]


def _numeric_variables(content: bytes) -> bytes:
    """The same file, unpacked, with only its arrays of real numbers.

    SciPy trusts the types that a file states, and a wrong one crashes the whole process.
    """
    order = "<" if content[126:128] == b"IM" else ">"
    kept, unpacked = [content[:128]], 0
    for kind, body in _elements(content[128:], order):
        if kind == _COMPRESSED:  # it begins by stating its unpacked size
            stream = zlib.decompressobj()
            kind, size = struct.unpack(f"{order}II", stream.decompress(body, 8))
            unpacked += size
            sources.require_expansion(unpacked, len(content))
            sources.require_size(unpacked)
            body = stream.decompress(stream.unconsumed_tail, size + 1)
            if not stream.eof:
                raise ValueError("a variable is not of its stated size")
        (flags,) = struct.unpack_from(f"{order}I", body, 8)
        if flags & 0xFF not in _NUMERIC_CLASSES or flags & _COMPLEX:
            continue
        types = [kind for kind, _ in _elements(body[16:], order)][2:]  # after the shape and name
        if len(types) != (3 if flags & 0xFF == _SPARSE else 1) or set(types) - _NUMERIC_TYPES:
            raise ValueError("a variable is not of its stated type")
        kept += [struct.pack(f"{order}II", kind, len(body)), body]
    return b"".join(kept)


def _elements(data: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """Each element's type and bytes. One of up to four bytes is packed into its own tag."""
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, at)
        start = at + 8
        if kind >> 16:
            kind, size, start = kind & 0xFFFF, kind >> 16, at + 4
        if start + size > len(data):
            raise ValueError("it is cut short")
        yield kind, data[start : start + size]
        at = start + size + (0 if kind == _COMPRESSED else (at - start - size) % 8)


def _choose_variables(shapes: dict[str, Any], wanted: str | int | None) -> list[str]:
    """X and its y (or Xval and yval, ...) if they are there; else all, if they are equally long."""
    if wanted is not None:
        chosen = list(dict.fromkeys(name.strip() for name in str(wanted).split(",")))
    else:
        chosen = sorted(name for name in shapes if name[0] in "Xx")[:1]
    if len(chosen) == 1 and chosen[0][:1] in ("X", "x") and chosen[0] in shapes:
        labels = [name for name in shapes if name in ("y" + chosen[0][1:], "Y" + chosen[0][1:])]
        chosen += [name for name in labels if shapes[name][0] == shapes[chosen[0]][0]]
    chosen = chosen or list(shapes)
    if not shapes:
        raise TableError("The MATLAB file holds no two-dimensional matrix of real numbers.")
    if not set(chosen) <= set(shapes) or len({shapes[name][0] for name in chosen}) > 1:
        there = ", ".join(f"{quoted(name)} ({rows} x {n})" for name, (rows, n) in shapes.items())
        raise TableError(f"Choose variables with equally many rows with --sheet A,B from {there}.")
    return chosen
