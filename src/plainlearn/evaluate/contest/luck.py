"""Could a score be luck? Of a dozen models that learn from pure noise, one usually looks good.

Deal a model's answers out to the wrong rows, and they score what luck alone would. A model has
learned something only if its real score lies well beyond the scatter of those deals.

Ojala and Garriga, "Permutation tests for studying classifier performance", JMLR, 2010.
"""

import numpy as np

from plainlearn.core.arrays import Ints
from plainlearn.evaluate.metrics import Answers, Metric

# In deviations. Two would do for one model and one test set, but this is the best of many models,
# and folds that learn from each other's test rows are lucky together.
BEYOND_LUCK = 3.3
DEALT_ROWS = 200_000  # over all the deals
LEAST_UNITS = 20


def could_be_luck(metric: Metric, answers: Answers, units: Ints) -> bool:
    """Whether answers this good might have nothing to do with their rows.

    Rows of one of the ``units`` (a patient's visits, or copies of a row) are lucky or unlucky
    together, so they are dealt out together.
    """
    distinct, unit = np.unique(units, return_inverse=True)
    n_rows, generator = len(unit), np.random.default_rng(0)
    if len(distinct) < LEAST_UNITS:  # so few can be dealt in too few ways to tell anything
        unit = np.arange(n_rows)

    def shuffled() -> Ints:
        return np.argsort(generator.permutation(n_rows)[unit] + generator.random(n_rows))

    actual, by_luck = answers.actual[shuffled()], []
    for _ in range(np.clip(DEALT_ROWS // n_rows, 20, 200)):
        rows = shuffled()
        dealt = Answers(actual, answers.predicted[rows], answers.leaning[rows])
        by_luck.append(metric.shortfall(metric.compute(dealt)))
    lead = np.mean(by_luck) - metric.shortfall(metric.compute(answers))
    return not lead > BEYOND_LUCK * np.std(by_luck)
