# %% [markdown]
# # Nearest neighbours
#
# To guess the rent of a flat, you would look up a few flats like it and see what they cost. That
# is the whole algorithm. It makes a good first model because nothing is hidden, and yet it raises
# the questions that every later model must answer: what does *alike* mean, and how closely should
# we trust the examples?
#
# **You need:** the length of a vector ([lesson 1](01_linear_algebra.py)), and columns in
# comparable units ([lesson 4](04_loading_and_scaling.py)).

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

from plainlearn import KNeighborsClassifier, plot

rng = np.random.default_rng(0)
X, y = make_moons(1200, noise=0.35, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=200, random_state=0)

# %% [markdown]
# ## The idea
#
# We have rows $x_1, \dots, x_n$, each with $d$ columns and a class $y_i$. A new row $q$, the
# *query*, arrives without a class. If we knew $P(c \mid q)$, the chance of each class $c$ at that
# spot, we would name the likeliest, and no rule could do better.
#
# We could estimate that chance by counting, if many rows lay exactly at $q$. None does. So we
# assume that the chance changes little over a short distance, and count the $k$ nearest rows:
#
# $$\|q - x\| = \sqrt{\sum_{j=1}^{d} (q_j - x_j)^2}, \qquad
# P(c \mid q) \approx \frac{\text{neighbours of class } c}{k}.$$
#
# This estimate errs in two ways. A share of only $k$ votes is noisy, with a standard deviation of
# up to $1 / (2\sqrt{k})$, so $k$ should be large. But a large $k$ reaches far from $q$, to where
# the chance is different, so $k$ should be small. Good values lie between.

# %%
query = np.array([0.4, 0.3])
reach = np.sort(np.linalg.norm(X_train - query, axis=1))[14]

ax = plot.points(X_train, y_train)
ax.plot(*query, "k*", markersize=14)
ax.add_patch(plt.Circle(query, reach, fill=False))
ax.set(aspect="equal", title="The 15 rows nearest to the star decide its class")
plt.show()

# %% [markdown]
# ## From scratch
#
# There is no training. All the work happens when a query arrives: measure, sort, count.


# %%
def squared_distances(queries, X):
    """One row for each query, one column for each training row."""
    differences = queries[:, None, :] - X[None, :, :]
    return (differences**2).sum(axis=2)  # a square root would not change the order


def nearest_rows(queries, X, k):
    order = np.argsort(squared_distances(queries, X), axis=1, kind="stable")
    return order[:, :k]


def class_shares(queries, X, y, k):
    votes = y[nearest_rows(queries, X, k)]
    return np.column_stack([(votes == c).mean(axis=1) for c in range(y.max() + 1)])


def predict(queries, X, y, k):
    return class_shares(queries, X, y, k).argmax(axis=1)


print(f"accuracy on new rows: {np.mean(predict(X_test, X_train, y_train, 15) == y_test):.0%}")

# %% [markdown]
# In `squared_distances`, `None` adds an axis of length 1, which NumPy stretches to match the other
# array. This *broadcasting* pairs every query with every row, with no loop.
#
# ## The package agrees
#
# It finds the same neighbours in the same order, and so gives the same answers.

# %%
model = KNeighborsClassifier(n_neighbors=15).fit(X_train, y_train)

assert np.array_equal(model.kneighbors(X_test)[1], nearest_rows(X_test, X_train, 15))
assert np.allclose(model.predict_proba(X_test), class_shares(X_test, X_train, y_train, 15))

# %% [markdown]
# Now we can colour the plane by the predicted class, and watch what $k$ does.

# %%
fig, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
for ax, k in zip(axes, [1, 15, 151], strict=True):
    model = KNeighborsClassifier(n_neighbors=k).fit(X_train, y_train)
    seen, new = model.score(X_train, y_train), model.score(X_test, y_test)
    plot.decision_regions(model, X_train, y_train, ax=ax)
    ax.set_title(f"k = {k}")
    print(f"k = {k:3}: {seen:4.0%} right on the training rows, {new:.0%} on new rows")
plt.show()

# %% [markdown]
# With $k = 1$ every training row is its own nearest neighbour, so the training score is perfect
# and means nothing. The model has drawn an island round each stray point: it *overfits*. With
# $k = 151$ it cannot even follow the bend: it *underfits*. Only rows that the model has not seen
# can tell us which $k$ is best.
#
# ## Where it fails
#
# Distance adds up every column, useful or not. Let us add columns of pure noise, no larger than
# the real ones.

# %%
noise = rng.normal(scale=X.std(), size=(len(X), 200))
counts, scores = [0, 2, 5, 10, 20, 50, 100, 200], []
for count in counts:
    wide_train = np.hstack([X_train, noise[:200, :count]])
    wide_test = np.hstack([X_test, noise[200:, :count]])
    scores.append(KNeighborsClassifier(15).fit(wide_train, y_train).score(wide_test, y_test))
print(f"no noise: {scores[0]:.0%} right; 200 columns of noise: {scores[-1]:.0%}")

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.plot(counts, scores, "o-", color=plot.COLOURS[0])
left.set(xlabel="columns of noise", ylabel="accuracy", title="Noise drowns the useful columns")
for d, colour in zip([2, 20, 200], plot.COLOURS, strict=False):
    distances = np.linalg.norm(noise[1:, :d] - noise[0, :d], axis=1)
    right.hist(distances / distances.mean(), 30, color=colour, alpha=0.7, label=f"{d} columns")
right.set(xlabel="distance / mean distance", ylabel="rows", title="All rows become equally far")
right.legend()
plt.show()

# %% [markdown]
# The right-hand picture shows why. A sum of many independent terms stays close to its average, so
# with many columns the nearest row is hardly nearer than the farthest. This is one face of the
# *curse of dimensionality*. The cure is to drop or combine columns first, or to use a model that
# learns which ones matter.
#
# ## Why the package is fast
#
# **With few columns, it skips most rows.** A *k-d tree* sorts the rows into nested boxes. If a box
# is farther away than the $k$-th best row so far, so is everything in it, and it is never opened.
# See [neighbors/kdtree.py](../src/plainlearn/neighbors/kdtree.py).
#
# **With many columns, it measures roughly first.** Every box is then close to the query, and all
# rows must be measured. Multiplying out the square turns that into dot products, which processors
# do very quickly:
#
# $$\|q - x\|^2 = \|q\|^2 + \|x\|^2 - 2\, q \cdot x.$$
#
# But this subtracts large numbers to get a small one. Here are two times, 3 seconds apart:

# %%
q, x = 1_700_000_000.0, 1_700_000_003.0
print("by differences:", (q - x) ** 2)
print("by products:   ", q * q + x * x - 2 * q * x)

# %% [markdown]
# So the package centres the data, and uses products only to rule out rows that are too far
# whatever the rounding did. The few that remain are measured by differences, so the shortcut never
# changes the answer. See [neighbors/brute.py](../src/plainlearn/neighbors/brute.py).
#
# **With sparse rows, such as word counts, it looks words up.** Only the columns that two rows share
# add to $q \cdot x$, so it keeps for each column a list of the rows that use it, like the index of
# a book. See [neighbors/inverted.py](../src/plainlearn/neighbors/inverted.py).
#
# ## Exercise
#
# A very close neighbour deserves more say than one at the edge of the circle. Give each neighbour
# a vote of $1 / \text{distance}$, and return the share of the vote that goes to class 1.


# %% tags=["exercise"]
def weighted_share(distances, classes):
    """Both arrays hold one entry for each neighbour. Classes are 0 or 1; no distance is 0."""
    return None  # your code here


# %% tags=["check"]
model = KNeighborsClassifier(15, weights="distance").fit(X_train, y_train)
(distances,), (rows,) = model.kneighbors([query])
expected = model.predict_proba([query])[0, 1]
answer = weighted_share(distances, y_train[rows])

if answer is None:
    print("Your turn: fill in weighted_share, then run this check again.")
elif np.ndim(answer) != 0:
    print("Not yet: return one number, the share of class 1.")
elif np.isclose(answer, expected):
    print(f"Correct: class 1 gets {expected:.0%} of the vote at the star.")
elif np.isclose(answer, y_train[rows].mean()):
    print("Not yet: that is the plain vote, in which every neighbour counts the same.")
elif answer > 1:
    print("Nearly: a share is at most 1. Divide by the total of all the votes.")
else:
    print(f"Not yet: you have {answer:.3f}, not {expected:.3f}. Do nearer rows get larger votes?")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def weighted_share(distances, classes):
#     votes = 1 / distances
#     return votes[classes == 1].sum() / votes.sum()
# ```
#
# This is what `weights="distance"` does. Far neighbours fade out, so the choice of $k$ matters
# less.
#
# </details>
#
# ## Sources
#
# - T. Cover and P. Hart (1967), "Nearest neighbor pattern classification", *IEEE Transactions on
#   Information Theory* 13(1). With endless data, one neighbour errs at most twice as often as the
#   best possible rule.
# - J. Friedman, J. Bentley and R. Finkel (1977), "An algorithm for finding best matches in
#   logarithmic expected time", *ACM Transactions on Mathematical Software* 3(3).
