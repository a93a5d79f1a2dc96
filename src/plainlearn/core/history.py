"""What an iterative fit leaves behind, and how it reports to callbacks on the way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

# scikit-learn's callbacks are experimental, so only this file knows them.
from sklearn.callback import CallbackSupportMixin, with_callbacks

from plainlearn.core.arrays import Data, Floats
from plainlearn.core.stored import Storable

MAX_PATH_STEPS = 2048
MAX_PATH_VALUES = 1 << 21


class History(Storable):
    """The course of a fit, kept as ``history_``.

    Attributes
    ----------
    loss : list of float
        The training loss at each step.
    validation_loss : list of float
        The loss on ``X_val`` and ``y_val`` at each step, if they were given.
    path : list of arrays
        The parameters (or centres) along the way, for the models that keep them. A long path
        is thinned evenly, and always has its first and latest entries.
    path_steps : list of int
        How many steps had been taken at each entry of ``path``.
    """

    stored_form = {
        "loss": "float[_]",
        "validation_loss": "float[_]",
        "path": "float[kept] | float[kept, _] | float[kept, _, _]",
        "path_steps": "int[kept]",
    }

    def __init__(self) -> None:
        self.loss: list[float] = []
        self.validation_loss: list[float] = []
        self.path: list[Floats] = []
        self.path_steps: list[int] = []

    def keep(self, parameters: Floats) -> None:
        """Add the parameters after the steps recorded so far to the path."""
        step = len(self.loss)
        room = max(2, min(MAX_PATH_STEPS, MAX_PATH_VALUES // max(parameters.size, 1)))
        stride = 1 << (step // room).bit_length()
        if step % room == 0:  # the stride may just have doubled
            kept = [i for i, at in enumerate(self.path_steps) if at % stride == 0]
            self.path = [self.path[i] for i in kept]
            self.path_steps = [self.path_steps[i] for i in kept]
        elif self.path_steps and self.path_steps[-1] % stride:  # kept only for being the latest
            del self.path[-1], self.path_steps[-1]
        self.path.append(np.array(parameters, np.float64))
        self.path_steps.append(step)

    def __repr__(self) -> str:
        last = f", last loss {self.loss[-1]:.6g}" if self.loss else ""
        return f"History({len(self.loss)} steps{last})"

    def _to_stored(self) -> dict[str, Any]:
        fields = {name: np.array(getattr(self, name), float) for name in self.stored_form}
        return fields | {"path_steps": np.array(self.path_steps, np.int64)}

    def _from_stored(self, fields: dict[str, Any]) -> None:
        vars(self).update({name: values.tolist() for name, values in fields.items()})
        self.path = list(fields["path"])


class Training:
    """One run of a training loop. The loop calls ``step`` once each time round."""

    def __init__(self, model: Any, context: Any, data: dict[str, Any]) -> None:
        self.history: History = model.history_
        self._context, self._arguments = context, {"estimator": model, **data}

    def step(
        self,
        loss: float,
        *,
        validation_loss: float | None = None,
        parameters: Floats | None = None,
        fitted: Callable[[], dict[str, Any]] = dict,
    ) -> bool:
        """Record a step, and return True if a callback asks to stop.

        ``fitted`` returns the attributes that the model would have if it stopped here. It is
        called only for callbacks that want such a model.
        """
        self.history.loss.append(float(loss))
        if validation_loss is not None:
            self.history.validation_loss.append(float(validation_loss))
        if parameters is not None:
            self.history.keep(parameters)
        if self._context is None:
            return False
        task = self._context.subcontext(task_name="step")
        task.call_on_fit_task_begin(**self._arguments)
        return bool(task.call_on_fit_task_end(**self._arguments, reconstruction_attributes=fitted))


class Reporting(CallbackSupportMixin):
    """Gives a model ``set_callbacks``."""

    @contextmanager
    def _reporting(self, X: Data, y: Data, max_steps: int | None = 0) -> Iterator[Any]:
        """Tell the callbacks of a fit's start and end. Yields their context, if there are any."""
        if not hasattr(self, "_skl_callbacks"):
            yield None
            return
        try:
            context = self._init_callback_context(max_subtasks=max_steps)
            context.call_on_fit_task_begin(estimator=self, X=X, y=y)
            yield context
            context.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes={})
        finally:
            with_callbacks(lambda model: None)(self)  # tears the callbacks down


class Iterative(Reporting):
    """Gives a model ``history_`` too."""

    @contextmanager
    def _training(
        self, X: Data, y: Data, max_steps: int | None, *, resume: bool = False
    ) -> Iterator[Training]:
        """Surround the loop and the setting of fitted attributes. ``resume`` keeps the history."""
        if not (resume and hasattr(self, "history_")):
            self.history_ = History()
        with self._reporting(X, y, max_steps) as context:
            yield Training(self, context, {"X": X, "y": y})
