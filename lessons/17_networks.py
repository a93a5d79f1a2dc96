# %% [markdown]
# # Networks and backpropagation
#
# Logistic regression draws a straight boundary. To bend it, we had to invent new columns by hand.
# A neural network invents its own: it is a logistic regression whose columns are the outputs of
# other small models, and gradient descent trains them all at once.
#
# **You need:** [matrix products](01_linear_algebra.py), [the chain rule](02_gradients.py), and
# [logistic regression](07_logistic_regression.py).

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit as sigmoid
from sklearn.datasets import load_digits, make_circles
from sklearn.model_selection import train_test_split

from plainlearn import MLPClassifier, check_gradient, nn, plot

rng = np.random.default_rng(0)
X, y = make_circles(300, noise=0.1, factor=0.4, random_state=0)

# %% [markdown]
# ## The idea
#
# A *unit* takes a weighted sum of its inputs and squashes it. With large weights it acts as a logic
# gate. No single unit can say "one or the other, but not both", since no line separates those
# cases. Three units can:

# %%
a, b = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
either = sigmoid(12 * (a + b - 0.5))
both = sigmoid(12 * (a + b - 1.5))
print("a or b, but not both:", sigmoid(12 * (either - both - 0.5)).round(2))

# %% [markdown]
# The first two units form a *hidden layer*: they restate the question so that a line can answer it.
# For all $n$ rows at once, a network with one hidden layer is
#
# $$H = \tanh(X W_1 + b_1), \qquad z = H w_2 + b_2, \qquad p = \sigma(z),$$
#
# and its cost $J$ is the mean log loss, as in logistic regression. The $\tanh$ is a sigmoid
# stretched to run from $-1$ to $1$. Some such *activation function* is essential: without it,
# $X W_1 w_2$ would be just another linear model. A layer in which every unit sees every input is
# *dense*, and a stack of them is a *multilayer perceptron*, or MLP.
#
# To train it we need the slope of $J$ for every weight. Write $\bar v$ for the slope of $J$ with
# respect to any quantity $v$. At the output it is what it was in logistic regression,
# $\bar z = (p - y) / n$. From there, two rules take us backward through any such network.
#
# **Through a product $Y = XW + b$.** The weight $W_{jk}$ touches the cost only through column $k$
# of $Y$, and moves $Y_{ik}$ at the rate $X_{ij}$. So
# $\bar W_{jk} = \sum_i X_{ij} \bar Y_{ik}$. The same reasoning for $X$ and $b$ gives
#
# $$\bar W = X^\top \bar Y, \qquad \bar X = \bar Y W^\top, \qquad \bar b = \sum_i \bar Y_i.$$
#
# **Through a squashing $H = g(A)$.** Each entry affects only itself, so
# $\bar A = \bar H \cdot g'(A)$, entry by entry. For $\tanh$, $g' = 1 - H^2$.
#
# That is *backpropagation*. Each slope is computed once and reused by everything before it, so the
# whole gradient costs about two more passes through the network, however many weights there are.
#
# ## From scratch


# %%
def forward(weights, X):
    W1, b1, w2, b2 = weights
    H = np.tanh(X @ W1 + b1)
    return H, sigmoid(H @ w2 + b2)


def gradients(weights, X, y):
    H, p = forward(weights, X)
    dz = (p - y[:, None]) / len(X)
    dH = dz @ weights[2].T  # back through the second product
    dA = dH * (1 - H**2)  # back through tanh
    return X.T @ dA, dA.sum(axis=0), H.T @ dz, dz.sum(axis=0)


def train(weights, X, y, steps, rate=1.0):
    for _ in range(steps):
        slopes = gradients(weights, X, y)
        weights = [w - rate * slope for w, slope in zip(weights, slopes, strict=True)]
    return weights


def classifier(weights):
    return lambda X: (forward(weights, X)[1][:, 0] > 0.5).astype(int)


start = [rng.normal(size=(2, 3)), np.zeros(3), rng.normal(size=(3, 1)), np.zeros(1)]

fig, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
for ax, steps in zip(axes, [0, 60, 600], strict=True):
    weights = train(start, X, y, steps)
    plot.decision_regions(classifier(weights), X, y, ax=ax)
    ax.set_title(f"{steps} steps: {np.mean(classifier(weights)(X) == y):.0%} right")
plt.show()

# %% [markdown]
# Nobody told it about rings. Here is what each of its three hidden units learned: one soft,
# straight edge. The output unit adds them up, and three edges are enough to fence in the middle.

# %%
H, _ = forward(weights, X)
fig, axes = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
for unit, ax in enumerate(axes):
    dots = ax.scatter(*X.T, c=H[:, unit], cmap="cividis", vmin=-1, vmax=1, s=18)
    ax.set(title=f"hidden unit {unit + 1}", aspect="equal")
fig.colorbar(dots, ax=axes, label="the unit's output")
plt.show()

# %% [markdown]
# ## The package agrees
#
# From the same start, with its refinements turned off, `MLPClassifier` takes the same 600 steps.
# `tol=None` tells it not to stop sooner.

# %%
plain = {"solver": "sgd", "momentum": 0, "learning_rate_init": 1.0, "batch_size": len(X)}
model = MLPClassifier(3, "tanh", alpha=0, max_iter=600, tol=None, **plain)
model.fit(X, y, initial_weights=start)

assert np.allclose(model.coefs_[0], weights[0])
assert np.allclose(model.predict_proba(X)[:, 1], forward(weights, X)[1][:, 0])

# %% [markdown]
# A wrong gradient often still trains, only badly, so mistakes hide well. When you have nothing to
# compare with, nudge each weight and see whether the cost moves as the gradient said it would.


# %%
def cost_and_gradient(theta):
    weights = [theta[:6].reshape(2, 3), theta[6:9], theta[9:12, None], theta[12:]]
    p = forward(weights, X)[1][:, 0]
    cost = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))
    return cost, np.concatenate(gradients(weights, X, y), axis=None)


print(check_gradient(cost_and_gradient, rng.normal(size=13)))

# %% [markdown]
# The same machinery reads handwriting, with one output for each digit. Every hidden unit has a
# weight for each of the 64 pixels, so we can draw what it looks for: ink on a red pixel turns it
# up, and ink on a blue one turns it down. The solver, L-BFGS, is a cheap relative of Newton's
# method that suits small data.

# %%
pixels, digits = load_digits(return_X_y=True)
seen, new, seen_digits, new_digits = train_test_split(pixels / 16, digits, random_state=0)
reader = MLPClassifier(16, "tanh", solver="lbfgs", alpha=1, max_iter=100, tol=None, random_state=0)
reader.fit(seen, seen_digits)
print(f"new digits read correctly: {reader.score(new, new_digits):.0%}")

plot.image_grid(reader.coefs_[0].T, columns=8).set_title("The weights of 16 hidden units")
plt.show()

# %% [markdown]
# ## Where it fails
#
# **From a symmetric start.** Units that start equal get equal slopes, and stay equal for ever.
# Three copies of one edge are one edge. This is why networks start at random.

# %%
twins = train([np.full_like(w, 0.5) for w in start], X, y, 600)
print("each unit's weight for x1:", twins[0][0].round(3))
print(f"right: {np.mean(classifier(twins)(X) == y):.0%}")

# %% [markdown]
# **When it is deep.** Each squashing multiplies the slope by $g'$, and the sigmoid's $g'$ is at
# most $1/4$. After ten layers hardly anything is left, and the first ones stop learning.
# The *ReLU*, $\max(a, 0)$, has a slope of exactly 1 wherever it is on. That is a large part of why
# deep networks use it.

# %%
fig, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
activations = {"sigmoid": "logistic", "ReLU": "relu"}  # our names, and the package's
for (name, activation), colour in zip(activations.items(), plot.COLOURS, strict=False):
    deep = MLPClassifier([30] * 11, activation, alpha=0, max_iter=0, random_state=0).fit(X, y)
    _, gradient = deep.cost_and_gradient(deep.parameters_, X, y)
    by_layer = gradient[90:-31].reshape(10, -1)  # the ten 30 x 30 layers, with their biases
    sizes = np.linalg.norm(by_layer, axis=1)
    ax.semilogy(range(2, 12), sizes, "o-", color=colour, label=name)
ax.set(xlabel="hidden layer", ylabel="length of its gradient", title="The vanishing gradient")
ax.legend()
plt.show()

# %% [markdown]
# The cost is also no longer a single bowl. Different starts end in different places, so try more
# than one seed before you believe that one design beats another.
#
# ## Why the package is fast
#
# **Nearly all the work is three matrix products a layer,** the ones that you wrote. In
# [nn/dense.py](../src/plainlearn/nn/dense.py) each layer returns its output together with its own
# `backward` function, and [nn/layer.py](../src/plainlearn/nn/layer.py) calls those in reverse.
#
# **An MLP's whole epoch is one compiled loop.** On a batch this small, calling NumPy takes longer
# than its arithmetic does. So [nn/compiled_cost.py](../src/plainlearn/nn/compiled_cost.py) takes
# the same steps without returning to Python, and shares each batch among the cores.
#
# **All weights live in one flat vector.** An update is then one compiled pass over it, with no
# temporary arrays. See [nn/optimizers.py](../src/plainlearn/nn/optimizers.py), which also explains
# Adam, the default way of turning a gradient into a step.
#
# ## Exercise
#
# Write the backward pass of the layer $Y = \max(XW + b,\ 0)$. You are given $\bar Y$ as `dY`.


# %% tags=["exercise"]
def relu_layer_backward(X, W, b, dY):
    """Return dX, dW and db."""
    return None  # your code here


# %% tags=["check"]
rows, W, bias, dY = (rng.normal(size=shape) for shape in [(5, 4), (4, 3), (3,), (5, 3)])
layer = nn.Sequential([nn.Dense(3), nn.ReLU()])
layer.plan((4,))
expected = layer.forward(rows, nn.Run(), W, bias)[1](dY)
answer = relu_layer_backward(rows, W, bias, dY)

if answer is None:
    print("Your turn: fill in relu_layer_backward, then run this check again.")
elif [np.shape(part) for part in answer] != [(5, 4), (4, 3), (3,)]:
    print("Not yet: return three arrays, with the shapes of X, W and b.")
elif np.allclose(answer[1], rows.T @ dY):
    print("Not yet: that is the product alone. A unit that is off passes no slope back.")
else:
    pairs = zip(["dX", "dW", "db"], answer, expected, strict=True)
    wrong = [name for name, yours, right in pairs if not np.allclose(yours, right)]
    print(f"Not yet: check {', '.join(wrong)}." if wrong else "Correct: all three slopes match.")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def relu_layer_backward(X, W, b, dY):
#     dA = dY * (X @ W + b > 0)
#     return dA @ W.T, X.T @ dA, dA.sum(axis=0)
# ```
#
# A unit that is off for every row gets no slope at all, and so cannot learn to turn on again.
#
# </details>
#
# ## Sources
#
# - D. Rumelhart, G. Hinton and R. Williams (1986), "Learning representations by back-propagating
#   errors", *Nature* 323.
# - G. Cybenko (1989), "Approximation by superpositions of a sigmoidal function", *Mathematics of
#   Control, Signals and Systems* 2(4). One wide enough hidden layer can come close to any
#   continuous function on a bounded region.
# - X. Glorot and Y. Bengio (2010), "Understanding the difficulty of training deep feedforward
#   neural networks", *AISTATS*.
