# %% [markdown]
# # Bias and variance
#
# Your model is not good enough. Should you collect more rows, or build a richer model? Each can
# take months, and each is useless against the trouble that the other cures. Two numbers, the error
# on the training rows and the error on new ones, tell you which trouble you have.
#
# **You need:** [means and variances](03_probability.py), and
# [linear regression](06_linear_regression.py) with a penalty.

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from plainlearn import LinearRegression, PolynomialFeatures, Ridge, diagnose, plot

rng = np.random.default_rng(0)
NOISE = 0.3


def truth(x):
    return np.sin(np.pi * x)


def measure(x):
    return truth(x) + rng.normal(scale=NOISE, size=len(x))


# %% [markdown]
# ## The idea
#
# Suppose that $y = f(x) + \varepsilon$, where the noise $\varepsilon$ has mean 0 and variance
# $\sigma^2$. We fit a model $\hat f$ to one training set. Another training set would have given
# another $\hat f$, so think of the prediction at a point $x$ as random, with a mean $\bar f$. The
# error on a new measurement there has three parts:
#
# $$y - \hat f = \varepsilon + (f - \bar f) + (\bar f - \hat f).$$
#
# Square it and take the average, written $\mathbb{E}$. The middle part is a constant. The other two
# have mean zero and are independent, because the new noise played no part in training. So every
# cross term vanishes:
#
# $$\mathbb{E}\,(y - \hat f)^2 = \underbrace{\sigma^2}_{\text{noise}}
# + \underbrace{(f - \bar f)^2}_{\text{bias}^2}
# + \underbrace{\mathbb{E}\,(\hat f - \bar f)^2}_{\text{variance}}.$$
#
# *Bias* is being wrong in the same way every time. *Variance* is being wrong in a new way every
# time. They are the underfitting and overfitting of [lesson 5](05_neighbours.py), put in numbers.
# The noise is a floor that no model can get under.
#
# ## From scratch
#
# Because we invented the truth, we can do what is impossible in real life: measure the same 15
# points again and again, and fit a polynomial each time: a linear regression on the columns
# $1, x, x^2, \dots$, up to a power called its *degree*.


# %%
def fit(x, y, degree):
    """The least-squares polynomial, as a function."""
    w, *_ = np.linalg.lstsq(np.vander(x, degree + 1), y)
    return lambda new_x: np.vander(new_x, degree + 1) @ w


def error(model, x, y):
    return np.mean((model(x) - y) ** 2)


def decompose(fits):
    """Squared bias and variance, from one row of predictions for each training set."""
    return np.mean((fits.mean(axis=0) - truth(grid)) ** 2), np.mean(fits.var(axis=0))


x, grid = np.linspace(-1, 1, 15), np.linspace(-1, 1, 200)
fits = {d: np.array([fit(x, measure(x), d)(grid) for _ in range(300)]) for d in range(12)}

fig, axes = plt.subplots(1, 3, figsize=(12, 3.6), sharey=True, layout="constrained")
for ax, degree in zip(axes, [1, 3, 11], strict=True):
    ax.plot(grid, fits[degree][:30].T, color=plot.COLOURS[0], alpha=0.25, linewidth=1)
    ax.plot(grid, truth(grid), "k--", label="the truth")
    ax.set(title=f"30 fits of degree {degree}", xlabel="x", ylim=(-2, 2))
axes[0].legend()
plt.show()

# %% [markdown]
# The lines agree with each other, and all miss: bias. The wiggly curves are right on average, but
# you only ever get one of them: variance. Let us check that the three parts add up to the error.

# %%
bias, variance = np.transpose([decompose(fits[d]) for d in fits])
actual = [np.mean([(one - measure(grid)) ** 2 for one in fits[d]]) for d in fits]
assert np.allclose(NOISE**2 + bias + variance, actual, rtol=0.03)

fig, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
parts = {"noise": np.full(12, NOISE**2), "bias²": bias, "variance": variance}
ax.stackplot(list(fits), *parts.values(), labels=parts, colors=["0.8", *plot.COLOURS[:2]])
ax.plot(actual, "ko", label="measured error")
ax.set(xlabel="degree", ylabel="mean squared error", title="Flexibility trades bias for variance")
ax.legend()
plt.show()

# %% [markdown]
# With real data we have one training set and no truth. But we can hold some rows back as a
# *validation set*, and watch both errors as the training set grows. That is a *learning curve*.


# %%
def learning_curve(degree, sizes):
    models = {n: fit(x[:n], y[:n], degree) for n in sizes}
    training = [error(models[n], x[:n], y[:n]) for n in sizes]
    return training, [error(models[n], x_val, y_val) for n in sizes]


x, x_val = rng.uniform(-1, 1, 200), rng.uniform(-1, 1, 500)
y, y_val = measure(x), measure(x_val)
sizes = [20, 25, 30, 40, 60, 100, 200]

# %% [markdown]
# ## The package agrees
#
# `diagnose` draws up the same curves. Its `goal` is the error that you believe is within reach.
# Here we know that it is $\sigma^2$.


# %%
def polynomial(degree, model):
    return make_pipeline(PolynomialFeatures(degree, include_bias=False), model)


X = x[:, None]
held_out = {"X_val": x_val[:, None], "y_val": y_val, "goal": NOISE**2, "shuffle": False}

fig, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for ax, degree in zip(axes, [1, 11], strict=True):
    model = polynomial(degree, LinearRegression())
    curve = diagnose(model, X, y, sizes=sizes, parameter=False, **held_out).learning_curve
    assert np.allclose([curve.training, curve.validation], learning_curve(degree, sizes))
    plot.learning_curve(curve, ax=ax).set(title=f"degree {degree}", yscale="linear", ylim=(0, 0.5))
    ax.axhline(NOISE**2, color="black", linestyle=":")
plt.show()

# %% [markdown]
# The dotted line is the noise. Read the two pictures like this:
#
# | You see | It is | Try |
# |---|---|---|
# | Both errors high, and close together | bias | more columns, a richer model, a weaker penalty |
# | A wide gap between the two | variance | more rows, fewer columns, a stronger penalty |
#
# No number of rows will help the straight line. The flexible model is off the chart with 20 rows
# and excellent with 200. If 20 are all that we have, a penalty can calm it down. A *validation
# curve* shows how much to use.

# %%
search = {"parameter": "ridge__alpha", "values": [1e-8, 1e-6, 1e-4, 0.01, 1, 100]}
diagnosis = diagnose(polynomial(11, Ridge(1e-8)), X[:20], y[:20], **search, **held_out)
print(f"verdict: {diagnosis.verdict}", *diagnosis.advice, sep="\n- ")

ax = plot.validation_curve(diagnosis)
ax.set(title="Variance on the left, bias on the right", yscale="log", ylim=(0.02, 2000))
plt.show()

# %% [markdown]
# ## Where it fails
#
# Choosing by validation error is itself a kind of training, and it can overfit too. Here are 1,000
# "classifiers" that only toss coins. We keep whichever does best on 50 validation rows.

# %%
is_right = rng.random((1000, 1050)) < 0.5
on_validation, on_test = is_right[:, :50].mean(axis=1), is_right[:, 50:].mean(axis=1)
winner = on_validation.argmax()
print(f"the winner: {on_validation[winner]:.0%} on validation, {on_test[winner]:.0%} on new rows")

fig, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
ax.hist(on_validation, np.arange(0.21, 0.8, 0.02), color=plot.COLOURS[0])
ax.annotate("the winner", (on_validation[winner], 2), (0.7, 50), arrowprops={"arrowstyle": "->"})
ax.set(xlabel="validation accuracy", ylabel="classifiers", title="Try enough, and one looks good")
plt.show()

# %% [markdown]
# The winner's score is mostly luck, since luck is what we selected for. So keep three sets: train
# on the first, choose on the second, and look at the third, the *test set*, once, at the end. A
# split of 60, 20 and 20 per cent is usual.
#
# ## Why the package is fast
#
# **It measures before you spend.** The time that a diagnosis saves is yours.
# [diagnosis.py](../src/plainlearn/evaluate/diagnostics/diagnosis.py) is simply the loop above,
# with a rule for the verdict. If you give no goal, it takes a random forest's error as a sign of
# what can be reached.
#
# **Each of its many fits is cheap.** Every polynomial term is one multiplication away from a term
# of the degree before ([features/polynomial.py](../src/plainlearn/features/polynomial.py)), and
# least squares needs only a few sums over the rows
# ([linear/least_squares.py](../src/plainlearn/linear/least_squares.py)).
#
# ## Exercise
#
# With few rows we cannot spare a validation set. *Cross-validation* cuts the rows into $k$ equal
# runs, holds out each in turn, trains on the rest, and averages the $k$ errors. Write it, using
# `fit` and `error`. `np.array_split` and `np.delete` may help.


# %% tags=["exercise"]
def cross_validate(x, y, degree, k):
    """The mean error on held-out rows. Keep the rows in their order; k divides their number."""
    return None  # your code here


# %% tags=["check"]
cubic, scoring = polynomial(3, LinearRegression()), "neg_mean_squared_error"
errors = -cross_val_score(cubic, X[:30], y[:30], cv=KFold(5), scoring=scoring)
answer = cross_validate(x[:30], y[:30], 3, 5)

if answer is None:
    print("Your turn: fill in cross_validate, then run this check again.")
elif np.ndim(answer) != 0 or np.isclose(answer, errors.sum()):
    print("Not yet: return one number, the mean of the k errors.")
elif np.isclose(answer, errors.mean()):
    print(f"Correct: the cubic's error on unseen rows is about {answer:.3f}.")
elif answer <= error(fit(x[:30], y[:30], 3), x[:30], y[:30]) + 1e-9:
    print("Not yet: that is a training error. Score each fit only on rows that it did not see.")
else:
    print(f"Not yet: you have {answer:.4f}, not {errors.mean():.4f}. Is each row held out once?")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def cross_validate(x, y, degree, k):
#     errors = []
#     for held in np.array_split(np.arange(len(x)), k):
#         model = fit(np.delete(x, held), np.delete(y, held), degree)
#         errors.append(error(model, x[held], y[held]))
#     return np.mean(errors)
# ```
#
# `diagnose` does this, with five folds, when you give it no validation set.
#
# </details>
#
# ## Sources
#
# - S. Geman, E. Bienenstock and R. Doursat (1992), "Neural networks and the bias/variance dilemma",
#   *Neural Computation* 4(1).
# - M. Stone (1974), "Cross-validatory choice and assessment of statistical predictions", *Journal
#   of the Royal Statistical Society B* 36(2).
