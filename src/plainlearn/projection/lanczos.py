"""The few largest eigenvalues of a symmetric matrix, found only by multiplying by it.

Multiplying again and again brings out the matrix's strongest directions. We keep every vector met
on the way, each made square to those before, and solve the small problem that they span (Golub and
Underwood, "The block Lanczos method for computing eigenvalues", 1977). When there is no room for
more, the best mixes of them are kept and the rest dropped (Wu and Simon, "Thick-restart Lanczos
method for large symmetric eigenvalue problems", 2000).

The start is random but fixed, and the answer does not depend on it.
"""

from collections.abc import Callable

import numpy as np

from plainlearn.core.arrays import Floats

Times = Callable[[Floats], Floats]  # the matrix's product with each row of the argument

TRUSTED = 1e-8  # an eigenvalue this far below the largest still has about seven digits
_SETTLED = 1e-13  # how far the matrix may turn an eigenvector: about what LAPACK reaches


def by_lanczos(
    times: Times, size: int, count: int, width: int, most_products: int
) -> tuple[Floats, Floats] | None:
    """Eigenvalues, largest first, and eigenvectors as rows; None if they are slow or unsure.

    ``width`` vectors are multiplied at once. They can find only that many equal eigenvalues, so
    if they do find that many, there may be more, and the search starts again with more vectors.
    """
    found = _search(times, size, count, width, most_products)
    if found and width < count:
        values = found[0]
        if (values[width - 1 :] > (1 - 1e-6) * values[: count - width + 1]).any():
            return by_lanczos(times, size, count, min(4 * width, count), most_products)
    return found


def _search(
    times: Times, size: int, count: int, width: int, most_products: int
) -> tuple[Floats, Floats] | None:
    # Runners-up are kept too, which hastens the last one wanted. The sizes were found by timing.
    n_kept = count + max(count // 3, 4 * width)
    room = n_kept + width * max(2 * count // 3 // width, 24 // width, 6)
    if room + width > size:
        return None
    basis, small = np.empty((room + width, size)), np.zeros((room, room))
    basis[:width] = np.linalg.qr(np.random.default_rng(0).normal(size=(size, width)))[0].T
    first, unit = 0, 0.0
    for _ in range(1 + most_products // (room - n_kept)):
        for start in range(first, room - width + 1, width):
            stop, nearest = start + width, 0 if start == first else start - width
            images = times(basis[start:stop])
            unit = unit or np.abs(images).max() or 1.0  # or their squares might leave float64
            small[start:stop, :stop], beyond = _extend(basis, stop, images / unit, nearest)
        values, mixes = np.linalg.eigh(small[:stop, :stop])
        values, mixes = values[::-1][:n_kept], mixes.T[::-1][:n_kept]
        if values[count - 1] <= TRUSTED * values[0]:
            return None
        # Only the last vectors' images reach beyond the basis, so they hold all of the error.
        errors = mixes[:count, start:] @ (beyond @ basis[stop : stop + width].T)
        if (np.linalg.norm(errors, axis=1) <= _SETTLED * (values[:count] + values[0] / 100)).all():
            return unit * values[:count], mixes[:count] @ basis[:stop]
        basis[:n_kept] = mixes @ basis[:stop]
        basis[n_kept : n_kept + width] = basis[stop : stop + width]
        small[:n_kept, :n_kept], first = np.diag(values), n_kept
    return None


def _extend(basis: Floats, stop: int, images: Floats, nearest: int) -> tuple[Floats, Floats]:
    """Split the images into parts along ``basis[:stop]`` and a rest, which lengthens the basis."""
    known, parts = basis[:stop], np.zeros((len(images), stop))
    parts[:, nearest:] = images @ known[nearest:].T  # but for rounding, the others have no part
    images -= parts[:, nearest:] @ known[nearest:]
    lengths = np.sqrt(np.einsum("ij,ij->i", images, images))
    images -= images @ known.T @ known
    for at, (vector, before) in enumerate(zip(images, lengths, strict=True), stop):
        others = basis[stop:at]
        for _ in range(4):
            vector = vector - others @ vector @ others
            length = np.sqrt(vector @ vector)
            if length > before / 2:
                break
            others, before = basis[:at], length  # so little is left that it may be rounding error
        basis[at] = vector / (length or 1)
    return parts, images
