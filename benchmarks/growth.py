"""What ten times the rows costs each fit: ``python -m benchmarks.growth``."""

import warnings

from benchmarks.grid import MODELS, calls, libraries, table
from benchmarks.publish import replace_table
from benchmarks.sweep import best_seconds

ROWS = 50_000
FEWER_ROWS = {"SVC": 3_000}  # its work grows with the square of the rows


def growth(name: str) -> float:
    n_rows = FEWER_ROWS.get(name, ROWS)
    fits = (dict(calls(libraries(name)["ours"], table(n)))["fit"] for n in (n_rows, 10 * n_rows))
    few, many = map(best_seconds, fits)
    return many / few


def main() -> None:
    warnings.simplefilter("ignore")
    found = {name: growth(name) for name in MODELS}
    text = ", ".join(f"{name} {found[name]:.1f}" for name in sorted(found, key=found.__getitem__))
    print(text)
    replace_table("growth", f"{text}.")


if __name__ == "__main__":
    main()
