"""From sections to one file that needs no network and runs no script.

Jinja escapes every piece of text, and pictures go in as encoded images, so nothing from a table
can become markup.
"""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from plainlearn.core.files import PathLike, written_whole
from plainlearn.evaluate import Comparison
from plainlearn.evaluate.display import clipped, number, printable
from plainlearn.plot.canvas import shortened
from plainlearn.report import sections

# A phrase in Arabic, Persian or Hebrew. It ends where our own punctuation or words take over.
_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_MORE = rf"[ _]?\([^A-Za-z()]{{1,40}}\)|[^A-Za-z,:<>=']{{0,12}}?{_LETTER}"
_RIGHT_TO_LEFT = re.compile(rf"({_LETTER}(?:{_MORE})*(?:[ _]?\d+)?)")
LONGEST_CELL = 120
LONGEST_HEADING = 40


def write_report(comparison: Comparison, path: PathLike) -> None:
    """Write the result of ``compare`` as one self-contained page, whole or not at all.

    The page holds the warnings, the ranking with its spread, a confusion matrix or residuals, a
    learning curve with its verdict, what drives the model, the worst errors and the column plan.
    The worst errors show cells of the table: share the page only with those who may see them.

    Examples
    --------
    >>> import plainlearn
    >>> write_report(plainlearn.compare(models=["logistic"]), "wines.html")  # doctest: +SKIP
    """
    with written_whole(path) as temporary:
        temporary.write_text(render_report(comparison), encoding="utf-8")


def render_report(comparison: Comparison) -> str:
    """The page that ``write_report`` writes, as a string.

    Examples
    --------
    >>> import plainlearn
    >>> "<h2>Worst errors</h2>" in render_report(plainlearn.compare(models=["lda"]))
    True
    """
    if not isinstance(comparison, Comparison):
        raise TypeError(f"A report needs the result of compare, not {type(comparison).__name__}.")
    templates = Environment(
        loader=PackageLoader("plainlearn.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"text": _text, "cell": _cell, "printable": printable}
    templates.filters["heading"] = lambda name: _cell(name, LONGEST_HEADING)
    templates.filters["kind"] = lambda part: type(part).__name__
    return templates.get_template("page.html").render(
        title=printable(f"Predicting {clipped(comparison.target, 80)}"),
        summary=sections.summary(comparison),
        figures=sections.headline_figures(comparison),
        sections=sections.all_sections(comparison),
        seed=comparison.contest.seed,
    )


def _text(text: str) -> Markup:
    """Escaped text, in which a right-to-left name cannot reorder the words and numbers near it."""
    parts = _RIGHT_TO_LEFT.split(printable(text))
    return Markup().join(
        Markup("<bdi>{}</bdi>").format(part) if index % 2 else part
        for index, part in enumerate(parts)
    )


def _cell(value: Any, longest: int = LONGEST_CELL) -> Markup:
    text = number(value) if isinstance(value, float) else "" if value is None else value
    return _text(shortened(text, longest))
