"""Training as a film: each frame is the model at one step of its ``history_.path``."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes

from plainlearn.core.arrays import Data, Ints
from plainlearn.core.files import PathLike, written_whole
from plainlearn.evaluate.display import counted, number
from plainlearn.plot import canvas, fits, scatter, surfaces
from plainlearn.plot.scatter import Names

SECONDS = 5  # the length of a film, unless that would rush or drag its frames
Scene = Callable[[int], list[Any]]
_BUTTONS = {
    **{"minus": "−", "fast-backward": "«", "step-backward": "‹", "play fa-flip-horizontal": "◄"},
    **{"pause": "‖", "play": "►", "step-forward": "›", "fast-forward": "»", "plus": "+"},
}


class Film(FuncAnimation):
    """A Matplotlib animation that plays in a notebook, and saves a GIF with no other program.

    Attributes
    ----------
    ax : Axes
        Where it is drawn.
    """

    def __init__(self, ax: Axes, scene: Scene, moments: Ints) -> None:
        """``scene`` draws one of the ``moments``, and returns what the next must clear away."""
        self.ax, self._scene = ax, scene
        self._drawn = scene(moments[-1])
        interval = int(np.clip(1000 * SECONDS / len(moments), 100, 700))
        figure: Any = ax.get_figure(root=True)
        super().__init__(figure, self._show, moments.tolist(), list, interval=interval)

    def _show(self, moment: int) -> list[Any]:
        for artist in self._drawn:
            artist.remove()
        self._drawn = self._scene(moment)
        return self._drawn

    def save(self, filename: PathLike, writer: Any = None, *args: Any, **options: Any) -> None:
        """Write the film. Formats other than GIF need the programs that Matplotlib needs."""
        if writer is not None or Path(filename).suffix.lower() != ".gif":
            super().save(Path(filename), writer, *args, **options)
            return
        with written_whole(filename) as temporary:
            super().save(temporary, "pillow", *args, **options)

    def to_jshtml(self, *args: Any, **options: Any) -> str:
        """A player that needs no network. Matplotlib's fetches the signs on its buttons."""
        html = re.sub("<link [^>]*>", "", super().to_jshtml(*args, **options))
        return re.sub('<i class="fa fa-(.*?)"></i>', lambda sign: _BUTTONS.get(sign[1], ""), html)

    def _repr_html_(self) -> str:
        from matplotlib import pyplot

        pyplot.close(self.ax.get_figure(root=True))  # or a still would appear under the player
        return self.to_jshtml()


def animate_descent(
    model: Any,
    X: Data = None,
    y: Data = None,
    *,
    parameters: tuple[int, int] = (0, 1),
    cost: surfaces.Cost | None = None,
    names: Names = None,
    frames: int = 40,
    ax: Axes | None = None,
) -> Film:
    """Descent across the contours of ``cost_surface``, in at most ``frames`` frames.

    Examples
    --------
    >>> film = animate_descent([[4, 4], [2, -1], [1, 0]], cost=lambda theta: theta @ theta)
    >>> film.to_jshtml().count("data:image/png")
    3
    """
    land = surfaces.survey(model, X, y, parameters, cost, names)
    moments = _moments(len(land.path), frames)
    stage = surfaces.draw_contours(canvas.axes(ax), land)

    def scene(moment: int) -> list[Any]:
        height = number(land.cost_at(land.path[moment]))
        stage.set_title(f"step {land.steps[moment]}: cost {height}")
        return surfaces.draw_path(stage, land.path[: moment + 1])

    return Film(stage, scene, moments)


def animate_perceptron(
    model: Any,
    X: Data,
    y: Data,
    *,
    class_names: Names = None,
    names: Names = None,
    frames: int = 40,
    ax: Axes | None = None,
) -> Film:
    """A fitted perceptron's boundary after each epoch, with the rows that it gets wrong ringed.

    X has two columns, and y two classes. A ``GDClassifier`` can be watched in the same way.
    """
    rows, labels = scatter.read_columns(X, 2), scatter.axis_names(X, names)
    thetas, steps = fits.recorded_path(model)
    if np.shape(getattr(model, "coef_", [])) != (1, 2):
        raise ValueError("This film needs a linear model of exactly 2 columns and 2 classes.")
    thetas = np.pad(thetas, ((0, 0), (3 - thetas.shape[1], 0)))  # an intercept of 0, if it has none
    codes = (scatter.read_target(y, rows) == model.classes_[1]).astype(int)
    class_names = scatter.name_classes(model.classes_, class_names)
    plane, moments = fits.Plane.around(rows), _moments(len(steps), frames)

    stage = canvas.label_axes(canvas.axes(ax), *labels)
    plane.frame(stage)
    canvas.legend(stage, scatter.draw_classes(stage, rows, codes, class_names), beside=True)

    def scene(moment: int) -> list[Any]:
        intercept, weights = thetas[moment, 0], thetas[moment, 1:]
        is_wrong = (intercept + rows @ weights > 0) != codes
        stage.set_title(f"epoch {steps[moment]}: {counted(is_wrong.sum(), 'row')} wrong")
        scores = np.outer(intercept + plane.rows() @ weights, [-1, 1])
        rings = fits.draw_rings(stage, rows, is_wrong, canvas.RED, "wrong")
        return [*fits.draw_regions(stage, plane, scores), rings]

    return Film(stage, scene, moments)


def animate_kmeans(
    model: Any, X: Data, *, names: Names = None, frames: int = 40, ax: Axes | None = None
) -> Film:
    """The centres of a fitted ``KMeans`` on their way, and the rows changing cluster.

    The default start is so good that little is left to watch: try ``init="random"``.
    """
    rows, labels = scatter.read_columns(X, 2), scatter.axis_names(X, names)
    trail, steps = fits.centres_along_the_way(model)
    plane, moments = fits.Plane.around(np.vstack([rows, *trail])), _moments(len(steps), frames)
    stage = canvas.label_axes(canvas.axes(ax), *labels)
    plane.frame(stage)

    def scene(moment: int) -> list[Any]:
        stage.set_title(f"step {steps[moment]}")
        return fits.draw_clusters(stage, plane, rows, trail[: moment + 1])

    return Film(stage, scene, moments)


def _moments(length: int, frames: int) -> Ints:
    """Positions along a path, from first to last: closest early on, when most happens."""
    if frames < 2:
        raise ValueError(f"frames must be at least 2; got {frames}.")
    if length <= frames:
        return np.arange(length)
    skipped = np.geomspace(1, length - frames + 1, frames) - 1
    return np.arange(frames) + skipped.round().astype(int)
