"""A table that is streamed, or sent to a cluster, must give the model of the whole table."""

import io
import json
import socket
import sys

import joblib
import numpy as np
import polars as pl
import pytest

import plainlearn
from plainlearn.cli import main
from plainlearn.evaluate import compare, fit_table, predict_table, scheduler
from plainlearn.evaluate.inputs import sources


@pytest.fixture(scope="module")
def table():
    """Sorted by class, so batches lack classes and levels; with gaps and stray spellings."""
    generator, n_rows = np.random.default_rng(0), 900
    kind = np.repeat([0, 1, 2], [500, 300, 100])
    size = generator.normal(size=n_rows) + kind
    labels = np.array(["ash", "elm", "oak"], object)[kind]
    labels[:100], labels[[150, 700]] = "ASH ", None
    shade = np.where((kind == 2) & (size > 2), "rare", generator.choice(["red", "green"], n_rows))
    return pl.DataFrame(
        {
            "id": np.arange(n_rows),
            "size": pl.Series(size).scatter(range(0, n_rows, 9), None),
            "late": [None] * 400 + generator.integers(0, 9, 500).tolist(),
            "shade": shade,
            "planted": pl.Series(generator.integers(0, 2000, n_rows)).cast(pl.Date),
            "price": 1e6 + 50 * size + generator.normal(size=n_rows),
            "tree": labels.tolist(),
        }
    )


@pytest.fixture(autouse=True)
def files(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sources, "BATCH_ROWS", 200)
    table.write_csv("trees.csv")
    (tmp_path / "parts").mkdir()
    for number, part in enumerate([table[:100], table[100:750], table[750:]]):
        part.write_parquet(f"parts/{number}.parquet")


def answers(model, table):
    return getattr(model, "predict_proba", model.predict)(table)


@pytest.mark.parametrize(
    ("source", "target", "model"),
    [
        ("trees.csv", "price", "linear"),
        ("parts", "price", "ridge"),
        ("trees.csv", "price", "gradient-descent"),
        ("trees.csv", "tree", "logistic"),
        ("parts", "tree", "weighted-logistic"),
        ("parts", "tree", "lda"),
        ("trees.csv", "tree", "naive-bayes"),
        ("trees.csv", "late", "bernoulli-bayes"),
    ],
)
def test_a_stream_gives_the_model_of_the_whole_table(table, source, target, model):
    whole, streamed = (fit_table(source, target, model, stream=one) for one in (False, True))
    assert (streamed.n_rows, streamed.aim) == (whole.n_rows, whole.aim)
    assert [column[:2] for column in streamed.columns] == [column[:2] for column in whole.columns]
    plainlearn.save(streamed.model, "model.plm")
    found = answers(plainlearn.load("model.plm"), table)
    np.testing.assert_allclose(found, answers(whole.model, table), rtol=1e-9, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Blank cells")
@pytest.mark.parametrize(
    ("name", "settings", "method", "column"),
    [
        ("kmeans", {"n_clusters": 3}, "predict", "prediction"),
        ("pca", {"n_components": 2}, "transform", "pca0"),
        ("anomaly", {}, "score_samples", "log_density"),
        ("scaler", {}, "transform", "size_new"),
    ],
)
def test_models_with_no_target_are_streamed_too(table, name, settings, method, column):
    model = fit_table("parts", None, name, settings, drop="tree", stream=True).model
    plainlearn.save(model, "model.plm")
    found = predict_table(plainlearn.load("model.plm"), table)[column]
    Z = plainlearn.TableEncoder(scale=name != "scaler").fit_transform(table.drop("tree"))
    expected = getattr(model.model.fit(Z), method)(Z)
    np.testing.assert_allclose(found, expected.reshape(len(Z), -1)[:, 0], atol=1e-8)
    with pytest.raises(ValueError, match="no target"):
        plainlearn.evaluate.explain(model)


def test_a_stream_reports_its_passes_and_the_rows_left_out():
    said = []
    fitted = fit_table(
        "trees.csv", "tree", "logistic", stream=True, progress=lambda doing, _: said.append(doing)
    )
    assert {"Surveyed 900 rows", "Encoding the rows", "Fitting: pass 2 over the rows"} <= set(said)
    assert "Left out 2 rows with no tree." in fitted.notes


@pytest.mark.parametrize(
    ("source", "model", "settings", "cause"),
    [
        ("absent.csv", "forest", {}, "forest needs all the rows in memory.*choose linear"),
        ("absent.csv", "gradient-descent", {"batch_size": 8}, "Leave out batch_size"),
        ("-", "logistic", {}, "not a pipe"),
        (io.BytesIO(b"x,tree\n"), "logistic", {}, "not a pipe"),
    ],
)
def test_what_cannot_be_streamed_is_refused_before_reading(source, model, settings, cause):
    with pytest.raises(ValueError, match=cause):
        fit_table(source, "tree", model, settings, stream=True)


def test_a_model_never_replaces_a_file_of_the_folder(capsys):
    assert (
        main(["fit", "parts", "--target", "tree", "--model", "lda", "--out", "parts/1.parquet"])
        == 1
    )
    assert "also an input" in capsys.readouterr().err


def test_a_stream_survives_the_loss_of_a_worker(client, table):
    victims = list(client.nthreads())[:1]

    def sabotage(doing, share):
        if doing == "Fitting on the cluster" and victims:
            client.restart_workers([victims.pop()])

    with joblib.parallel_config(backend="dask", client=client):
        there = fit_table("parts", "price", "ridge", stream=True, progress=sabotage).model
    assert not victims
    here = fit_table("parts", "price", "ridge").model
    np.testing.assert_allclose(there.predict(table), here.predict(table), rtol=1e-12)


def test_folds_on_a_cluster_give_the_same_ranking(client):
    here = compare("trees.csv", "tree", models="logistic,tree")
    said = []
    with joblib.parallel_config(backend="dask", client=client):
        there = compare(
            "trees.csv",
            "tree",
            models="logistic,tree",
            progress=lambda doing, _: said.append(doing),
        )
    assert said[-1] == "fold 5 of 5 done"
    assert [s.fold_scores for s in there.ranking] == [s.fold_scores for s in here.ranking]
    assert there.winner == here.winner


@pytest.mark.parametrize(
    "line",
    [
        "fit trees.csv --target tree --model logistic --stream --out",
        "fit trees.csv --target tree --model forest --set n_estimators=8 --out",
        "compare trees.csv --target tree --models lda --save",
    ],
)
def test_the_scheduler_flag_uses_the_cluster(cluster_client, table, capsys, line):
    def n_tasks_run():
        return sum(
            cluster_client.run(lambda dask_worker: dask_worker.state.executed_count).values()
        )

    assert main([*line.split(), "here.plm", "--json"]) == 0
    notes, before = json.loads(capsys.readouterr().out)["notes"], n_tasks_run()
    address = cluster_client.scheduler.address
    assert main([*line.split(), "there.plm", "--json", "--scheduler", address]) == 0
    assert json.loads(capsys.readouterr().out)["notes"] == notes
    assert n_tasks_run() > before
    here, there = (answers(plainlearn.load(name), table) for name in ("here.plm", "there.plm"))
    np.testing.assert_allclose(there, here, atol=1e-9)


def test_an_unreachable_scheduler_is_one_line(capsys, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(scheduler, "SECONDS_TO_CONNECT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as closed_again:
        address = f"127.0.0.1:{closed_again.getsockname()[1]}"
    assert main(["compare", "--scheduler", address]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(f"Error: No Dask scheduler answers at {address}")


@pytest.mark.parametrize("address", ["", "no-port", "htp://127.0.0.1:0"])
def test_a_malformed_address_is_refused_at_once(address):
    pytest.importorskip("distributed")
    with pytest.raises(ValueError, match="is not an address"), scheduler.on_cluster(address):
        pass


def test_without_dask_a_stream_works_and_a_scheduler_says_what_to_install(capsys, monkeypatch):
    for name in ("dask", "distributed"):
        monkeypatch.setitem(sys.modules, name, None)
    line = ["fit", "parts", "--target", "tree", "--model", "lda", "--stream", "--out", "model.plm"]
    assert main(line) == 0
    assert main([*line, "--scheduler", "unused"]) == 1
    assert capsys.readouterr().err.endswith("pip install 'dask[complete]'\n")
