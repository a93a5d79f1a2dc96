"""Run scikit-learn's own installed tests with our classes swapped in.

    python tests/scikit_learn_suite.py [WORD ...] [-- PYTEST OPTIONS]

Words choose test modules by name. Only tests that mention a swapped class run. Many fail on
purpose: scikit_learn_differences.toml gives the cause of each, where the error itself does not.
Any failure with no known cause is named at the end.
"""

import inspect
import os
import re
import sys
import tomllib
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path

import pytest

import plainlearn

SWAPPED = {
    "cluster": ["KMeans"],
    "decomposition": ["PCA"],
    "discriminant_analysis": ["LinearDiscriminantAnalysis"],
    "ensemble": ["AdaBoostClassifier", "RandomForestClassifier", "RandomForestRegressor"],
    "linear_model": ["LinearRegression", "LogisticRegression", "Perceptron", "Ridge"],
    "naive_bayes": ["BernoulliNB", "GaussianNB", "MultinomialNB"],
    "neighbors": ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"],
    "neural_network": ["MLPClassifier", "MLPRegressor"],
    "preprocessing": ["PolynomialFeatures", "StandardScaler"],
    "svm": ["LinearSVC", "SVC"],
    "tree": ["DecisionTreeClassifier", "DecisionTreeRegressor", "export_text"],
}
# Each test module, and the package whose classes it is about.
MODULES = {
    "cluster.tests.test_k_means": "cluster",
    "decomposition.tests.test_pca": "decomposition",
    "ensemble.tests.test_forest": "ensemble",
    "ensemble.tests.test_weight_boosting": "ensemble",
    "linear_model.tests.test_base": "linear_model",
    "linear_model.tests.test_logistic": "linear_model",
    "linear_model.tests.test_perceptron": "linear_model",
    "linear_model.tests.test_ridge": "linear_model",
    "neighbors.tests.test_neighbors": "neighbors",
    "neural_network.tests.test_mlp": "neural_network",
    "preprocessing.tests.test_data": "preprocessing",
    "preprocessing.tests.test_polynomial": "preprocessing",
    "svm.tests.test_svm": "svm",
    "tests.test_discriminant_analysis": "discriminant_analysis",
    "tests.test_naive_bayes": "naive_bayes",
    "tree.tests.test_tree": "tree",
}
CAUSES = {
    "private or absent attribute": r"AttributeError",
    "wording of a message": r"Regex pattern did not match|matching the regex",
    "parameter not offered": r"InvalidParameterError|unexpected keyword|Invalid parameter",
}
DIFFERENCES = tomllib.loads(
    Path(__file__).with_name("scikit_learn_differences.toml").read_text("utf-8")
)
TRACED = {test for tests in DIFFERENCES.values() for test in tests}


def mentions(value, depth=3):
    """The text of a test, and of the module's helpers and tables that it uses."""
    if not inspect.isfunction(value):
        return repr(value)
    text = inspect.getsource(inspect.unwrap(value)).split("def ", 1)[-1]
    known = inspect.unwrap(value).__globals__
    used = [known[name] for name in set(re.findall(r"\w+", text)) & set(known)] if depth else []
    helpers = [
        one for one in used if getattr(one, "__module__", value.__module__) == value.__module__
    ]
    return text + "".join(mentions(one, depth - 1) for one in helpers if not inspect.ismodule(one))


class Swap:
    """A pytest plugin: swaps the classes, picks the tests that use them, and counts outcomes."""

    def __init__(self, packages):
        self.names = [name for package in packages for name in SWAPPED[package]]
        self.outcomes = defaultdict(Counter)
        self.untraced = set()
        self.while_importing = pytest.MonkeyPatch()
        for package in packages:
            public = import_module(f"sklearn.{package}")
            for name in SWAPPED[package]:
                # Some tests import from private modules, which other models need back afterwards.
                home = import_module(getattr(public, name).__module__)
                if home is not public:
                    self.while_importing.setattr(home, name, getattr(plainlearn, name))
                setattr(public, name, getattr(plainlearn, name))

    def pytest_collection_modifyitems(self, items):
        self.while_importing.undo()
        ours = re.compile(rf"\b({'|'.join(self.names)})\b")
        theirs = re.compile(r"\b(Extra\w*Tree|RandomTrees|MiniBatch|Radius)|(CV|Regressor|NB)\b")

        def is_about_ours(item):
            arguments = repr(getattr(getattr(item, "callspec", None), "params", ""))
            if ours.search(arguments) or theirs.search(arguments):
                return ours.search(arguments)
            return ours.search(mentions(item.function))

        items[:] = filter(is_about_ours, items)

    def pytest_runtest_logreport(self, report):
        module = report.nodeid.partition("::")[0].rpartition("/")[2]
        if report.failed:
            error = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
            test = report.nodeid.partition("[")[0].rpartition("/")[2]
            causes = (cause for cause, sign in CAUSES.items() if re.search(sign, error))
            cause = next(causes, "a listed difference" if test in TRACED else "untraced")
            self.outcomes[module][cause] += 1
            if cause == "untraced":
                self.untraced.add(test)
        elif report.passed and report.when == "call":
            self.outcomes[module]["passed"] += 1


def main(arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    words, options = arguments[:split] or [""], arguments[split + 1 :]
    modules = [module for module in MODULES if any(word in module for word in words)]
    swap = Swap({MODULES[module] for module in modules})
    root = import_module("sklearn").__path__[0]
    files = [f"{root}/{module.replace('.', '/')}.py" for module in modules]
    quiet = ["-q", "--tb=no", "--disable-warnings", "-p", "no:cacheprovider"]
    pytest.main(
        [*quiet, "-c", os.devnull, "--rootdir", root, "--confcutdir", root, *options, *files],
        [swap],
    )
    for module, outcomes in swap.outcomes.items():
        print(module, dict(outcomes.most_common()))
    print("In all:", dict(sum(swap.outcomes.values(), Counter()).most_common()))
    print("Untraced:", *sorted(swap.untraced) or ["none"], sep="\n  ")


if __name__ == "__main__":
    main(sys.argv[1:])
