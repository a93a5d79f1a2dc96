"""Saving and loading a forest, against scikit-learn's forest in a joblib file."""

import tempfile
from pathlib import Path

from benchmarks.race import OURS, SKLEARN, Race, workload


def _race(timed):
    import joblib
    from sklearn.datasets import make_classification
    from sklearn.ensemble import RandomForestClassifier

    import plainlearn

    X, y = make_classification(25_000, 20, n_informative=10, flip_y=0.1, random_state=0)
    ours = plainlearn.RandomForestClassifier(random_state=0).fit(X[5000:], y[5000:])
    theirs = RandomForestClassifier(random_state=0, n_jobs=-1).fit(X[5000:], y[5000:])
    folder = tempfile.TemporaryDirectory()
    our_file, their_file = Path(folder.name, "forest.plm"), Path(folder.name, "forest.joblib")

    def save_ours():
        plainlearn.save(ours, our_file)
        return OURS

    def save_theirs():
        joblib.dump(theirs, their_file)
        return SKLEARN

    loaders = {OURS: lambda: plainlearn.load(our_file), SKLEARN: lambda: joblib.load(their_file)}
    savers = {OURS: save_ours, SKLEARN: save_theirs}
    for save in savers.values():
        save()

    def accuracy(result):
        model = loaders[result]() if timed == "save" else result
        return model.score(X[:5000], y[:5000])

    runners = savers if timed == "save" else loaders
    return Race(runners, accuracy, "accuracy once loaded", slack=0.01, close=folder.cleanup)


@workload("Save a forest of 100 trees, 20k x 20 (peer: joblib.dump)")
def save():
    """Ours also reads the model back, adds checksums and waits for the disk."""
    return _race("save")


@workload("Load a forest of 100 trees, 20k x 20 (peer: joblib.load)")
def load():
    """Ours also checks the checksums, and every tree's links."""
    return _race("load")
