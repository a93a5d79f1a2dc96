"""Ceiling analysis: which stage of a chain is worth improving?

Score the whole chain. Then hand it the true output of its first stage, then of its second, and
so on. What the score gains at each step is the most that any work on that stage could bring.

Ng, "Machine Learning", the lectures on the photo OCR pipeline.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from plainlearn.core.arrays import Floats
from plainlearn.evaluate.display import Block, Grid, Result, number


@dataclass(frozen=True, repr=False)
class Ceilings(Result):
    """The score as it is, the ``scores`` with each stage perfect in turn, and each one's gain."""

    stages: list[str]
    score: float
    scores: Floats
    gains: Floats
    best_stage: str | None

    def blocks(self) -> list[Block]:
        rows = [
            ("nothing", self.score, ""),
            *zip(self.stages, self.scores, self.gains, strict=True),
        ]
        return [
            Grid(("Perfect up to", "Score", "Gain"), rows, "lrr"),
            f"Work on '{self.best_stage}': it could gain {number(self.gains.max())}."
            if self.best_stage is not None
            else "No stage has anything to gain.",
        ]


def ceiling_analysis(
    stages: Mapping[str, Any] | Sequence[tuple[str, Any]],
    X: Any,
    truths: Mapping[str, Any] | Sequence[Any],
    *,
    score: Callable[[Any, Any], float] = accuracy_score,
) -> Ceilings:
    """Find how much a chain would gain if each of its stages were perfect.

    Parameters
    ----------
    stages : dict, or list of (name, stage)
        In order. A stage is a function or a fitted estimator, and takes all that the stage
        before it returned.
    X : what the first stage takes
    truths : dict by stage name, or list
        What each stage should return. The last is the right answer of the whole chain.
    score : function of (right answer, the chain's answer)
        Accuracy by default. It may also be an error, for which less is better.

    Examples
    --------
    >>> stages = {"trim": lambda texts: [text.strip() for text in texts],
    ...           "read": lambda texts: [int(text) if text.isdigit() else 0 for text in texts]}
    >>> truths = [["1", "2", "3", "four"], [1, 2, 3, 4]]
    >>> ceiling_analysis(stages, [" 1", "2.", "3!", "four"], truths)
      Perfect up to  Score  Gain
      nothing         0.25
      trim            0.75   0.5
      read               1  0.25
    <BLANKLINE>
    Work on 'trim': it could gain 0.5.
    """
    names, steps = list(dict(stages)), list(dict(stages).values())
    if isinstance(truths, Mapping):
        truths = [truths[name] for name in names if name in truths]
    if not names or not len(names) == len(stages) == len(truths):
        raise ValueError(
            f"Give each stage its own name and its true output; the stages are {names}."
        )
    scores = []
    for first, data in enumerate([X, *truths]):
        for index in range(first, len(steps)):
            data = _run(steps[index], data, is_last=index == len(steps) - 1)
        scores.append(float(score(truths[-1], data)))
    # The last score is that of perfection, which shows whether more or less is better.
    gains = np.diff(scores) * (1 if scores[-1] >= scores[0] else -1)
    best = names[int(gains.argmax())] if gains.max() > 0 else None
    return Ceilings(names, scores[0], np.array(scores[1:]), gains, best)


def _run(stage: Any, data: Any, is_last: bool) -> Any:
    methods = ("predict", "transform") if is_last else ("transform", "predict")
    return next((getattr(stage, name) for name in methods if hasattr(stage, name)), stage)(data)
