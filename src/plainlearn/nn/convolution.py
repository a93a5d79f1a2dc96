"""Layers for images: convolution and pooling (LeCun et al., 1998).

A convolution is one small dense layer, slid over the image and applied to every window:

    y[row, column] = window(row, column) · W + b

With each window as a row of a matrix, matrix products do all the arithmetic. But windows overlap,
and copying each would take longer than the products. So we only list where each window starts and
where its pixels lie from there, and the product reads them in place (Dukhan, 2019). Going backward,
each pixel collects the slopes of all its windows.

A few filters would fill only part of the processor's vectors. Then several neighbouring windows
count as one wider window, and each has its own copy of the filters, with zeros around it.

Images are (rows, height, width, channels).
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from plainlearn.core.arrays import Floats, Ints, kernel_ready, read_only
from plainlearn.core.estimator import one_of, whole
from plainlearn.core.kernels import kernel
from plainlearn.core.simd import if_less, lanes, splat
from plainlearn.nn.dense import sum_rows
from plainlearn.nn.instructions import get, put
from plainlearn.nn.layer import Gradients, Layer, Output, Plan, Run, Shape, Weight, expect, matrix
from plainlearn.nn.products import Grid, product


def _windows_in(shape: Shape, size: int, stride: int, padding: int = 0) -> tuple[int, int]:
    """How many windows fit down an image, and across it."""
    expect(len(shape) in (2, 3) and None not in shape, "(height, width, channels)", shape)
    least = size - 2 * padding
    expect(min(shape[:2]) >= least, f"at least ({least}, {least}, channels)", shape)
    return (shape[0] - least) // stride + 1, (shape[1] - least) // stride + 1


@lru_cache(maxsize=32)
def _offsets(shape: Shape, window: tuple[int, int], strides: tuple[int, int]) -> tuple[Ints, Ints]:
    """Where each window starts in the flattened images, and where its values lie from there."""
    n_images, height, width, channels = shape
    image, down, across = np.ogrid[
        :n_images, : height - window[0] + 1 : strides[0], : width - window[1] + 1 : strides[1]
    ]
    line, along = np.ogrid[: window[0], : window[1] * channels]
    corners = ((image * height + down) * width + across) * channels
    return corners.ravel(), (line * width * channels + along).ravel()


@dataclass
class Conv2D(Layer):
    """Slides learned filters over an image. An input of (height, width) has one channel.

    Parameters
    ----------
    filters : int
        The number of output channels.
    size : int, default=3
        The side of each filter, in pixels.
    stride : int, default=1
        The distance between windows.
    padding : int or "same", default=0
        The border of zeros around the image. "same" keeps its size, at a stride of 1.
    """

    filters: int
    size: int = 3
    stride: int = 1
    padding: int | str = 0
    _parameter_constraints = {
        "filters": [whole(1)],
        "size": [whole(1)],
        "stride": [whole(1)],
        "padding": [whole(0), one_of("same")],
    }

    @property
    def _border(self) -> int:
        return self.size // 2 if isinstance(self.padding, str) else self.padding

    def plan(self, shape: Shape) -> Plan:
        if self.padding == "same" and self.size % 2 == 0:
            raise ValueError("padding='same' needs an odd size.")
        grid = _windows_in(shape, self.size, self.stride, self._border)
        channels = shape[2] if len(shape) == 3 else 1
        filters = matrix("filters", self.size, self.size, channels, self.filters)
        return Plan((*grid, self.filters), [filters, Weight("bias", (self.filters,))])

    def forward(self, x: Floats, run: Run, filters: Floats, b: Floats) -> Output:
        (n_rows, height, width), channels, border = x.shape[:3], filters.shape[2], self._border
        inside = np.s_[:, border : border + height, border : border + width]
        images = x.reshape(n_rows, height, width, channels)
        if border:
            shape = n_rows, height + 2 * border, width + 2 * border, channels
            bordered = np.zeros(shape, x.dtype)
            bordered[inside], images = images, bordered
        n_down, n_across = _windows_in(images.shape[1:], self.size, self.stride)

        wide, copies = self._side_by_side(filters, n_across, x.dtype)
        W, group = wide.reshape(-1, len(copies) * self.filters), len(copies)
        window, strides = wide.shape[:2], (self.stride, group * self.stride)
        windows = Grid(read_only(images.ravel()), *_offsets(images.shape, window, strides))
        y = product(windows, W, np.concatenate([b] * group))

        def backward(dy: Floats) -> Gradients:
            dy, dx = np.asarray(dy, x.dtype).reshape(y.shape), None
            dwide = product(windows.transposed(), dy).reshape(wide.shape)
            if run.needs_dx:
                dlines = (dy @ W.T).reshape(len(y), self.size, -1)
                dimages = np.zeros(images.shape, x.dtype)
                _add_windows(dlines, windows, dimages.reshape(1, -1))
                dx = dimages[inside].reshape(x.shape)
            dfilters = sum(dwide[copy] for copy in copies)
            return dx, dfilters, sum_rows(sum_rows(dy).reshape(group, -1))

        return y.reshape(n_rows, n_down, n_across, -1), backward

    def _side_by_side(self, filters: Floats, n_across: int, dtype: Any) -> tuple[Floats, list[Any]]:
        """The filters of as many neighbouring windows as fill a vector, and where each copy is."""
        most = max(1, lanes(dtype) // self.filters) if self.stride < self.size else 1
        group = next(n for n in range(most, 0, -1) if n_across % n == 0)
        lefts = range(0, group * self.stride, self.stride)
        copies = [np.s_[:, left : left + self.size, :, k] for k, left in enumerate(lefts)]
        shape = self.size, lefts[-1] + self.size, filters.shape[2], group, self.filters
        wide = np.zeros(shape, dtype)
        for copy in copies:
            wide[copy] = filters
        return wide, copies


@kernel(borrows=True)
def _add_windows(lines: Floats, windows: Grid, pixels: Floats) -> None:
    """Add each window back where it lies. One line of a window is one run in memory."""
    n_windows, n_lines, length = lines.shape
    for window in range(n_windows):
        for line in range(n_lines):
            start = windows.rows[window] + windows.columns[line * length]
            for j in range(0, length, len(splat(pixels, 0))):
                put(pixels, 0, start + j, get(pixels, 0, start + j) + get(lines[window], line, j))


@dataclass
class MaxPool2D(Layer):
    """Keeps the largest value of each channel in each window. Only that pixel gets the slope.

    Parameters
    ----------
    size : int, default=2
        The side of each window.
    stride : int, optional
        The distance between windows; by default their size.
    """

    size: int = 2
    stride: int | None = None
    _parameter_constraints = {"size": [whole(1)], "stride": [None, whole(1)]}

    def plan(self, shape: Shape) -> Plan:
        return Plan((*_windows_in(shape, self.size, self.stride or self.size), *shape[2:]))

    def forward(self, x: Floats, run: Run) -> Output:
        images = kernel_ready(x.reshape(*x.shape[:3], -1), x.dtype)
        size, stride, channels = self.size, self.stride or self.size, images.shape[3]
        windows = Grid(images.ravel(), *_offsets(images.shape, (size, size), (stride, stride)))
        y, winners = np.empty((2, len(windows.rows), channels), x.dtype)
        _find_largest(images.reshape(1, -1), windows, y, winners)

        def backward(dy: Floats) -> Gradients:
            dx = np.zeros(x.size, x.dtype)
            _send_to_winners(dy.ravel().reshape(y.shape), windows, winners, dx)
            return (dx.reshape(x.shape),)

        return y.reshape(len(x), *self.plan(x.shape[1:]).shape), backward


@kernel(borrows=True)
def _find_largest(pixels: Floats, windows: Grid, largest: Floats, winners: Floats) -> None:
    """For a vector of channels at a time: each window's largest value, and which pixel has it."""
    n_windows, channels = largest.shape
    for window in range(n_windows):
        for c in range(0, channels, len(splat(largest, 0))):
            corner = windows.rows[window] + c
            best, winner = get(pixels, 0, corner), splat(largest, 0)
            for pixel in range(1, len(windows.columns) // channels):
                value = get(pixels, 0, corner + windows.columns[pixel * channels])
                winner = if_less(best, value, splat(largest, pixel), winner)
                best = if_less(best, value, value, best)
            put(largest, window, c, best)
            put(winners, window, c, winner)


@kernel(borrows=True)
def _send_to_winners(dy: Floats, windows: Grid, winners: Floats, dx: Floats) -> None:
    n_windows, channels = dy.shape
    for window in range(n_windows):
        for c in range(channels):
            place = windows.columns[np.uintp(np.int32(winners[window, c]) * channels + c)]
            dx[np.uintp(windows.rows[window] + place)] += dy[window, c]
