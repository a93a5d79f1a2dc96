"""From the folds' outcomes to a ranking that does not make too much of small differences.

A score moves from fold to fold by chance. Models that lie within that spread of the best one are
tied with it, and the simplest of them wins: it is quicker, easier to explain, and less likely to
have been lucky. If even the best score could be luck, the baseline is among the tied.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from plainlearn.core.arrays import Array
from plainlearn.evaluate.contest.trials import Outcome, Trial, overall
from plainlearn.evaluate.display import Grid
from plainlearn.evaluate.metrics import Metric, metric_named

CLEARLY_WORSE = 1.05  # an error this much larger in every single fold is no accident


@dataclass(frozen=True)
class Standing:
    """One model's line in the ranking. A model that failed has an ``error`` and no score.

    ``spread`` is the standard deviation of ``fold_scores``. ``seconds`` is the time to train and
    test in a typical fold. ``sampled_rows`` is set if the model learned from a sample.
    """

    model: str
    score: float = np.nan
    spread: float = np.nan
    fold_scores: list[float] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    seconds: float = np.nan
    is_tied: bool = False
    sampled_rows: int | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


def stand(
    model: str, outcomes: list[Outcome], metrics: list[Metric], sampled_rows: int | None
) -> Standing:
    """Sum up one model's folds. The first of the ``metrics`` is the one to rank by."""
    trials = [outcome for outcome in outcomes if isinstance(outcome, Trial)]
    if failures := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        return Standing(model, error=f"in {len(failures)} of {len(outcomes)} folds: {failures[0]}")
    scores = {metric.name: overall(metric, trials) for metric in metrics}
    if not np.isfinite(scores[metrics[0].name]):
        return Standing(model, error=f"to get a finite {metrics[0].title} in these folds.")
    fold_scores = np.array([metrics[0].compute(trial.answers) for trial in trials])
    known = fold_scores[np.isfinite(fold_scores)]
    return Standing(
        model,
        score=scores[metrics[0].name],
        spread=float(known.std(ddof=1)) if len(known) > 1 else 0.0,
        fold_scores=fold_scores.tolist(),
        scores=scores,
        seconds=float(np.median([trial.seconds for trial in trials])),
        sampled_rows=sampled_rows,
        warnings=next((trial.warnings for trial in trials if trial.warnings), []),
    )


def rank(
    standings: list[Standing], metric: Metric, tested: Array, is_lucky: Callable[[str], bool]
) -> tuple[list[Standing], str]:
    """The standings, best first and failures last, and the winner.

    They come in simplest first. ``tested`` holds the true answers of all the scored rows, and
    ``is_lucky`` says whether a model's score could be luck.
    """
    failed = [standing for standing in standings if standing.error]
    scored = [standing for standing in standings if not standing.error]
    if not scored:
        raise ValueError(f"Every model failed. {failed[0].model} failed {failed[0].error}")
    best = min(scored, key=lambda standing: metric.shortfall(standing.score))
    resolution = _resolution(best, metric, tested)
    tied = [standing for standing in scored if _is_close(standing, best, metric, resolution)]
    baseline = next((standing for standing in scored if standing.model == "baseline"), None)
    if baseline is not None and baseline is not best:
        gap = abs(baseline.score - best.score)
        errors, best_errors = metric.shortfall(np.array([baseline.fold_scores, best.fold_scores]))
        is_beaten = baseline not in tied or (errors > best_errors).all()
        if is_beaten and not is_lucky(best.model):
            # What is nearer to a beaten baseline than to the best is no match for the best.
            tied = [s for s in tied if abs(s.score - best.score) <= gap / 2]
        else:
            tied = [s for s in scored if s in tied or abs(s.score - best.score) <= gap]
    scored = [replace(standing, is_tied=standing in tied) for standing in scored]
    winner = next(standing.model for standing in scored if standing.is_tied)
    return sorted(scored, key=lambda standing: metric.shortfall(standing.score)) + failed, winner


def _is_close(standing: Standing, best: Standing, metric: Metric, resolution: float) -> bool:
    """Within either model's spread, though being erratic earns only so much."""
    errors, best_errors = metric.shortfall(np.array([standing.fold_scores, best.fold_scores]))
    if (errors > CLEARLY_WORSE * best_errors + resolution).all():
        return False
    spread = max(best.spread, resolution)
    return bool(abs(standing.score - best.score) <= np.clip(standing.spread, spread, 2 * spread))


def _resolution(best: Standing, metric: Metric, tested: Array) -> float:
    """The least spread to believe, since a few folds can agree by luck.

    A share of n rows varies by sqrt(share · (1 - share) / n), and two rows never decide anything.
    """
    if metric.task == "regression":
        return 1e-9 * (1 if metric.best else float(np.ptp(tested)))
    sizes = np.unique(tested, return_counts=True)[1]
    # Where every class counts alike, the small ones decide how sure a score is.
    n_rows = len(tested) if metric.name == "accuracy" else len(sizes) ** 2 / np.sum(1 / sizes)
    by_chance = np.sqrt(best.score * (1 - best.score) * len(best.fold_scores) / n_rows)
    return max(float(by_chance), 2 / max(40, len(tested)))


def ranking_grid(ranking: list[Standing], winner: str) -> Grid:
    """The ranking as a table: * is the winner, and = is tied with the best."""
    main, *others = map(metric_named, list(ranking[0].scores)[:3])
    rows = []
    for standing in ranking:
        mark = "*" if standing.model == winner else "=" if standing.is_tied else " "
        cells = ["failed"]
        if not standing.error:
            cells = [
                main.show(standing.score),
                main.show(standing.spread),
                *(metric.show(standing.scores[metric.name]) for metric in others),
                _duration(standing.seconds),
            ]
        rows.append((f"{mark} {standing.model}", *cells))
    titles = [metric.title[0].upper() + metric.title[1:] for metric in (main, *others)]
    headings = ("  Model", titles[0], "Spread", *titles[1:], "Time")
    stressed = [standing.model for standing in ranking].index(winner)
    return Grid(headings, rows, "l" + "r" * (len(headings) - 1), stressed)


def _duration(seconds: float) -> str:
    return f"{max(1, round(1000 * seconds))} ms" if seconds < 0.9995 else f"{seconds:.1f} s"
