"""Judging models honestly, and the jobs of the command line as Python calls.

    jobs/          one file for each command: start here
    inputs/        from a file or frame to rows that a model can learn from
    contest/       the inside of ``compare``: folds, trials, ranking, luck and leaks
    diagnostics/   bias and variance, thresholds, gradient checks and more, for any estimator

The files beside them are shared: the models on offer (registry, baseline), the one that is saved
(table_model), how it is judged (metrics, importances), and how results are shown (display).

The names are listed in ``__init__.pyi``, and each is imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
