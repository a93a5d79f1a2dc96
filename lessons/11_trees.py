# %% [markdown]
# # Decision trees
#
# In a game of twenty questions, you ask whatever will narrow things down most, and let the answer
# choose your next question. A decision tree plays that game with the columns of a table. It needs
# no scaling and no gradient, and you can read what it has learned aloud.
#
# **You need:** probabilities as shares ([lesson 3](03_probability.py)), and a function that calls
# itself.

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine, make_moons
from sklearn.model_selection import train_test_split

from plainlearn import DecisionTreeClassifier, DecisionTreeRegressor, plot

rng = np.random.default_rng(0)
wine = load_wine()
X, y, names = wine.data[:, [0, 6]], wine.target, ["alcohol", "flavanoids"]
grapes = ["grape 0", "grape 1", "grape 2"]

# %% [markdown]
# ## The idea
#
# Every question has the form "is column $j$ at most $s$?", and splits a group of rows in two. A
# good question leaves groups that are nearly all one class. So we need a measure of how mixed a
# group is.
#
# Let $p_c$ be the share of class $c$. Draw two rows at random, putting the first back. They are
# both of class $c$ with chance $p_c^2$, so the chance that they differ is
#
# $$G = 1 - \sum_c p_c^2.$$
#
# This is the *Gini impurity*: 0 for a pure group, and $\frac12$ for an even mix of two classes. A
# split is judged by the impurity that it leaves, with each side counted by its size:
#
# $$\frac{n_\text{left}\, G_\text{left} + n_\text{right}\, G_\text{right}}{n}.$$
#
# Only thresholds between neighbouring values can differ in effect, so we can simply try them all.


# %%
def gini(y):
    return 1 - ((np.bincount(y) / len(y)) ** 2).sum()


def splits(column, y):
    """Each threshold worth trying, with the impurity that it leaves."""
    values = np.unique(column)
    for threshold in (values[:-1] + values[1:]) / 2:
        left, right = y[column <= threshold], y[column > threshold]
        yield (len(left) * gini(left) + len(right) * gini(right)) / len(y), threshold


fig, axes = plt.subplots(1, 2, figsize=(10, 3.4), sharey=True, layout="constrained")
for j, ax in enumerate(axes):
    impurities, thresholds = np.transpose(list(splits(X[:, j], y)))
    ax.plot(thresholds, impurities, color=plot.COLOURS[0])
    ax.axhline(gini(y), color="grey", linestyle=":", label="before the split")
    ax.plot(thresholds[impurities.argmin()], impurities.min(), "ko", label="best for this column")
    ax.set_xlabel(f"threshold on {names[j]}")
axes[0].set_ylabel("impurity that remains")
axes[0].legend()
fig.suptitle("Every first question that we could ask about three kinds of wine")
plt.show()

# %% [markdown]
# ## From scratch
#
# Take the best question, then treat each side as a new, smaller problem. Stop when a group is pure
# or the tree is deep enough. Such a group is a *leaf*, and answers with its commonest class.


# %%
def grow(X, y, depth):
    options = [(mixed, j, s) for j in range(X.shape[1]) for mixed, s in splits(X[:, j], y)]
    if depth == 0 or gini(y) == 0 or not options:
        return np.bincount(y).argmax()
    _, j, threshold = min(options)
    yes = X[:, j] <= threshold
    return j, threshold, grow(X[yes], y[yes], depth - 1), grow(X[~yes], y[~yes], depth - 1)


def predict(node, x):
    while isinstance(node, tuple):
        j, threshold, if_yes, if_no = node
        node = if_yes if x[j] <= threshold else if_no
    return node


root = grow(X, y, depth=2)
print(f"first question: is {names[root[0]]} at most {root[1]:.2f}?")

# %% [markdown]
# ## The package agrees
#
# We compare them all over the plane, and not only on the training rows.

# %%
model = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
anywhere = rng.uniform(X.min(axis=0), X.max(axis=0), size=(2000, 2))
assert np.array_equal(model.predict(anywhere), [predict(root, x) for x in anywhere])

fig, (left, right) = plt.subplots(1, 2, figsize=(12, 4.2), layout="constrained")
plot.tree(model, feature_names=names, class_names=grapes, ax=left)
plot.decision_regions(model, X, y, names=names, class_names=grapes, ax=right)
right.set_title(f"Each leaf is a box: {model.score(X, y):.0%} right")
plt.show()

# %% [markdown]
# To predict an amount, use the variance of $y$ as the impurity, and let each leaf answer with its
# mean. That is `DecisionTreeRegressor`.
#
# ## Where it fails
#
# **Left alone, it learns the noise.** A tree goes on until every leaf is pure, even if a leaf holds
# one stray row. Limit `max_depth` or `min_samples_leaf`.
#
# **It is made of flat steps.** A slanting boundary becomes a staircase, and a trend stops dead at
# the edge of the training data.

# %%
moons, moon = make_moons(1000, noise=0.35, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(moons, moon, train_size=300, random_state=0)
depths = range(1, 15)
trees = [DecisionTreeClassifier(max_depth=d, random_state=0).fit(X_train, y_train) for d in depths]

fig, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
plot.decision_regions(trees[-1], X_train, y_train, ax=axes[0]).set_title("A deep tree")
seen = [tree.score(X_train, y_train) for tree in trees]
new = [tree.score(X_test, y_test) for tree in trees]
axes[1].plot(depths, seen, color=plot.COLOURS[0], label="training rows")
axes[1].plot(depths, new, "--", color=plot.COLOURS[1], label="new rows")
axes[1].set(xlabel="max_depth", ylabel="accuracy", title="Deeper is not always better")
axes[1].legend()

years = np.arange(30.0)[:, None]
sales = 2 * years[:, 0] + rng.normal(scale=2, size=30)
trend = DecisionTreeRegressor(max_depth=3).fit(years[:20], sales[:20])
plot.fitted_curve(trend, years, sales, names=["year", "sales"], ax=axes[2])
axes[2].set_title("Trained on the first 20 years")
plt.show()

# %% [markdown]
# Trees are also *greedy* and *unstable*. The best question now need not lead to the best tree, and
# a few different rows can change the first question, and so all that follow. The
# [next lesson](12_forests.py) turns that instability into a strength.
#
# ## Why the package is fast
#
# We recounted both sides for every threshold, which is $n^2$ work. With the rows in order, moving
# the threshold moves one row across, so running totals give every count at once:

# %%
order = np.argsort(X[:, 0])
on_left = np.eye(3)[y[order]].cumsum(axis=0)[:-1]  # the class counts left of each cut
on_right = np.bincount(y) - on_left
purity = sum((side**2).sum(axis=1) / side.sum(axis=1) for side in [on_left, on_right])
is_gap = np.diff(X[order, 0]) > 0
assert np.allclose(1 - purity[is_gap] / len(y), [mixed for mixed, _ in splits(X[:, 0], y)])

# %% [markdown]
# That leaves the sorting, and the package avoids most of it. It replaces each value by its *rank*,
# once for the whole tree ([ranks.py](../src/plainlearn/trees/growing/ranks.py)). A node counts its
# rows into bins of ranks, and sorts only those bins that could still hide a better cut
# ([cuts.py](../src/plainlearn/trees/growing/cuts.py)). The cut that it finds is exactly the best.
# The loop over nodes and columns is in [splits.py](../src/plainlearn/trees/growing/splits.py).
#
# ## Exercise
#
# Another impurity is *entropy*, $-\sum_c p_c \log_2 p_c$: on average, the yes-or-no questions
# still needed to learn a row's class. Write it. A class with no rows adds nothing.


# %% tags=["exercise"]
def entropy(y):
    """y holds one class number for each row."""
    return None  # your code here


# %% tags=["check"]
expected = DecisionTreeClassifier(criterion="entropy").fit(X, y).tree_.impurity[0]
with np.errstate(all="ignore"):
    answer, with_gap = entropy(y), entropy(np.array([0, 0, 2, 2]))

if answer is None:
    print("Your turn: fill in entropy, then run this check again.")
elif np.allclose(answer, expected * np.log(2)):
    print("Nearly: use the logarithm to base 2, np.log2.")
elif not np.allclose(answer, expected):
    print(f"Not yet: the wines should give {expected:.3f}. Use shares, and mind the minus sign.")
elif np.isclose(with_gap, 1):
    print(f"Correct: a wine's grape holds {expected:.2f} bits of surprise.")
else:
    print("Nearly: [0, 0, 2, 2] should give 1. Leave out the classes whose share is 0.")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def entropy(y):
#     shares = np.unique(y, return_counts=True)[1] / len(y)
#     return -(shares * np.log2(shares)).sum()
# ```
#
# The fall in entropy at a split is called its *information gain*.
#
# </details>
#
# ## Sources
#
# - L. Breiman, J. Friedman, R. Olshen and C. Stone (1984), *Classification and Regression Trees*.
# - J. R. Quinlan (1986), "Induction of decision trees", *Machine Learning* 1(1).
