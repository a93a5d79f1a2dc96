"""A ``.plm`` file: a zip of one JSON manifest and the ``.npy`` arrays that it names.

Nothing in it is code. Members are not compressed, so reading a file cannot take much more
memory than the file's own size. A forest has thousands of arrays, and a member of a zip takes
longer to open than to read, so many arrays of one type are packed end to end into one member.
"""

import json
import math
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from plainlearn.core.arrays import Array
from plainlearn.core.files import PathLike, written_whole
from plainlearn.core.stored import require
from plainlearn.storage.manifest import Reader, Writer

FORMAT_NAME = "plainlearn-model"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
_FEWEST_PACKED = 10


class ModelFileError(ValueError):
    """The file is not a model, is damaged, or comes from a later release."""


def save(model: Any, path: PathLike) -> None:
    """Write a plainlearn estimator, or a ``Pipeline`` of them, to a model file.

    The file appears whole or not at all. Any other class or function inside the model is a
    ``TypeError`` that names it. A model that would not load again is a ``ValueError``.

    Examples
    --------
    >>> import tempfile, plainlearn
    >>> model = plainlearn.LinearRegression().fit([[1], [2], [3]], [2, 4, 6])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     plainlearn.save(model, f"{folder}/double.plm")
    ...     plainlearn.load(f"{folder}/double.plm").predict([[10]]).round(6)
    array([20.])
    """
    writer = Writer()
    manifest = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "model": writer.model(model)}
    members, packs = _packed(writer.arrays)
    text = json.dumps(manifest | ({"packs": packs} if packs else {}), allow_nan=False)
    with written_whole(path) as temporary:
        with zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr(zipfile.ZipInfo(MANIFEST), text)
            for name, array in members.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        copies = {name: one if name in packs else one.copy() for name, one in members.items()}
        _require_readable(text, copies)


def _packed(arrays: dict[str, Array]) -> tuple[dict[str, Array], dict[str, Any]]:
    """The members to write; and for each that is a pack, the names and shapes of its arrays."""
    by_type = defaultdict(list)
    for name, array in arrays.items():
        by_type[array.dtype].append(name)
    members, packs = dict(arrays), {}
    for at, names in enumerate(one for one in by_type.values() if len(one) >= _FEWEST_PACKED):
        members[f"pack-{at}.npy"] = np.concatenate([members.pop(one).ravel() for one in names])
        packs[f"pack-{at}.npy"] = {one: arrays[one].shape for one in names}
    return members, packs


def _require_readable(manifest: str, members: dict[str, Array]) -> None:
    """Find out now, while the model still exists, and not on the day that the file is needed."""
    try:
        _rebuilt(json.loads(manifest), members)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"Cannot save this model, since it would not load again: {error}. If its parameters "
            "have changed since it was fitted, set them back or fit it again."
        ) from error


def load(path: PathLike) -> Any:
    """Read a model file. It runs no code from the file, and checks every array before use.

    Raises ``ModelFileError`` if the file is not a model, is damaged or is from a later release.
    """
    with Path(path).open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ModelFileError(f"{path} is not a plainlearn model file, or it was cut short.")
        try:
            with zipfile.ZipFile(file) as archive:
                _require_bounded(archive, Path(path).stat().st_size)
                return _read_model(archive, path)
        except (ModelFileError, ImportError):  # a broken installation is not the file's fault
            raise
        except Exception as error:  # damage can surface as any error of zipfile, json or NumPy
            cause = f"{type(error).__name__}: {error}" if type(error) is not ValueError else error
            raise ModelFileError(f"{path} is not a usable model file: {cause}") from error


def _require_bounded(archive: zipfile.ZipFile, file_size: int) -> None:
    members = archive.infolist()
    require(MANIFEST in archive.namelist(), f"it has no {MANIFEST}")
    require(all(m.compress_type == zipfile.ZIP_STORED for m in members), "it has been recompressed")
    require(sum(m.file_size for m in members) <= file_size, "its parts are larger than the whole")


def _read_model(archive: zipfile.ZipFile, path: PathLike) -> Any:
    manifest = json.loads(archive.read(MANIFEST))
    require(manifest["format"] == FORMAT_NAME, "its manifest is not plainlearn's")
    if manifest["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {manifest['version']}, and this plainlearn reads up to "
            f"{FORMAT_VERSION}. Upgrade plainlearn."
        )
    names = [name for name in archive.namelist() if name.endswith(".npy")]
    return _rebuilt(manifest, {name: _read_array(archive, name) for name in set(names)})


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        require(not member.read(1), f"the array {name} is longer than its shape")
    return array


def _rebuilt(manifest: dict[str, Any], arrays: dict[str, Array]) -> Any:
    def take(name: str) -> Array:
        require(name in arrays, f"the array {name} is missing or is used twice")
        return arrays.pop(name)

    for name, shapes in manifest.get("packs", {}).items():
        arrays |= _unpacked(take(name), shapes)
    return Reader(take).model(manifest["model"])


def _unpacked(pack: Array, shapes: dict[str, list[int]]) -> dict[str, Array]:
    arrays, start = {}, 0
    for name, shape in shapes.items():
        require(all(type(n) is int and n >= 0 for n in shape), "an array in a pack has no shape")
        stop = start + math.prod(shape)
        arrays[name], start = pack[start:stop].reshape(shape), stop
    require(pack.shape == (start,), "a pack of arrays is not as long as their shapes")
    return arrays
