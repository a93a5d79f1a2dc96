import io
import json
import pickle
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pytest
import sklearn.preprocessing
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from support import assert_same, assert_survives_saving, saved_and_loaded
from zoo import AMOUNTS, EXAMPLES, LABELS, NUMBERS, fitted

import plainlearn as pl
from plainlearn.core.estimator import Estimator


def rewritten(path, change):
    """Let ``change(manifest, arrays)`` edit a model file, keeping the zip itself sound."""
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        arrays = {n: np.load(io.BytesIO(archive.read(n))) for n in archive.namelist()[1:]}
    change(manifest, arrays)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        for name, array in arrays.items():
            with archive.open(name, "w") as member:
                np.save(member, array)
    return path


@pytest.fixture
def tree_file(tmp_path):
    pl.save(fitted("DecisionTreeRegressor")[0], tmp_path / "tree.plm")
    return tmp_path / "tree.plm"


def test_every_public_estimator_has_an_example():
    public = {name: getattr(pl, name) for name in pl.__all__}
    estimators = {n for n, k in public.items() if isinstance(k, type) and issubclass(k, Estimator)}
    assert estimators <= set(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_model_comes_back_whole(name):
    model, X = fitted(name)
    assert_survives_saving(model, X)
    assert_same(pickle.loads(pickle.dumps(model)), model)
    assert_same(saved_and_loaded(clone(model)), clone(model))


def test_an_unfitted_model_stays_unfitted():
    with pytest.raises(NotFittedError):
        saved_and_loaded(pl.Ridge()).predict(NUMBERS)


def test_column_names_and_the_choice_of_output_are_kept():
    frame = pd.DataFrame(NUMBERS, columns=["长度", "وزن", "c", "d"])
    loaded = saved_and_loaded(pl.StandardScaler().set_output(transform="pandas").fit(frame))
    assert list(loaded.transform(frame).columns) == list(frame.columns)


def test_parameters_keep_their_types():
    weights = {1: 2.0, (1, "a"): np.inf, date(2020, 1, 1): None, "1": [np.float32, b"\0"]}
    assert saved_and_loaded(pl.SVC(class_weight=weights)).class_weight == weights
    generator = np.random.RandomState(3)
    assert (
        saved_and_loaded(pl.KMeans(random_state=generator)).random_state.rand() == generator.rand()
    )


class Homemade(pl.Ridge):
    pass


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (make_pipeline(sklearn.preprocessing.MinMaxScaler(), pl.Ridge()), "MinMaxScaler"),
        (pl.KNeighborsRegressor(weights=np.exp), "ufunc|exp"),
        (pl.SVC(kernel=lambda a, b: a @ b.T), "lambda"),
        (Homemade(), "Homemade"),
    ],
)
def test_foreign_code_is_refused_by_name_and_the_old_file_stays(tree_file, model, named):
    before = tree_file.read_bytes()
    with pytest.raises(TypeError, match=named):
        pl.save(model, tree_file)
    assert tree_file.read_bytes() == before


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (pl.KNeighborsRegressor(), {"metric": "manhattan", "n_neighbors": 2}),
        (pl.PolynomialFeatures(), {"degree": 3}),
        (pl.StandardScaler(), {"ddof": 1}),
    ],
)
def test_parameters_changed_after_the_fit_act_alike_once_loaded(model, change):
    loaded = assert_survives_saving(model.fit(NUMBERS, AMOUNTS).set_params(**change), NUMBERS)
    assert_survives_saving(loaded, NUMBERS)


def test_a_model_that_would_not_load_is_not_saved(tmp_path):
    model = pl.Ridge().fit(NUMBERS, AMOUNTS).set_params(alpha=-1)
    with pytest.raises(ValueError, match=r"would not load again.*alpha"):
        pl.save(model, tmp_path / "model.plm")
    assert not list(tmp_path.iterdir())


def test_a_pipeline_is_saved_without_its_cache_folder(tmp_path):
    pipeline = make_pipeline(pl.Ridge(), memory=str(tmp_path)).fit(NUMBERS, AMOUNTS)
    assert saved_and_loaded(pipeline).memory is None


def field(manifest, name):
    return manifest["model"]["fields"]["tree_"]["model"]["fields"][name]["array"]


def point_at_the_root(manifest, arrays):
    arrays[field(manifest, "children_left")][1] = 0


def read_a_missing_column(manifest, arrays):
    arrays[field(manifest, "feature")][0] = 99


def drop_a_threshold(manifest, arrays):
    name = field(manifest, "threshold")
    arrays[name] = arrays[name][:-1]


def hold_a_pickle(manifest, arrays):
    arrays[field(manifest, "threshold")] = np.array([print], object)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (point_at_the_root, "not a usable"),
        (read_a_missing_column, "not a usable"),
        (drop_a_threshold, r"Tree.threshold should be float\[nodes\]"),
        (hold_a_pickle, "allow_pickle"),
        (lambda manifest, _: manifest.update(version=99), "version 99.*Upgrade"),
        (lambda manifest, _: manifest["model"].update({"class": "Popen"}), "'Popen'"),
        (lambda manifest, _: manifest["model"]["fields"].update(predict=1), "no field named"),
        (lambda manifest, _: manifest["model"]["parameters"].update(max_depth="x"), "max_depth"),
    ],
)
def test_a_file_that_does_not_hold_together_is_refused(tree_file, change, cause):
    with pytest.raises(pl.ModelFileError, match=cause):
        pl.load(rewritten(tree_file, change))


def test_a_sparse_matrix_that_ends_before_its_rows_is_refused(tmp_path):
    def end_at_zero(manifest, arrays):
        arrays[manifest["model"]["fields"]["ratings_"]["csr"][3]["array"]][-1] = 0

    pl.save(fitted("MatrixFactorization")[0], tmp_path / "model.plm")
    with pytest.raises(pl.ModelFileError, match="rows overlap"):
        pl.load(rewritten(tmp_path / "model.plm", end_at_zero))


def test_other_files_are_refused(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with pytest.raises(pl.ModelFileError, match="not a plainlearn model"):
        pl.load(tmp_path / "table.csv")
    with zipfile.ZipFile(tmp_path / "packed.plm", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", " " * 10**7)
    with pytest.raises(pl.ModelFileError, match="recompressed"):
        pl.load(tmp_path / "packed.plm")


def test_damaged_bytes_are_refused_or_change_nothing(tmp_path):
    model, path = pl.GaussianNB().fit(NUMBERS, LABELS), tmp_path / "model.plm"
    pl.save(model, path)
    sound, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for at in random.integers(len(sound), size=300):
        damaged = bytearray(sound)
        damaged[at] ^= 1 << random.integers(8)
        path.write_bytes(damaged if at % 5 else damaged[:at])
        try:
            assert_same(pl.load(path), model)
        except pl.ModelFileError:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    "change",
    [
        lambda shapes: shapes.popitem(),
        lambda shapes: shapes.update(more=[1]),
        lambda shapes: shapes.update(dict.fromkeys(shapes, (-1,))),
        lambda shapes: shapes.update(dict.fromkeys(shapes, ("x", 10**12))),
    ],
)
def test_a_pack_must_hold_just_its_arrays(change, tmp_path):
    pl.save(fitted("RandomForestRegressor")[0], tmp_path / "forest.plm")
    rewritten(tmp_path / "forest.plm", lambda manifest, _: change(manifest["packs"]["pack-0.npy"]))
    with pytest.raises(pl.ModelFileError):
        pl.load(tmp_path / "forest.plm")
