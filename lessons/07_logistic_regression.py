# %% [markdown]
# # Logistic regression
#
# Will this student pass? The answer is yes or no, but the useful answer is a probability. We keep
# the weighted sum of linear regression, bend its output to lie between 0 and 1, and find that
# almost nothing else has to change.
#
# **You need:** the chain rule ([lesson 2](02_gradients.py)), likelihood
# ([lesson 3](03_probability.py)) and [linear regression](06_linear_regression.py).

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline

from plainlearn import LinearRegression, LogisticRegression, PolynomialFeatures, plot

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2))
y = (0.5 + X @ [1.6, 0.8] + rng.logistic(size=200) > 0).astype(int)
names = ["study (standardised)", "sleep (standardised)"]

# %% [markdown]
# ## The idea
#
# A *score* $z = b + w \cdot x$ can be any number, so it cannot be a probability $p$. The *odds*
# $p / (1 - p)$ can be any positive number, and their logarithm any number at all. So let the score
# be the log-odds. Solving for $p$ gives the *sigmoid*:
#
# $$\log \frac{p}{1 - p} = z \quad\Longleftrightarrow\quad p = \sigma(z) = \frac{1}{1 + e^{-z}}.$$
#
# (This $\sigma$ has nothing to do with a standard deviation.) A weight now has a plain meaning:
# one more unit of $x_j$ multiplies the odds by $e^{w_j}$.
#
# To choose the weights, maximise the likelihood. The model gave probability $p$ to a row with
# $y = 1$, and $1 - p$ to a row with $y = 0$. Minus the logarithm of that is the row's *log loss*,
# and the cost $J$ is the mean loss:
#
# $$L = -y \log p - (1 - y) \log(1 - p).$$


# %%
def sigmoid(z):
    return 1 / (1 + np.exp(-z))


z = np.linspace(-6, 6, 200)
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
left.plot(z, sigmoid(z), color=plot.COLOURS[0])
left.set(xlabel="score z", ylabel="probability p", title="The sigmoid")
right.plot(z, -np.log(1 - sigmoid(z)), "--", color=plot.COLOURS[0], label="if y = 0")
right.plot(z, -np.log(sigmoid(z)), color=plot.COLOURS[1], label="if y = 1")
right.set(xlabel="score z", ylabel="log loss", title="Being sure and wrong costs most")
right.legend()
plt.show()

# %% [markdown]
# The sigmoid's slope is $p(1 - p)$, and in the chain rule it cancels beautifully:
#
# $$\frac{\partial L}{\partial z} = \left(-\frac{y}{p} + \frac{1 - y}{1 - p}\right) p(1 - p)
# = p - y.$$
#
# With a column of ones in $X$ and $\theta = (b, w)$, as before,
#
# $$\nabla J = \frac1n X^\top (p - y).$$
#
# ## What the two regressions share
#
# We have met that gradient already: the columns, times *prediction minus target*.
#
# | | Linear regression | Logistic regression |
# |---|---|---|
# | The target is | an amount, with Gaussian noise | the toss of a biased coin |
# | Prediction | $z$ | $\sigma(z)$ |
# | Loss | squared error | log loss |
# | Slope of the loss in $z$ | prediction $-\ y$ | prediction $-\ y$ |
# | The cost is | convex, with a formula for its bottom | convex, with none |
#
# Both are *generalised linear models*, and one loop fits them all. Only the function from score
# to prediction differs.
#
# ## From scratch


# %%
def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def fit(X, y, predict, rate=1.0, steps=1500):
    X = with_ones(X)
    theta = np.zeros(X.shape[1])
    for _ in range(steps):
        errors = predict(X @ theta) - y
        theta -= rate * X.T @ errors / len(X)
    return theta


linear = fit(X, y, predict=lambda z: z)
logistic = fit(X, y, predict=sigmoid)
print("intercept and weights:", logistic.round(2))
print(f"one more unit of study multiplies the odds by {np.exp(logistic[1]):.1f}")

# %% [markdown]
# ## The package agrees
#
# By default `LogisticRegression` adds the ridge penalty of the last lesson, with $\lambda = 1 / C$.
# An infinite `C` turns it off.

# %%
line = LinearRegression().fit(X, y)
assert np.allclose([line.intercept_, *line.coef_], linear)

model = LogisticRegression(C=np.inf, tol=1e-8).fit(X, y)
assert np.allclose([*model.intercept_, *model.coef_[0]], logistic)

ax = plot.decision_regions(model, X, y, names=names, class_names=["fail", "pass"])
(b, w1, w2), sleep = logistic, np.array([-3.3, 3.3])
for p in [0.1, 0.5, 0.9]:
    study = (np.log(p / (1 - p)) - b - w2 * sleep) / w1
    ax.plot(study, sleep, "k:")
    ax.text(study[0] + 0.1, sleep[0], f"{p:.0%}")
ax.set(title="The chance of passing", aspect="equal")
plt.show()

# %% [markdown]
# The *decision boundary*, where $p = \frac12$ and so $z = 0$, is a straight line at right angles to
# $w$. With more than two classes, each class $c$ gets a score, and the *softmax*
# $p_c = e^{z_c} / \sum_k e^{z_k}$ takes the sigmoid's place. The slope is still $p - y$.
#
# ## Where it fails
#
# **The boundary is always straight.** As with linear regression, new columns let it bend.

# %%
rings, ring = make_circles(200, noise=0.1, factor=0.45, random_state=0)
models = {
    "x₁ and x₂": LogisticRegression(),
    "with x₁², x₁x₂ and x₂²": make_pipeline(PolynomialFeatures(2), LogisticRegression()),
}
fig, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for ax, (title, candidate) in zip(axes, models.items(), strict=True):
    plot.decision_regions(candidate.fit(rings, ring), rings, ring, ax=ax)
    ax.set_title(f"{title}: {candidate.score(rings, ring):.0%} right")
plt.show()

# %% [markdown]
# **The data can be too easy.** If a line separates the classes perfectly, doubling $\theta$ keeps
# the line and lowers every loss. The cost has no bottom, and the weights grow for as long as we
# care to wait. The default penalty is there to stop this.

# %%
easy_X, easy_y = np.array([[-2.0], [-1.0], [1.0], [2.0]]), np.array([0, 0, 1, 1])
for steps in [100, 1000, 10_000]:
    print(f"after {steps:5} steps, w = {fit(easy_X, easy_y, sigmoid, steps=steps)[1]:.1f}")
print(f"with the penalty,  w = {LogisticRegression().fit(easy_X, easy_y).coef_[0, 0]:.1f}")

# %% [markdown]
# ## Why the package is fast
#
# It takes Newton steps ([lesson 2](02_gradients.py)). The slope $p - y$ changes with $z$ at the
# rate $p(1 - p)$, so the Hessian is $\frac1n \sum_i p_i (1 - p_i)\, x_i x_i^\top$. Near the bottom,
# each step roughly doubles the number of correct digits:

# %%
A, theta = with_ones(X), np.zeros(3)
for step in range(1, 7):
    p = sigmoid(A @ theta)
    theta -= np.linalg.solve((A.T * p * (1 - p)) @ A, A.T @ (p - y))
    print(f"step {step}: {np.abs(theta - logistic).max():.0e} from where 1500 plain steps ended")

# %% [markdown]
# [core/newton.py](../src/plainlearn/core/newton.py) adds only a search along each step. Larger
# problems start from cheaper stand-ins for the Hessian, and get the cost and the gradient from
# one pass over the rows, in code that the linear models share, just as ours did:
# [core/objective.py](../src/plainlearn/core/objective.py).
#
# ## Exercise
#
# Write the softmax. Beware: $e^{1000}$ is too large for a float. What can you subtract from all
# the scores without changing the answer?


# %% tags=["exercise"]
def softmax(scores):
    """Turn one score for each class into one probability for each class."""
    return None  # your code here


# %% tags=["check"]
small, expected = np.log([1.0, 2.0, 5.0]), np.array([1, 2, 5]) / 8
with np.errstate(all="ignore"):
    answer, shifted = softmax(small), softmax(small + 1000)

if answer is None:
    print("Your turn: fill in softmax, then run this check again.")
elif np.shape(answer) != (3,) or not np.allclose(answer, expected):
    print(f"Not yet: expected {expected}. Take exp of each score, and divide by their total.")
elif np.allclose(shifted, expected):
    print("Correct: and it is safe for huge scores too.")
else:
    print("Nearly: the formula is right, but scores near 1000 overflow. Subtract the largest.")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def softmax(scores):
#     powers = np.exp(scores - scores.max())
#     return powers / powers.sum()
# ```
#
# Subtracting a constant divides the top and the bottom by the same factor.
#
# </details>
#
# ## Sources
#
# - D. R. Cox (1958), "The regression analysis of binary sequences", *Journal of the Royal
#   Statistical Society B* 20(2).
# - J. Nelder and R. Wedderburn (1972), "Generalized linear models", *Journal of the Royal
#   Statistical Society A* 135(3).
