"""Decision trees, random forests and AdaBoost.

decision_tree        start here; the greedy search itself is in ``growing/splits``
forest, bootstrap    the mean of many trees, each grown on its own sample
adaboost, voting     a vote of small trees, each grown on the mistakes of the last
base, answers        the parameters and the methods that trees and forests share
structure, export    the fitted tree, and its rules as text
routing, descent     how rows find their leaves
"""

from plainlearn.trees.adaboost import AdaBoostClassifier
from plainlearn.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from plainlearn.trees.export import export_graphviz, export_text, plot_tree
from plainlearn.trees.forest import RandomForestClassifier, RandomForestRegressor
from plainlearn.trees.structure import Tree

__all__ = [
    "AdaBoostClassifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Tree",
    "export_graphviz",
    "export_text",
    "plot_tree",
]
