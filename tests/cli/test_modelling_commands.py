"""compare, fit, predict, evaluate and explain, as an analyst would run them."""

import signal
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import linear_model, metrics
from sklearn.pipeline import make_pipeline

import plainlearn
from plainlearn.cli.options import READING
from plainlearn.evaluate.inputs import sources
from plainlearn.tables import ReadOptions

FIT = "fit penguins.csv --target species --model logistic --out m.plm"


@pytest.fixture
def penguins(run):
    """The table, once a model of its species has been saved as m.plm."""
    run(FIT)
    return pl.read_csv("penguins.csv")


def predict(run, table, *flags):
    table.write_csv("new.csv")
    result = run("predict m.plm new.csv --out out.csv", *flags)
    return pl.read_csv("out.csv"), result.words


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from plainlearn.cli import main; main(['compare', '--help']);"
        "assert not {'numpy', 'polars', 'rich', 'sklearn'} & set(sys.modules)"
    )
    assert b"--target" in subprocess.check_output([sys.executable, "-c", code])


def test_every_reading_option_is_a_flag():
    assert set(READING) == {field.name for field in fields(ReadOptions)} - {"like"}


def test_compare_needs_no_file(run):
    result = run("compare --models logistic,tree")
    assert "* logistic" in result.out
    assert max(map(len, result.out.splitlines())) <= 80


def test_from_a_table_to_predictions(run, run_json):
    ranked = run_json("compare penguins.csv --target 1 --models logistic --save m.plm")
    assert (ranked["winner"], ranked["saved"], ranked["n_rows"]) == ("logistic", "m.plm", 344)
    table = pl.read_csv("penguins.csv")
    rows, _ = predict(run, table)
    assert rows[table.columns].equals(table)
    assert (rows["prediction"] == table["species"]).mean() > 0.98
    probabilities = rows.select("^probability_.*$")
    assert probabilities.columns == [f"probability_{s}" for s in ("Adelie", "Chinstrap", "Gentoo")]
    np.testing.assert_allclose(probabilities.sum_horizontal(), 1)
    assert plainlearn.load("m.plm").predict(table).tolist() == rows["prediction"].to_list()


def test_columns_are_matched_by_name_and_labels_whatever_their_case(run, penguins):
    expected, _ = predict(run, penguins)
    changed = penguins.drop("species").select(reversed(penguins.columns[1:]))
    changed = changed.with_columns(pl.col("sex").str.to_uppercase() + " ").rename(str.upper)
    rows, said = predict(run, changed)
    assert rows["probability_Adelie"].equals(expected["probability_Adelie"])
    assert "not seen" not in said


def test_a_missing_column_is_named_and_nothing_is_written(run, penguins):
    penguins.drop("island").write_csv("new.csv")
    assert "'island'" in run("predict m.plm new.csv --out out.csv", status=1).err
    assert sorted(path.name for path in Path().iterdir()) == ["m.plm", "new.csv", "penguins.csv"]


def test_one_row_with_a_blank_category(run, penguins):
    rows, said = predict(run, penguins[:1].with_columns(sex=None))
    assert rows.select("prediction", "filled_cells").row(0) == ("Adelie", 1)
    assert "filled in for 1 row" in said


def test_odd_rows_are_reported(run, penguins):
    odd = penguins[:6].with_columns(pl.col("flipper_length_mm") / 10, island=pl.lit("Atlantis"))
    rows, said = predict(run, odd)
    assert "'Atlantis' (6 rows)" in said
    assert "'flipper_length_mm' has 5 values" in said
    assert "row 4." in said
    assert rows["filled_cells"].to_list() == [0, 0, 0, 5, 0, 0]


def test_batches_give_the_same_file_and_the_same_warnings(run, penguins, monkeypatch):
    whole, said = predict(run, penguins)
    monkeypatch.setattr(sources, "BATCH_ROWS", 100)
    in_batches, said_again = predict(run, penguins)
    assert in_batches.drop("^prob.*$").equals(whole.drop("^prob.*$"))
    np.testing.assert_allclose(in_batches["probability_Gentoo"], whole["probability_Gentoo"])
    assert said_again == said


def test_predictions_go_to_stdout_alone(run, penguins):
    result = run("predict m.plm penguins.csv")
    assert pl.read_csv(result.out.encode()).height == 344
    assert "Wrote 344 predictions" in result.err


def test_an_earlier_prediction_column_is_kept(run, penguins):
    rows, said = predict(run, penguins[:2].with_columns(prediction=pl.lit("mine")))
    assert "the new one is 'prediction_new'" in said
    assert rows.select("prediction", "prediction_new").row(0) == ("mine", "Adelie")


def test_a_file_with_no_header_and_new_rows_with_no_target(run):
    Path("t.txt").write_text("".join(f"{3 * x + 0.5} {x}\n" for x in (1.5, 2, 4.5, 7, 8)))
    Path("new.txt").write_text("10\n20\n")
    run("fit t.txt --target 1 --model linear --out m.plm")
    rows = pl.read_csv(run("predict m.plm new.txt").out.encode())
    np.testing.assert_allclose(rows["prediction"], [30.5, 60.5])


def test_models_saved_from_python_serve_too(run, run_json):
    table = pl.read_csv("penguins.csv").drop_nulls()
    numbers = table["bill_length_mm", "bill_depth_mm"]
    pipeline = make_pipeline(plainlearn.TableEncoder(scale=True), plainlearn.LogisticRegression())
    for model in (pipeline, plainlearn.LogisticRegression()):
        plainlearn.save(model.fit(numbers, table["species"]), "m.plm")
        rows, _ = predict(run, table)
        assert rows["prediction"].to_list() == model.predict(numbers).tolist()
        assert run_json("evaluate m.plm new.csv --target species")["scores"]["accuracy"] > 0.9


def test_settings_reach_the_model(run):
    run(FIT.replace("logistic", "tree --set max_depth=2 --set criterion=entropy"))
    tree = plainlearn.load("m.plm").model_
    assert (tree.get_depth(), tree.criterion) == (2, "entropy")


def test_evaluate_classes(run, run_json):
    table = pl.read_csv("penguins.csv")
    table[::2].write_csv("old.csv")
    run("fit old.csv --target sex --model logistic --out m.plm")
    rows, _ = predict(run, table[1::2].with_columns(pl.col("sex").str.to_uppercase()))
    result = run_json("evaluate m.plm new.csv")
    rows = rows.with_row_index("row", 1).drop_nulls("sex")
    actual, predicted = rows["sex"].str.to_lowercase(), rows["prediction"]
    assert result["confusion"]["counts"] == metrics.confusion_matrix(actual, predicted).tolist()
    assert result["scores"]["auc"] == pytest.approx(
        metrics.roc_auc_score(actual, rows["probability_male"])
    )
    assert set(result["worst"]["rows"]) <= set(rows["row"].filter(actual != predicted))
    assert "with no sex" in result["notes"][0]


def test_evaluate_amounts(run, run_json):
    run("fit penguins.csv --target body_mass_g --model ridge --out m.plm")
    rows = predict(run, pl.read_csv("penguins.csv"))[0].drop_nulls("body_mass_g")
    residuals = (rows["body_mass_g"] - rows["prediction"]).to_numpy()
    result = run_json("evaluate m.plm penguins.csv")
    assert result["scores"]["rmse"] == pytest.approx(np.sqrt(np.mean(residuals**2)))
    assert result["residuals"]["most"] == pytest.approx(residuals.max())
    assert "Residuals" in run("evaluate m.plm penguins.csv").out


def test_coefficients_are_in_the_users_units(run, run_json):
    table = pl.read_csv("penguins.csv")[
        "flipper_length_mm", "bill_depth_mm", "body_mass_g"
    ].drop_nulls()
    table.write_csv("t.csv")
    run("fit t.csv --target last --model linear --out m.plm")
    oracle = linear_model.LinearRegression().fit(table[:, :2], table[:, 2])
    found = run_json("explain m.plm")["coefficients"]
    assert found["features"] == table.columns[:2]
    np.testing.assert_allclose(
        [*found["values"][0], *found["intercepts"]], [*oracle.coef_, oracle.intercept_]
    )


def test_rules_are_in_the_users_units(run):
    run("fit penguins.csv --target species --model tree --out m.plm")
    rules = run("explain m.plm").out
    assert "flipper_length_mm <= 206.5" in rules
    assert "Biscoe" in rules


@pytest.mark.parametrize("file", ["", "penguins.csv", "unlabelled.csv"])
def test_any_model_can_be_explained(run, run_json, file):
    pl.read_csv("penguins.csv").drop("species").write_csv("unlabelled.csv")
    run("fit penguins.csv --target species --model knn --out m.plm")
    importances = run_json(f"explain m.plm {file}")["importances"]
    assert next(iter(importances)) == "bill_length_mm"
    assert importances["year"] < importances["bill_length_mm"] / 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare penguins.csv", "--target"),
        ("compare absent.csv --target y", "absent.csv"),
        ("compare penguins.csv --target speceis", "Did you mean 'species'"),
        ("compare penguins.csv --target species --task regression", "not an amount"),
        ("compare penguins.csv --target species --metric auc", "does not suit"),
        ("compare penguins.csv --target species --time island", "dates or numbers"),
        ("compare penguins.csv --target species --save penguins.csv", "also an input"),
        ("compare penguins.csv --target species --save no/m.plm", "does not exist"),
        (FIT.replace("logistic", "forrest"), "Did you mean 'forest'"),
        (FIT.replace("species", "bill_depth_mm"), "cannot do regression"),
        (FIT + " --set depth=3", "no parameter 'depth'"),
        (FIT + " --set C=-1", "'C' parameter"),
        (FIT + " --set C", "KEY=VALUE"),
        ("predict penguins.csv penguins.csv", "not a plainlearn model"),
        ("predict absent.plm penguins.csv", "absent.plm: No such file"),
        ("predict m.plm penguins.csv --json", "Name a file"),
    ],
)
def test_a_mistake_is_one_clear_line(run, line, cause):
    before = Path("penguins.csv").read_bytes()
    result = run(line, status=1)
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert cause in result.err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


@pytest.mark.parametrize(
    "line", ["comapre", "compare --taget y", "fit penguins.csv", "compare --folds x"]
)
def test_a_mistyped_command_is_one_line(run, line):
    assert run(line, status=2).err.count("\n") == 1


def test_the_model_file_is_not_overwritten_by_predictions(run, penguins):
    assert "also an input" in run("predict m.plm penguins.csv --out m.plm", status=1).err


def test_raw_cells_are_not_sent_to_a_terminal(run, penguins, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "--out" in run("predict m.plm penguins.csv", status=1).err


def test_columns_that_the_model_does_not_use_may_hold_anything(run):
    run("fit penguins.csv --target body_mass_g --model ridge --drop year --out m.plm")
    table = pl.read_csv("penguins.csv")[:2].with_columns(
        year=pl.lit("last"), body_mass_g=pl.lit("to do")
    )
    assert predict(run, table)[0]["prediction"].is_between(3000, 4500).all()


@pytest.mark.parametrize(
    "line", ["predict m.plm", "cluster --k 2", "project", "anomalies"], ids=lambda line: line[:7]
)
def test_written_rows_line_up_with_the_input(run, penguins, monkeypatch, line):
    monkeypatch.setattr(sources, "BATCH_ROWS", 100)
    header, *rows = Path("penguins.csv").read_text().splitlines()
    for place, left_out in {0: ",,,,,,,", 50: "", 102: ",,,,,,,", 103: header}.items():
        rows.insert(place, left_out)
    Path("gaps.csv").write_text("\n".join([header, *rows]))
    run(f"{line} penguins.csv --out whole.csv")
    run(f"{line} gaps.csv --out out.csv")
    written = pl.read_csv("out.csv")
    assert written["species"].is_null().arg_true().to_list() == [0, 50, 102, 103]
    assert written.drop_nulls("species").equals(pl.read_csv("whole.csv"))


def test_rows_are_numbered_as_in_the_file(run, run_json):
    rows = [f"{x % 7}.5,{2 * (x % 7) + 1}" for x in range(30)]
    Path("t.csv").write_text("\n".join(["a,b", *rows[:5], ",", *rows[5:], ",4", "3.5,900.5"]))
    run("fit t.csv --target b --model linear --out m.plm")
    assert run_json("evaluate m.plm t.csv")["worst"]["rows"][0] == 33
    assert run_json("anomalies t.csv")["oddest"][0]["row"] == 33
    assert "row 32." in run("predict m.plm t.csv --out out.csv").words
    run("compare t.csv --target b --models linear --report r.html")
    assert '<td class="r">33</td>' in Path("r.html").read_text(encoding="utf-8")


def test_evaluate_knows_the_training_rows(run, penguins):
    assert "the very rows" in run("evaluate m.plm penguins.csv").words
    penguins.sample(fraction=1, with_replacement=True, seed=0).write_csv("other.csv")
    assert "the very rows" not in run("evaluate m.plm other.csv").words


def test_evaluate_refuses_answers_in_another_code(run, penguins):
    assert "answers are 'Adelie'" in run("evaluate m.plm penguins.csv --target year", status=1).err


def test_rules_say_where_blanks_go(run):
    Path("t.csv").write_text("pay,y\n" + "10.5,no\n90.5,yes\n,yes\n" * 5)
    run("fit t.csv --target y --model tree --out m.plm")
    assert "pay > 50.5 or blank yes (100%) 10" in run("explain m.plm").words


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_stopped_command_tidies_up_and_waits_for_no_thread(tmp_path, name):
    code = f"""
import os, signal, threading, time
from plainlearn.cli.process import whole_process
from plainlearn.core.files import written_whole
signal.signal(signal.SIGINT, signal.default_int_handler)
compiler = threading.Thread(target=time.sleep, args=[600])
with whole_process(), written_whole("out.csv") as temporary:
    temporary.write_text("new")
    compiler.start()
    try:
        signal.raise_signal(signal.{name})
    finally:
        compiler.join()
"""
    (tmp_path / "out.csv").write_text("old")
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, timeout=300, check=False)
    assert done.returncode == -getattr(signal, name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
