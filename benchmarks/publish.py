"""Turns results.json into the table of docs/performance.md and the README's chart."""

import json
import re
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.race import FASTEST, INTELEX, OURS, SKLEARN, missed_floors, ratios, workloads

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks/results.json"
PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/speed.svg"

SHORT_NAMES = {SKLEARN: "sk", INTELEX: "intelex"}
# Titles that start with these words go in a table of their own, and stay out of the mean.
SECTIONS = {
    "Network epoch": "networks",
    "Start-up": "start-up",
    "Dask": "dask",
    "Read": "tables",
    "Count": "tables",
    "Command": "commands",
    "Save": "files",
    "Load": "files",
}


def update(title: str, record: dict) -> None:
    """Keep this workload's result in place of its last one, and redraw everything."""
    known = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    known[title] = record
    records = {name: known[name] for name in workloads() if name in known}
    RESULTS.write_text(json.dumps(records, indent=1) + "\n")
    for section in {"models", *SECTIONS.values()}:
        chosen = {name: one for name, one in records.items() if section_of(name) == section}
        if chosen:
            replace_table(section, _table(chosen) + (_mean(chosen) if section == "models" else ""))
        if chosen and section == "models":
            _draw(chosen)


def replace_table(name: str, table: str) -> None:
    """Put the table between ``<!-- name -->`` and ``<!-- end -->`` on the page."""
    marked = re.compile(f"(?<=<!-- {name} -->).*?(?=<!-- end -->)", re.DOTALL)
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(marked.sub(lambda _: f"\n\n{table}\n\n", page), encoding="utf-8")


def section_of(title: str) -> str:
    return next((name for start, name in SECTIONS.items() if title.startswith(start)), "models")


def times(ratio: float) -> str:
    return f"{ratio:.0f}×" if ratio >= 20 else f"{ratio:.1f}×" if ratio >= 2 else f"{ratio:.2f}×"


def _table(records: dict[str, dict]) -> str:
    lines = [
        "| Workload | Ours, ms | Times faster than | Target | Quality: ours, fastest peer |",
        "|---|--:|---|---|---|",
    ]
    for title, record in records.items():
        results, over_ours = record["results"], ratios(record["results"])
        peers = sorted((name for name in over_ours if name != FASTEST), key=over_ours.__getitem__)
        speed = ", ".join(f"{SHORT_NAMES.get(n, n)} {times(over_ours[n])}" for n in peers)
        floors = record["floors"].items()
        target = ", ".join(f"{SHORT_NAMES.get(name, name)} {least:.3g}×" for name, least in floors)
        target += " **missed**" if missed_floors(record) else ""
        qualities = ", ".join(f"{results[name]['quality']:.5g}" for name in [OURS, *peers[:1]])
        quality = f"{record['metric']} {qualities}" + ("" if record["is_as_good"] else " **worse**")
        milliseconds = 1000 * results[OURS]["seconds"]
        time = f"{milliseconds:,.0f}" if milliseconds >= 10 else f"{milliseconds:.2g}"
        lines.append(f"| {title} | {time} | {speed} | {target} | {quality} |")
    return "\n".join(lines)


def _mean(records: dict[str, dict]) -> str:
    every = [ratios(record["results"]) for record in records.values()]
    over_sklearn = [one[SKLEARN] for one in every if SKLEARN in one] or [1]
    over_fastest = [one[FASTEST] for one in every]
    return (
        f"\n\nGeometric mean: **{times(geometric_mean(over_sklearn))} scikit-learn** "
        f"(median {times(median(over_sklearn))}) and "
        f"**{times(geometric_mean(over_fastest))} the fastest peer**. "
        f"{sum(ratio >= 2 for ratio in over_fastest)} of {len(every)} workloads reach 2× the "
        "fastest peer."
    )


def _draw(records: dict[str, dict]) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    every = {title: ratios(record["results"]) for title, record in records.items()}
    titles = sorted((t for t in every if SKLEARN in every[t]), key=lambda t: every[t][SKLEARN])
    over_sklearn, over_fastest = ([every[t][peer] for t in titles] for peer in (SKLEARN, FASTEST))
    figure = Figure(figsize=(8.5, 0.9 + 0.21 * len(titles)), layout="constrained")
    ax = figure.subplots()
    ax.hlines(titles, 1, over_sklearn, color="0.85", zorder=1)
    ax.scatter(over_sklearn, titles, color="#0072B2", label="than scikit-learn")
    ax.scatter(
        over_fastest, titles, color="#E69F00", marker="D", s=14, label="than the fastest peer"
    )
    ax.axvline(1, color="0.3", linewidth=1)
    ax.set(xscale="log", xlabel="Times faster, on 2 cores", ylim=(-0.7, len(titles) - 0.3))
    ax.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.xaxis.set_minor_formatter("")
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", frameon=False, fontsize=9)
    with matplotlib.rc_context({"svg.hashsalt": "speed", "svg.fonttype": "none"}):
        figure.savefig(CHART, metadata={"Date": None})
