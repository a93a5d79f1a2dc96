# %% [markdown]
# # Support vector machines and kernels
#
# The perceptron accepts any line that separates the classes. A support vector machine (SVM) wants
# the line down the middle of the widest empty street between them. Asking for that brings a gift:
# the same method can then draw curves of almost any shape.
#
# **You need:** projections ([lesson 1](01_linear_algebra.py)), slopes and convexity
# ([lesson 2](02_gradients.py)), and [the perceptron](09_perceptron.py).

# %%
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from sklearn.datasets import make_blobs, make_moons
from sklearn.model_selection import train_test_split

from plainlearn import SVC, plot

X, y = make_blobs(60, centers=[(-1.5, -1), (1.5, 1)], cluster_std=0.7, random_state=0)
t = 2 * y - 1

# %% [markdown]
# ## The widest street
#
# The classes are $t = \pm 1$, and a row's score is $f(x) = b + w \cdot x$. Let the street be the
# band where $f$ is between $-1$ and $1$. Walking across it, $f$ changes by $\|w\|$ for each unit of
# distance, so it is $2 / \|w\|$ wide. A wide street, or *margin*, means a short $w$.
#
# Every row should be on its own side and off the street: $t f(x) \ge 1$. Real classes overlap, so
# we let rows trespass, and charge $C$ for each unit by which they do. That charge is the *hinge
# loss*, and the whole cost is convex:
#
# $$J = \tfrac12 \|w\|^2 + C \sum_i \max\bigl(0,\; 1 - t_i f(x_i)\bigr).$$

# %%
fig, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, C in zip(axes, [100, 0.05], strict=True):
    model = SVC(kernel="linear", C=C).fit(X, t)
    plot.decision_regions(model, X, t, ax=ax)
    ax.set_title(f"C = {C}: {len(model.support_)} support vectors (ringed)")
plt.show()

# %% [markdown]
# ## The rows hold up the street
#
# At the bottom of the cost, the slope in $w$ is zero. The first term's slope is $w$. A
# trespasser's is $-C\, t_i x_i$, a row clear of the street has none, and a row just on the kerb,
# at the hinge's corner, may have anything between. So
#
# $$w = \sum_i \beta_i x_i, \qquad t_i \beta_i = \begin{cases}
# 0 & \text{clear of the street} \\ 0 \text{ to } C & \text{on the kerb} \\
# C & \text{trespassing.} \end{cases}$$
#
# Likewise, a zero slope in $b$ gives $\sum_i \beta_i = 0$. The rows with $\beta_i \ne 0$ are the
# *support vectors*. Delete all the others, and the street stays where it is.
#
# We can look for $\beta$ in place of $w$. Write $K_{ij} = x_i \cdot x_j$, and let
# $g_i = t_i - \sum_j \beta_j K_{ij}$ be the intercept that would put row $i$ exactly on its kerb.
# The three cases then say: there is a $b$ with $g_i \le b$ wherever $\beta_i$ has room to rise,
# and $g_i \ge b$ wherever it has room to fall. And that describes the top of a hill, for $g$ is the
# gradient of
#
# $$\sum_i t_i \beta_i - \tfrac12 \sum_{i,j} \beta_i \beta_j K_{ij}.$$
#
# Climbing this hill is the *dual problem*. To keep $\sum_i \beta_i = 0$, raise the $\beta_i$ with
# the largest slope and lower the $\beta_j$ with the smallest, by the same amount. Along that line
# the hill is a parabola, with its top at $(g_i - g_j) / (K_{ii} + K_{jj} - 2K_{ij})$. Repeat until
# no pair gains. This is *sequential minimal optimisation*, or SMO.
#
# ## From scratch


# %%
def fit(K, t, C, tol=1e-6):
    lower, upper = np.minimum(0, C * t), np.maximum(0, C * t)
    beta = np.zeros(len(t))
    while True:
        g = t - K @ beta
        i = np.where(beta < upper, g, -np.inf).argmax()  # the best to raise
        j = np.where(beta > lower, g, np.inf).argmin()  # the best to lower
        if g[i] - g[j] < tol:
            return beta, (g[i] + g[j]) / 2
        step = (g[i] - g[j]) / (K[i, i] + K[j, j] - 2 * K[i, j])
        step = min(step, upper[i] - beta[i], beta[j] - lower[j])
        beta[i] += step
        beta[j] -= step


beta, b = fit(X @ X.T, t, C=0.2)
w = beta @ X
print(f"w = {w.round(2)}, and the street is {2 / np.linalg.norm(w):.2f} wide")

fig, ax = plt.subplots(figsize=(6.5, 3.4), layout="constrained")
ax.axvline(1, color="grey", linestyle=":")
ax.plot(t * (b + X @ w), t * beta, "o", color=plot.COLOURS[0], alpha=0.7)
ax.set(xlabel="t f(x), which is 1 on the kerb", ylabel="t β", title="The three cases, for C = 0.2")
plt.show()

# %% [markdown]
# ## Kernels
#
# Look at what `fit` was given: never the rows, only their dot products. Predicting needs no more:
#
# $$f(x) = b + \sum_i \beta_i\, K(x_i, x).$$
#
# Extra columns let a line bend ([lesson 7](07_logistic_regression.py)). Now we need not build them,
# if we can get their dot products some other way. A function that does so is a *kernel*. For
# instance, $(x \cdot z)^2$ is the dot product of rows that hold every product of two columns. The
# favourite is the Gaussian, or *RBF*, kernel, which stands for infinitely many columns:
#
# $$K(x, z) = \exp(-\gamma \|x - z\|^2).$$
#
# With it, $f$ is a landscape with a hill or a hollow on each support vector, and the boundary is
# the shoreline. A larger $\gamma$ makes the hills narrower.


# %%
def rbf(A, B, gamma):
    return np.exp(-gamma * ((A[:, None, :] - B[None, :, :]) ** 2).sum(axis=2))


moons, moon = make_moons(500, noise=0.25, random_state=0)
X_train, X_test, t_train, t_test = train_test_split(
    moons, 2 * moon - 1, train_size=120, random_state=0
)
curved_beta, curved_b = fit(rbf(X_train, X_train, gamma=2), t_train, C=1.0)
scores = curved_b + rbf(X_test, X_train, gamma=2) @ curved_beta
print(f"{np.mean(np.sign(scores) == t_test):.0%} of new rows right, with the same fit function")

across, up = np.meshgrid(np.linspace(-2.5, 3.5, 70), np.linspace(-2, 2.5, 60))
land = curved_b + rbf(np.column_stack([across.ravel(), up.ravel()]), X_train, 2) @ curved_beta
land = land.reshape(across.shape)
blend = LinearSegmentedColormap.from_list("blend", [plot.COLOURS[0], "white", plot.COLOURS[1]])
ax = plot.points(X_train, t_train)
heights = ax.contourf(across, up, land, np.linspace(-2, 2, 17), cmap=blend, alpha=0.5, zorder=0)
ax.contour(across, up, land, [0], colors="black")
ax.figure.colorbar(heights, label="f(x)")
ax.set_title("The landscape, and its shoreline")
plt.show()

# %% [markdown]
# ## The package agrees

# %%
straight = SVC(kernel="linear", C=0.2, tol=1e-6).fit(X, t)
assert np.allclose([*straight.intercept_, *straight.coef_[0]], [b, *w], atol=1e-4)

curved = SVC(kernel="rbf", gamma=2, C=1, tol=1e-6).fit(X_train, t_train)
assert np.allclose(curved.decision_function(X_test), scores, atol=1e-4)

# %% [markdown]
# ## Where it fails
#
# The kernel's width must suit the data. Too wide, and the boundary is nearly straight. Too narrow,
# and each row sits on its own spike: the training rows are learned by heart, and everywhere else
# gets the same answer. Scale the columns, and choose $\gamma$ and $C$ on rows held out for it.

# %%
fig, axes = plt.subplots(1, 3, figsize=(13, 3.9), layout="constrained")
for ax, gamma in zip(axes, [0.05, 2, 300], strict=True):
    model = SVC(gamma=gamma).fit(X_train, t_train)
    seen, new = model.score(X_train, t_train), model.score(X_test, t_test)
    plot.decision_regions(model, X_train, t_train, ax=ax)
    ax.set_title(f"γ = {gamma}: {seen:.0%} in training, {new:.0%} on new rows")
    ax.legend().remove()
plt.show()

# %% [markdown]
# Size is the other limit. $K$ has $n^2$ entries, which for 100,000 rows would fill 80 GB. If a
# straight boundary is enough, `LinearSVC` works with $w$ itself and has no such trouble.
#
# ## Why the package is fast
#
# Most rows end with $\beta$ at a limit, and soon stop mattering. So the package picks a *working
# set* of the rows that most want to change, builds only their small part of $K$, and runs SMO
# there. Then it updates every other slope in one pass, and picks again. It stops only when the
# test holds for all rows, so the answer is the same. See
# [svm/machine.py](../src/plainlearn/svm/machine.py), and
# [svm/smo.py](../src/plainlearn/svm/smo.py) for a wiser choice of pair.
#
# Two texts share few words, so for sparse rows it keeps an index of which rows use each word. See
# [svm/rare_columns.py](../src/plainlearn/svm/rare_columns.py).
#
# ## Exercise
#
# Find the columns that hide behind the kernel $(x \cdot z)^2$ in two dimensions. Multiply out
# $(x_1 z_1 + x_2 z_2)^2$, and write it as `lift(x) @ lift(z)`.


# %% tags=["exercise"]
def lift(x):
    """x has two entries. Return an array of three."""
    return None  # your code here


# %% tags=["check"]
if lift(X[0]) is None:
    print("Your turn: fill in lift, then run this check again.")
else:
    lifted = np.array([lift(row) for row in X]).reshape(len(X), -1)
    missing = (X @ X.T) ** 2 - lifted @ lifted.T
    mixed = np.outer(X.prod(axis=1), X.prod(axis=1))  # x₁x₂z₁z₂
    if np.allclose(missing, 0):
        print("Correct: the kernel is a dot product of columns that it never has to build.")
    elif np.allclose(missing, mixed) or np.allclose(missing, -2 * mixed):
        print("Nearly: the mixed term has a factor of 2, which x and z must share equally.")
    else:
        print("Not yet: the square has three terms. Split each into a part in x and a part in z.")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def lift(x):
#     return np.array([x[0] ** 2, np.sqrt(2) * x[0] * x[1], x[1] ** 2])
# ```
#
# </details>
#
# ## Sources
#
# - B. Boser, I. Guyon and V. Vapnik (1992), "A training algorithm for optimal margin classifiers",
#   *Workshop on Computational Learning Theory* 5.
# - C. Cortes and V. Vapnik (1995), "Support-vector networks", *Machine Learning* 20(3).
# - J. Platt (1998), "Sequential minimal optimization: a fast algorithm for training support vector
#   machines", Microsoft Research report MSR-TR-98-14.
# - S. Keerthi, S. Shevade, C. Bhattacharyya and K. Murthy (2001), "Improvements to Platt's SMO
#   algorithm for SVM classifier design", *Neural Computation* 13(3), for our choice of pair.
