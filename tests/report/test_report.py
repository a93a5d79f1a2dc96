import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest

import plainlearn
from plainlearn.report import evidence, render_report, sections, write_report

N = 120
random = np.random.default_rng(0)
signal, noise = random.normal(size=(2, N))


class Page(HTMLParser):
    """The tags, the text of each section, and the text inside each picture."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.pictures, self.parts = [], [], [], [[]]
        self.feed(html)
        self.text = " ".join(map(" ".join, self.parts))
        self.sections = {part[0]: " ".join(part[1:]) for part in self.parts[1:]}

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.parts += [[]] * (tag == "section")
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(self.links[-1].partition(",")[2]))
            self.pictures.append([node.text for node in svg.findall(".//{*}text")])

    def handle_data(self, data):
        if data.strip():
            self.parts[-1].append(data.strip())


def compared(columns, models="tree", **options):
    return plainlearn.compare(pl.DataFrame(columns), "last", models=models, folds=3, **options)


def page_of(columns, **options):
    return Page(render_report(compared(columns, **options)))


def test_a_page_has_every_part_and_needs_nothing_else(tmp_path):
    settings = mpl.rcParams.copy()
    write_report(plainlearn.compare(models="lda", folds=2), tmp_path / "wines.html")
    page = Page((tmp_path / "wines.html").read_text(encoding="utf-8"))
    assert list(page.sections) == [
        *("Warnings", "Ranking", "Confusion matrix", "Learning curve"),
        *("What drives the model", "Worst errors", "Column plan"),
    ]
    assert len(page.pictures) == 4 and not {"script", "link"} & set(page.tags)
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert mpl.rcParams == settings


def test_errors_come_from_rows_that_the_model_had_not_seen():
    # A full tree makes no error on its training rows.
    result = compared({"x": signal, "y": np.where(signal + noise / 2 > 0, "up", "down")})
    n_wrong = (result.held_out.actual != result.held_out.predicted).sum()
    page = Page(render_report(result))
    assert result.winner == "tree" and n_wrong > 10
    assert f"Wrong in {n_wrong} of {N} rows" in page.sections["Worst errors"]
    counts = [int(text) for text in page.pictures[1] if text.isdigit()]
    assert sum(counts) == N and counts[1] + counts[2] == n_wrong
    assert "High variance" in page.sections["Learning curve"]


def test_the_worst_error_is_shown_with_its_own_row_and_cells():
    x, y = signal.round(3), 3 * signal
    y[[2, 5]], y[40] = np.nan, 25
    page = page_of({"x": x, "y": y}, models="linear")
    assert re.search(rf"Residual x 41 25 \S+ 2\d\S* {x[40]} ", page.sections["Worst errors"])


def test_a_column_that_was_only_memorised_has_no_importance():
    result = compared({"noise": noise, "signal": signal, "y": signal + random.normal(0, 0.4, N)})
    found = evidence.held_out_importances(result)
    assert found.columns == ["signal", "noise"] and abs(found.losses[1]) < 0.1 * found.losses[0]


@pytest.mark.parametrize("role", ["group", "time"])
def test_the_learning_curve_keeps_groups_and_times_apart(role):
    # Each visit can be looked up from its neighbours, and in no other way.
    visit = np.arange(N) // 6
    columns = {"visit": visit, "x": visit + noise / 100, "y": signal[visit]}
    found = evidence.learning_diagnosis(compared(columns, **{role: "visit"}), "tree")
    assert found.validation_error > 0.7 * found.baseline_error
    assert evidence.learning_diagnosis(compared(columns), "tree").validation_error < 0.45


@pytest.mark.filterwarnings("error")
def test_names_and_cells_stay_text_in_any_script():
    names = ["花瓣长度", "طول گلبرگ", "<b>$a$</b>"]
    classes = ["<script>x()</script>", "$5 to $10"]
    cells = random.choice(["<iframe>", '"><i>\x1b'], N)
    columns = dict(zip(names, [signal, noise, cells], strict=True))
    y = np.array(classes)[(signal + random.normal(0, 0.5, N) > 0) * 1]
    html = render_report(compared(columns | {"</title><u>": y}, models="logistic"))
    page = Page(html)
    assert not {"script", "iframe", "b", "i", "u"} & set(page.tags) and "\x1b" not in html
    assert all(text in page.sections["Worst errors"] for text in [*names, *classes, "<iframe>"])
    assert set(classes) <= set(page.pictures[1]) and set(names) <= set(page.pictures[3])
    assert "<bdi>طول گلبرگ</bdi>" in html


def test_skewed_classes_are_diagnosed_by_the_measure_that_ranked_them():
    result = compared({"x": signal, "y": signal + noise / 2 > 1.3}, models="weighted-logistic")
    found = evidence.learning_diagnosis(result, "weighted-logistic")
    assert found.validation_error == pytest.approx(1 - result.ranking[0].score, abs=0.03)
    assert found.baseline_error == 0.5


def test_when_nothing_beats_the_baseline():
    page = page_of({"x": noise, "y": signal})
    assert "No model clearly beats the baseline" in page.sections["Ranking"]
    assert page.sections["Learning curve"].startswith("How tree does")
    assert page.sections["What drives the model"].startswith("Nothing")


def test_tuned_settings_and_a_perfect_model():
    page = page_of({"x": signal + 3 * np.sign(signal), "y": signal > 0}, models="knn", tune=True)
    assert "tuned on the whole table" in page.text and "no errors" in page.sections["Worst errors"]


def test_a_failure_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(comparison):
        raise KeyboardInterrupt

    monkeypatch.setattr(sections, "all_sections", interrupt)
    (path := tmp_path / "page.html").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_report(compared({"x": noise, "y": signal}), path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_odd_long_and_bracketed_names():
    y = np.array(["a\uffff", "W" * 300])[(signal > 0) * 1]
    html = render_report(compared({"قیمت (تومان)": signal, "y": y}, models="logistic"))
    assert "a\\uffff" in Page(html).pictures[1] and "W" * 150 not in html
    assert "<bdi>قیمت (تومان)</bdi>" in html


def test_the_curve_of_an_amount_ends_at_the_figure_in_the_text():
    result = compared({"x": signal, "y": signal + noise**3}, models="linear")
    found = evidence.learning_diagnosis(result, "linear")
    assert found.learning_curve.validation[-1] == pytest.approx(found.validation_error)
