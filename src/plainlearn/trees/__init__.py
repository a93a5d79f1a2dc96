"""Decision trees, random forests and AdaBoost.

Start with ``decision_tree``. A fit then passes through these files:

    examples     the data, as all the trees of an ensemble share it
    ranks        each column is sorted once, and its values become ranks
    growth       grows one tree, on several threads
    splits       the greedy loop over nodes and features
    orderings    numbers, gaps and categories all become an order of the rows
    cuts         the best cut in that order
    impurity     what "best" means
    pruning      takes back the splits that gain too little
    finishing    writes the nodes out
    structure    the fitted tree

A prediction passes through ``answers``, ``routing`` and ``descent``. Only some fits need these:

    sparse_ranks, zeros    X that is mostly zero
    full_search, medians   monotonic constraints, and the absolute error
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
