"""Encoded rows, kept on disk for a model that passes over them many times.

Reading them back is much quicker than parsing and encoding the table again. They are compressed,
since most one-hot features are zero, and lie in a file with no name, which goes with the process.
"""

import io
import tempfile
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple, Self

import joblib
import polars as pl

from plainlearn.core.arrays import Array, Data, Floats
from plainlearn.core.chunks import Batches
from plainlearn.core.spread import is_on_cluster
from plainlearn.evaluate.display import Progress
from plainlearn.evaluate.inputs.targets import Target

CLUSTER_ATTEMPTS = 3


class Parcel(NamedTuple):
    """The size of one chunk of rows, on disk and as features."""

    n_bytes: int
    shape: tuple[int, ...]


class Shelf:
    """Chunks of features and answers, in the order in which they were put."""

    def __init__(self, target: Target, progress: Progress) -> None:
        self._target, self._progress = target, progress
        self._parcels: list[Parcel] = []
        self._passes = count(1)

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile()
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def put(self, Z: Floats, y: Array) -> None:
        """Add some rows."""
        packed = io.BytesIO()
        pl.DataFrame({"Z": Z, "y": y}).write_ipc(packed, compression="lz4")
        try:
            self._file.write(packed.getbuffer())
        except OSError as error:
            raise OSError(
                f"Cannot keep the encoded rows in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from error
        self._parcels.append(Parcel(packed.tell(), Z.shape))

    def feed(self, fit: Callable[[Data, Data], object]) -> None:
        """Call ``fit(X, y)`` with all the rows: as Dask arrays on a cluster, else as Batches."""
        if is_on_cluster():
            self._feed_on_cluster(fit)
        else:
            fit(Batches(self._one_pass), None)

    def _packed(self, doing: str) -> Iterator[bytes]:
        self._file.seek(0)
        for n_done, parcel in enumerate(self._parcels):
            self._progress(doing, n_done / len(self._parcels))
            yield self._file.read(parcel.n_bytes)

    def _one_pass(self) -> Iterator[tuple[Floats, Array]]:
        for packed in self._packed(f"Fitting: pass {next(self._passes)} over the rows"):
            yield _unpack(packed, self._target)

    def _feed_on_cluster(self, fit: Callable[[Data, Data], object]) -> None:
        """The chunks are sent to the workers, which need not be able to see the table's file."""
        import dask

        client = joblib.parallel.get_active_backend()[0].client
        for attempt in range(1, CLUSTER_ATTEMPTS + 1):
            parts = self._packed("Sending the rows to the cluster")
            sent = [client.scatter(packed, hash=False) for packed in parts]
            self._progress("Fitting on the cluster", None)
            try:
                with dask.config.set(scheduler=client):
                    fit(*self._as_dask_arrays(sent))
                return
            except Exception:
                # Dask cannot make again what was sent to a worker that has died.
                if attempt == CLUSTER_ATTEMPTS or all(one.status == "finished" for one in sent):
                    raise
            finally:
                client.cancel(sent)

    def _as_dask_arrays(self, sent: list[Any]) -> tuple[Data, Data]:
        import dask
        import dask.array as da

        target, X, y = self._target, [], []
        unpack = dask.delayed(lambda packed: _unpack(packed, target), nout=2, pure=False)
        kind = target.classes.dtype if target.has_classes else float
        for packed, parcel in zip(sent, self._parcels, strict=True):
            features, answers = unpack(packed)
            X.append(da.from_delayed(features, parcel.shape, float))
            y.append(da.from_delayed(answers, parcel.shape[:1], kind))
        return da.concatenate(X), da.concatenate(y)


def _unpack(packed: bytes, target: Target) -> tuple[Floats, Array]:
    rows = pl.read_ipc(packed)
    return rows["Z"].to_numpy(), target.labels(rows["y"].to_numpy())
