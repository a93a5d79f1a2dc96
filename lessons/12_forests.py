# %% [markdown]
# # Random forests
#
# Ask a crowd to guess the weight of an ox, and the average beats most of the guessers, because
# their errors cancel. A deep tree is such a guesser: right on average, but erratic. A forest makes
# a crowd of them, and takes care that they do not all make the same mistake.
#
# **You need:** variance and correlation ([lesson 3](03_probability.py)), and
# [decision trees](11_trees.py).

# %%
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from sklearn.datasets import load_digits, make_moons
from sklearn.model_selection import train_test_split

from plainlearn import RandomForestClassifier, plot

rng = np.random.default_rng(0)
X, y = make_moons(1300, noise=0.3, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=300, random_state=0)

# %% [markdown]
# ## The idea
#
# Fix one query. A tree's answer there depends on the luck of its training rows; say that it has
# variance $\sigma^2$, and that any two trees have correlation $\rho$. The variance of a sum of $B$
# answers has $B$ terms of $\sigma^2$, and $B(B - 1)$ covariances of $\rho\sigma^2$. Dividing by
# $B^2$, their mean has variance
#
# $$\rho\, \sigma^2 + \frac{1 - \rho}{B}\, \sigma^2.$$
#
# More trees wipe out the second term, so adding trees does not overfit. The first term stays,
# however many we add. To shrink it we must make the trees *differ*, and a forest has two ways.
#
# 1. **Different rows.** Each tree gets a *bootstrap sample*: $n$ rows drawn from our $n$, with
#    repeats. Averaging over such samples is called *bagging*.
# 2. **Different columns.** Each split may choose among only a few random columns, usually
#    $\sqrt d$ of them. Otherwise every tree would open with the same strong question.
#
# ## From scratch
#
# The tree is the last lesson's, with running totals, for classes 0 and 1. A side with $m$ rows, $a$
# of them in class 1, has $m\,G = 2a(1 - a/m)$. The one new thing in it is the draw of columns.


# %%
def best_cut(column, y):
    order = np.argsort(column)
    x, left, sizes = column[order], y[order].cumsum()[:-1], np.arange(1, len(y))
    right = y.sum() - left
    mixed = left * (1 - left / sizes) + right * (1 - right / sizes[::-1])
    mixed[x[:-1] == x[1:]] = np.inf  # no cut can part equal values
    i = mixed.argmin()
    return mixed[i], (x[i] + x[i + 1]) / 2


def grow(X, y):
    if y.min() == y.max():
        return y[0]
    columns = rng.permutation(X.shape[1])[: int(np.sqrt(X.shape[1]))]
    (mixed, threshold), j = min((best_cut(X[:, j], y), j) for j in columns)
    if mixed == np.inf:
        return y.mean()
    yes = X[:, j] <= threshold
    return j, threshold, grow(X[yes], y[yes]), grow(X[~yes], y[~yes])


def ask(node, X):
    if not isinstance(node, tuple):
        return node
    j, threshold, if_yes, if_no = node
    return np.where(X[:, j] <= threshold, ask(if_yes, X), ask(if_no, X))


# %% [markdown]
# The forest itself is two lines.


# %%
def grow_forest(X, y, samples):
    return [grow(X[rows], y[rows]) for rows in samples]


def vote(trees, X):
    return np.mean([ask(tree, X) for tree in trees], axis=0)


trees = grow_forest(X_train, y_train, samples=rng.integers(300, size=(60, 300)))

across, up = np.meshgrid(np.linspace(-2, 3, 90), np.linspace(-1.5, 2, 70))
plane = np.column_stack([across.ravel(), up.ravel()])
blend = LinearSegmentedColormap.from_list("blend", [plot.COLOURS[0], "white", plot.COLOURS[1]])
crowds = {"One tree": trees[:1], "Another": trees[1:2], "All 60": trees}
fig, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
for ax, (title, crowd) in zip(axes, crowds.items(), strict=True):
    shares = vote(crowd, plane).reshape(across.shape)
    plot.points(X_train, y_train, ax=ax)
    shade = ax.pcolormesh(across, up, shares, cmap=blend, alpha=0.4, zorder=0)
    ax.set_title(f"{title}: {np.mean(vote(crowd, X_test).round() == y_test):.0%} of new rows right")
fig.colorbar(shade, label="share of the vote for class 1")
plt.show()

# %% [markdown]
# Each tree has its own slivers and is sure of all of them. In the crowd they fade, and doubt is
# left where the classes really do overlap.
#
# ## The package agrees
#
# Two random forests are never quite alike, so we ask only that they nearly always choose the same
# class. But with a single column there are no columns to draw, and if we borrow the package's
# bootstrap samples we must get its very answers.

# %%
forest = RandomForestClassifier(60, oob_score=True, random_state=0).fit(X_train, y_train)
assert np.mean(forest.predict(X_test) == vote(trees, X_test).round()) > 0.95

narrow = RandomForestClassifier(10, random_state=0).fit(X_train[:, :1], y_train)
twin = grow_forest(X_train[:, :1], y_train, narrow.estimators_samples_)
assert np.allclose(narrow.predict_proba(X_test[:, :1])[:, 1], vote(twin, X_test[:, :1]))

# %% [markdown]
# Drawing columns needs more than two of them to show its worth, so here are handwritten digits,
# with 64 pixels each. A tree that is denied most columns is worse alone, and better in company.

# %%
pixels, digit = load_digits(return_X_y=True)
seen, new, seen_digit, new_digit = train_test_split(pixels, digit, train_size=600, random_state=0)

fig, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
for columns, colour, style in zip([64, 8], plot.COLOURS, ["--", "-"], strict=False):
    model = RandomForestClassifier(60, max_features=columns, random_state=0).fit(seen, seen_digit)
    votes = np.cumsum([tree.predict_proba(new) for tree in model.estimators_], axis=0)
    errors = (votes.argmax(axis=2) != new_digit).mean(axis=1)
    ax.plot(range(1, 61), errors, style, color=colour, label=f"{columns} columns at each split")
    print(f"{columns:2} columns: one tree gets {errors[0]:.0%} wrong, 60 trees {errors[-1]:.0%}")
ax.set(xlabel="trees", ylabel="error on new digits", ylim=(0, None))
ax.legend()
plt.show()

# %% [markdown]
# ## A test for free
#
# A row escapes one draw with chance $1 - 1/n$, and all $n$ draws with chance
# $(1 - 1/n)^n \approx 1/e$, or 37%. So each row is new to about a third of the trees: it is *out
# of their bag*. Let only those trees vote on it, and we have an honest score with no rows set
# aside.

# %%
print(f"training rows: {forest.score(X_train, y_train):.0%}")
print(f"out of bag:    {forest.oob_score_:.0%}")
print(f"new rows:      {forest.score(X_test, y_test):.0%}")

# %% [markdown]
# ## Where it fails
#
# Averaging removes only the errors that differ. No tree can follow a trend beyond its data, so no
# forest can.
#
# Nor can anyone read 60 trees. The usual summary, `feature_importances_`, adds up the impurity that
# each column removed, and it flatters columns with many values, which offer more chances of a
# lucky split. Here a yes-or-no column holds all the signal, and two others are pure noise:

# %%
signal = rng.integers(2, size=500)
target = np.where(rng.random(500) < 0.8, signal, 1 - signal)
table = np.column_stack([signal, rng.integers(2, size=500), rng.random(500)])
importances = RandomForestClassifier(60, random_state=0).fit(table, target).feature_importances_

columns = ["signal, 2 values", "noise, 2 values", "noise, 500 values"]
plot.bars(columns, importances, label="share of the impurity removed")
plt.show()

# %% [markdown]
# A fairer test shuffles one column of held-out rows, and sees how far the score falls. That is
# scikit-learn's `permutation_importance`, which takes the package's models.
#
# ## Why the package is fast
#
# The columns are ranked once, and all trees share the ranks. A bootstrap sample is never copied:
# a row drawn twice is one row of weight 2, so each tree searches only the 63% of rows that it
# drew. The trees grow on all cores. See [trees/forest.py](../src/plainlearn/trees/forest.py).
#
# To predict, a whole block of rows steps down a tree together, so that the processor need not wait
# for one row's next node before fetching another's. See
# [trees/descent.py](../src/plainlearn/trees/descent.py).
#
# ## Exercise
#
# Write the out-of-bag vote for one row: the mean answer of the trees that did not draw it.


# %% tags=["exercise"]
def out_of_bag_vote(row, answers, samples):
    """answers[b] is tree b's probability of class 1 for this row; samples[b] the rows it drew."""
    return None  # your code here


# %% tags=["check"]
row = np.abs(forest.oob_decision_function_[:, 1] - 0.4).argmin()  # a disputed row
expected = forest.oob_decision_function_[row, 1]
answers = np.array([tree.predict_proba(X_train[[row]])[0, 1] for tree in forest.estimators_])
answer = out_of_bag_vote(row, answers, np.array(forest.estimators_samples_))

if answer is None:
    print("Your turn: fill in out_of_bag_vote, then run this check again.")
elif np.allclose(answer, expected):
    print(f"Correct: the trees that never saw this row give class 1 {expected:.0%} of the vote.")
elif np.allclose(answer, answers.mean()):
    print("Not yet: that is the vote of all the trees. Leave out those that drew the row.")
elif np.allclose(answer, y_train[row]):
    print("Nearly: those are the trees that did draw the row. Ask the others.")
else:
    print(f"Not yet: expected {expected:.3f}. Divide by the number of trees that may vote.")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def out_of_bag_vote(row, answers, samples):
#     never_drew_it = (samples != row).all(axis=1)
#     return answers[never_drew_it].mean()
# ```
#
# </details>
#
# ## Sources
#
# - L. Breiman (1996), "Bagging predictors", *Machine Learning* 24(2).
# - L. Breiman (2001), "Random forests", *Machine Learning* 45(1).
# - C. Strobl, A.-L. Boulesteix, A. Zeileis and T. Hothorn (2007), "Bias in random forest variable
#   importance measures: illustrations, sources and a solution", *BMC Bioinformatics* 8.
