"""Decision trees, forests and AdaBoost."""

from benchmarks.race import INTELEX, OURS, SKLEARN, Race, workload

HELD_OUT = 20_000


def classes(n_rows, n_classes=2):
    """Training rows, and held-out rows on which to judge the answer."""
    from sklearn.datasets import make_classification

    X, y = make_classification(
        n_rows + HELD_OUT, 50, n_informative=20, n_classes=n_classes, random_state=0
    )
    return (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])


def amounts(n_rows):
    from sklearn.datasets import make_regression

    X, y = make_regression(n_rows + HELD_OUT, 20, noise=20, random_state=0)
    return (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])


def ours_and_sklearn(name, **parameters):
    from sklearn import ensemble, tree

    import plainlearn

    theirs = getattr(tree if hasattr(tree, name) else ensemble, name)(random_state=0, **parameters)
    if hasattr(theirs, "n_jobs"):
        theirs.n_jobs = -1
    return {OURS: getattr(plainlearn, name)(random_state=0, **parameters), SKLEARN: theirs}


def intelex_forest():
    from sklearnex.ensemble import RandomForestClassifier

    return RandomForestClassifier(50, n_jobs=-1, random_state=0)


def fit_race(models, data, floors, metric="held-out accuracy", slack=0.01):
    train, test = data
    runners = {name: lambda model=model: model.fit(*train) for name, model in models.items()}
    return Race(runners, lambda model: model.score(*test), metric, slack=slack, floors=floors)


def predict_race(n_rows, floors, slack):
    train, (X, y) = classes(50_000)
    X, y = X[:n_rows], y[:n_rows]
    models = ours_and_sklearn("RandomForestClassifier", n_estimators=50)
    models[INTELEX] = intelex_forest()
    fitted = {name: model.fit(*train) for name, model in models.items()}
    runners = {name: lambda model=model: model.predict(X) for name, model in fitted.items()}
    return Race(runners, lambda found: (found == y).mean(), "accuracy", slack=slack, floors=floors)


@workload("Tree fit, 100k x 50, exact")
def tree_fit():
    from snapml import DecisionTreeClassifier

    models = ours_and_sklearn("DecisionTreeClassifier")
    models["Snap ML (binned)"] = DecisionTreeClassifier(n_jobs=2, random_state=0)
    return fit_race(models, classes(100_000), {SKLEARN: 15})


@workload("Tree fit, regression, 100k x 20")
def regression_tree_fit():
    models = ours_and_sklearn("DecisionTreeRegressor")
    return fit_race(models, amounts(100_000), {SKLEARN: 2}, "held-out R²")


@workload("Forest fit, 50 trees, 50k x 50, exact")
def forest_fit():
    models = ours_and_sklearn("RandomForestClassifier", n_estimators=50)
    return fit_race(models, classes(50_000), {SKLEARN: 8})


@workload("Forest fit, 50 trees, 50k x 50, max_bins=256")
def binned_forest_fit():
    from plainlearn import RandomForestClassifier

    ours = RandomForestClassifier(50, max_bins=256, random_state=0)
    return fit_race({OURS: ours, INTELEX: intelex_forest()}, classes(50_000), {INTELEX: 2})


@workload("Forest fit, regression, 20 trees, 20k x 20")
def regression_forest_fit():
    models = ours_and_sklearn("RandomForestRegressor", n_estimators=20)
    return fit_race(models, amounts(20_000), {SKLEARN: 2}, "held-out R²")


@workload("Forest fit, 100 trees, 150 x 50")
def tiny_forest_fit():
    models = ours_and_sklearn("RandomForestClassifier")
    return fit_race(models, classes(150), {SKLEARN: 1}, slack=0.03)


@workload("Forest predict, 50 trees, 20k rows")
def forest_predict():
    return predict_race(HELD_OUT, {SKLEARN: 3, INTELEX: 2}, slack=0.01)


@workload("Forest predict, 50 trees, 1 row")
def forest_predict_one():
    return predict_race(1, {INTELEX: 5}, slack=0.0)


@workload("AdaBoost fit, 50 stumps, 50k x 50")
def adaboost_fit():
    models = ours_and_sklearn("AdaBoostClassifier")
    return fit_race(models, classes(50_000), {SKLEARN: 40}, slack=0.001)
