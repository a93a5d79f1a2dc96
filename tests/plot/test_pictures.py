import io
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import make_blobs, make_moons
from sklearn.pipeline import make_pipeline

import plainlearn
from plainlearn import plot

X, y = make_moons(80, noise=0.2, random_state=0)
x, amounts = X[:, :1], 1 + 2 * X[:, 0] + X[:, 1]
AWKWARD = ["_costs $5 or $10", r"$\frac$ <b>"]
labels = np.array(AWKWARD)[y]


def descent():
    return plainlearn.GDRegressor(learning_rate=0.3, max_iter=50, tol=None).fit(x, amounts)


def kmeans():
    return plainlearn.KMeans(3, init=X[:3]).fit(X)


def diagnosis():
    return plainlearn.diagnose(plainlearn.Ridge(), X, amounts, cv=2, goal=0.1)


PICTURES = {
    "loss_history": lambda: [descent()],
    "cost_surface": lambda: [descent(), x, amounts],
    "fitted_curve": lambda: [descent(), x, amounts],
    "decision_regions": lambda: [plainlearn.SVC().fit(X, y), X, y],
    "tree": lambda: [plainlearn.DecisionTreeRegressor().fit(X, amounts)],
    "kmeans_steps": lambda: [kmeans(), X],
    "elbow": lambda: [plainlearn.elbow(X, 4)],
    "explained_variance": lambda: [plainlearn.PCA().fit(X)],
    "projection": lambda: [plainlearn.LinearDiscriminantAnalysis().fit(X, y), X, y],
    "image_grid": lambda: [X.reshape(10, 16)],
    "learning_curve": lambda: [diagnosis()],
    "validation_curve": lambda: [diagnosis()],
    "density_contours": lambda: [plainlearn.GaussianAnomalyDetector().fit(X), X],
    "points": lambda: [X, amounts],
    "confusion_matrix": lambda: [y, y[::-1]],
    "residuals": lambda: [amounts, X[:, 0]],
    "bars": lambda: [["a", "b"], [1, 2]],
    "ranking": lambda: [plainlearn.compare(models=["lda"], folds=2)],
}


def shown_text(ax):
    """Every piece of text, as it is finally drawn."""
    svg = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return [node.text for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]


def labelled(ax, start):
    return next(one for one in ax.get_children() if str(one.get_label()).startswith(start))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PICTURES)
def test_draws_on_the_given_axes_and_changes_nothing_else(name):
    settings, ax = mpl.rcParams.copy(), Figure().add_subplot()
    assert getattr(plot, name)(*PICTURES[name](), ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.has_data() and (ax.get_xlabel() or not ax.axison)
    assert mpl.rcParams == settings and not pyplot.get_fignums()


@pytest.mark.parametrize(
    "draw",
    [
        lambda: plot.points(X, labels),
        lambda: plot.points(pd.DataFrame(X, columns=AWKWARD)),
        lambda: plot.loss_history(dict.fromkeys(AWKWARD, (2, 1))),
        lambda: plot.confusion_matrix(labels, labels),
        lambda: plot.bars(AWKWARD, [1, 2]),
        lambda: plot.image_grid(np.ones((2, 4)), labels=AWKWARD),
        lambda: plot.tree(plainlearn.DecisionTreeClassifier().fit(y[:, None], labels)),
    ],
)
def test_users_text_stays_text(draw):
    assert set(AWKWARD) <= set(shown_text(draw()))


def test_no_two_classes_look_alike():
    ax = plot.points(*make_blobs(200, centers=14, random_state=0))
    looks = {(*d.get_facecolor()[0], d.get_paths()[0].vertices.tobytes()) for d in ax.collections}
    assert len(looks) == 14


@pytest.mark.parametrize(
    "model",
    [plainlearn.LogisticRegression(), plainlearn.SVC(), plainlearn.DecisionTreeClassifier()],
)
def test_regions_have_the_colour_of_the_predicted_class(model):
    rows, classes = make_blobs(100, centers=5, cluster_std=0.4, random_state=1)
    ax = plot.decision_regions(model.fit(rows, classes), rows, classes)
    regions = [one for one in ax.collections if isinstance(one, ContourSet) and one.filled]
    inside = np.array([region.get_paths()[0].contains_points(rows) for region in regions])
    assert (np.eye(5)[model.predict(rows)] == inside.T).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_support_vectors_of_a_pipeline_are_ringed_in_the_users_units(frame):
    table = frame({"a": 1000 * X[:, 0], "b": X[:, 1]})
    model = make_pipeline(plainlearn.StandardScaler(), plainlearn.SVC()).fit(table, y)
    rings = labelled(plot.decision_regions(model, table, y), "support").get_offsets()
    np.testing.assert_array_equal(rings, table.to_numpy()[np.sort(model[-1].support_)])


def test_the_deepest_contour_holds_the_least_squares_solution():
    ax, best = plot.cost_surface(descent(), x, amounts), np.polyfit(x[:, 0], amounts, 1)[::-1]
    assert ax.collections[0].get_paths()[0].contains_point(best)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), descent().history_.path)


def test_a_solved_model_and_a_surface_in_relief():
    model = plainlearn.LinearRegression().fit(x, amounts)
    ax = plot.cost_surface(model, x, amounts, surface=True)
    height = labelled(ax, "end").get_data_3d()[2][0]
    assert height == pytest.approx(np.mean((model.predict(x) - amounts) ** 2) / 2)


def test_flagged_rows_are_ringed():
    detector = plainlearn.GaussianAnomalyDetector(contamination=0.1).fit(X)
    rings = labelled(plot.density_contours(detector, X), "flagged").get_offsets()
    np.testing.assert_array_equal(rings, X[detector.predict(X) == -1])


def test_step_zero_of_kmeans_is_the_start():
    ax = plot.kmeans_steps(kmeans(), X, step=0)
    centres = [line.get_xydata()[0] for line in ax.lines if line.get_marker() == "X"]
    np.testing.assert_array_equal(centres, X[:3])


def test_boxes_of_a_deep_tree_do_not_overlap():
    names = ["a name that goes on for far too long", "WIDE_CAPITALS_MMM"]
    model = plainlearn.DecisionTreeRegressor().fit(X, amounts)
    ax = plot.tree(model, feature_names=names, max_depth=5)
    ax.figure.draw_without_rendering()
    boxes = [
        text.get_bbox_patch().get_window_extent() for text in ax.texts if text.get_bbox_patch()
    ]
    assert len(boxes) > 40 and all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_threshold_between_years_is_not_rounded():
    model = plainlearn.DecisionTreeClassifier().fit([[2007], [2008]], [0, 1])
    assert "x1 ≤ 2007.5?" in shown_text(plot.tree(model))


def test_a_leaf_shows_every_target():
    model = plainlearn.DecisionTreeRegressor().fit([[0], [1]], [[1, 30], [2, 40]])
    boxes = {text.get_text() for text in plot.tree(model).texts}
    assert {"1\n30\n1 row", "2\n40\n1 row"} <= boxes


@pytest.mark.filterwarnings("error")
def test_constant_and_single_rows():
    assert np.ptp(plot.decision_regions(lambda X: X[:, 0] * 0, [[5, 0]], [0]).get_xlim()) > 0
    assert "1 row" in shown_text(plot.tree(plainlearn.DecisionTreeRegressor().fit([[1]], [2])))
    assert len(plot.image_grid(np.zeros((1, 2, 2, 3))).images) == 1


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: plot.points(np.ones((5, 3))), "exactly 2 columns"),
        (lambda: plot.points([[1, np.nan]]), "NaN"),
        (lambda: plot.points(X[:2], ["a", None]), "missing values"),
        (lambda: plot.points(X, y, class_names=["one"]), "2 classes"),
        (lambda: plot.loss_history(plainlearn.GaussianNB().fit(X, y)), "no history_"),
        (lambda: plot.kmeans_steps(plainlearn.KMeans(), X), "Fit it first"),
        (lambda: plot.cost_surface(descent(), x, amounts, parameters=(0, 2)), "below 2"),
        (lambda: plot.cost_surface([[0, 0], [np.inf, 1]], cost=sum), "diverge"),
        (lambda: plot.image_grid(np.ones((2, 12))), "shape="),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_figure(draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    "film",
    [
        lambda: plot.animate_descent(descent(), x, amounts, frames=3),
        lambda: plot.animate_kmeans(kmeans(), X, frames=3),
        lambda: plot.animate_perceptron(
            plainlearn.Perceptron(tol=1e-3, fit_intercept=False).fit(X, y), X, y, frames=3
        ),
    ],
)
def test_films_save_as_gifs_and_play_in_notebooks(film, tmp_path):
    film = film()
    n_artists = len(film.ax.get_children())
    film.save(tmp_path / "film.gif", dpi=40)
    with Image.open(tmp_path / "film.gif") as gif:
        assert gif.n_frames == 3
    assert len(film.ax.get_children()) == n_artists
    player = film._repr_html_()
    assert player.count("data:image/png") == 3 and "https:" not in player and "►" in player
