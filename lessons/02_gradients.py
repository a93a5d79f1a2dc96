# %% [markdown]
# # Primer: gradients and convexity
#
# Most models learn in the same way. A *cost* says how wrong the model is, and we turn its knobs
# until the cost is small. With thousands of knobs we cannot try every setting, but we can always
# ask which way is downhill from here. The knobs are the model's *parameters*, $\theta$ (theta).
#
# **You need:** the dot product and eigenvalues ([lesson 1](01_linear_algebra.py)).

# %%
import matplotlib.pyplot as plt
import numpy as np

from plainlearn import check_gradient, plot

# %% [markdown]
# ## Slopes
#
# Seen closely enough, a smooth curve is a straight line. The *derivative* $J'(\theta)$ is that
# line's slope: for a small step $s$,
#
# $$J(\theta + s) \approx J(\theta) + J'(\theta)\, s.$$
#
# We need few rules. The slope of $\theta^k$ is $k\theta^{k-1}$, that of $e^\theta$ is $e^\theta$,
# and that of $\log\theta$ is $1/\theta$. (Our logarithms are to base $e \approx 2.718$, and
# $\exp\theta$ is another way to write $e^\theta$.) Slopes of sums add. And by the *chain rule*,
# slopes of nested functions multiply: if $J$ moves 3 times as fast as $z$, and $z$ twice as fast as
# $\theta$, then $J$ moves 6 times as fast as $\theta$.
#
# With several knobs, take the slope along each while the others stand still. These *partial
# derivatives* $\partial J / \partial \theta_j$ form a vector, the *gradient* $\nabla J$, and
#
# $$J(\theta + s) \approx J(\theta) + \nabla J \cdot s.$$
#
# Among steps of one length, that dot product is most negative when $s$ points straight against
# the gradient. So we step that way, again and again. This is *gradient descent*, and $\eta$ is its
# *learning rate*:
#
# $$\theta \leftarrow \theta - \eta\, \nabla J(\theta).$$
#
# ## From scratch
#
# Our cost is a bowl, $J = \tfrac12 (\theta_0^2 + 10\, \theta_1^2)$, steeper one way than the
# other. We also measure its gradient by nudging each knob, which is slow but hard to get wrong.


# %%
def bowl(theta):
    """The cost, and its gradient."""
    return (theta[0] ** 2 + 10 * theta[1] ** 2) / 2, np.array([theta[0], 10 * theta[1]])


def measured_gradient(function, theta, h=1e-5):
    nudges = h * np.eye(len(theta))
    return np.array([function(theta + s)[0] - function(theta - s)[0] for s in nudges]) / (2 * h)


def descend(function, theta, rate, steps):
    path = [theta]
    for _ in range(steps):
        theta = theta - rate * function(theta)[1]
        path.append(theta)
    return np.array(path)


start = np.array([-4.0, 1.0])
verdict = check_gradient(bowl, start)  # the package makes the same test
print(verdict)
assert verdict.passed
assert np.allclose(verdict.numeric, measured_gradient(bowl, start))

# %% [markdown]
# Each ring below joins points of equal cost, like a contour on a map. Every step leaves its ring
# at a right angle.

# %%
grid = np.meshgrid(np.linspace(-4.5, 2, 80), np.linspace(-3, 3, 80))
fig, axes = plt.subplots(1, 3, figsize=(12, 3.9), layout="constrained")
for ax, rate, outcome in zip(axes, [0.02, 0.17, 0.205], ["slow", "good", "too far"], strict=True):
    path = descend(bowl, start, rate, 20)
    ax.contour(*grid, bowl(grid)[0], np.arange(1, 15) ** 2 / 4, colors="lightgrey")
    ax.plot(*path.T, "o-", color=plot.COLOURS[0], markersize=4)
    ax.plot(0, 0, "k+")
    ax.set(title=f"η = {rate}: {outcome}", xlabel="θ₀", ylabel="θ₁", aspect="equal")
    print(f"rate {rate:5}: the cost goes from {bowl(start)[0]:.0f} to {bowl(path[-1])[0]:.3f}")
plt.show()

# %% [markdown]
# ## Where it fails
#
# **The rate is too large.** On a parabola $\tfrac12 c\,\theta^2$ with *curvature* $c$, a step
# multiplies $\theta$ by $1 - \eta c$. That shrinks $\theta$ only if $\eta < 2/c$. Our bowl has
# $c = 10$ in its steep direction, so the limit is 0.2. But the gentle direction, with $c = 1$,
# would like a rate ten times as large. The narrower the valley, the worse this conflict.
#
# **There is more than one valley.** Descent sees only the ground under its feet.


# %%
def hills(theta):
    return theta**4 - 3 * theta**2 + theta, 4 * theta**3 - 6 * theta + 1


def valley(theta):
    return theta**2 + theta, 2 * theta + 1


thetas = np.linspace(-2, 2, 200)
fig, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for ax, function, title in zip(axes, [valley, hills], ["Convex", "Not convex"], strict=True):
    ax.plot(thetas, function(thetas)[0], color="grey")
    for first, colour in zip([-1.9, 1.9], plot.COLOURS, strict=False):
        path = descend(function, first, 0.02, 150)
        ax.plot(path, function(path)[0], ".", color=colour)
        ax.plot(path[-1], function(path[-1])[0], "*", color=colour, markersize=16)
    ax.set(title=f"{title}: two starts, and where they end", xlabel="θ", ylabel="cost")
plt.show()

# %% [markdown]
# A cost is *convex* if the straight line between any two points on its graph never dips below the
# graph. Then there are no false bottoms: wherever the gradient is zero, the cost is as low as it
# can be. Linear regression, logistic regression and support vector machines have convex costs.
# k-means and neural networks do not, so for them the start matters.
#
# ## Why the package is fast
#
# If we know the curvature, we need not guess a rate: $\eta = 1/c$ reaches the bottom of a parabola
# in one step. With several knobs the curvatures form a symmetric matrix $H$ of second derivatives,
# the *Hessian*, whose eigenvalues are the $c$ of each direction. *Newton's method* gives every
# direction its own best rate:
#
# $$\theta \leftarrow \theta - H^{-1} \nabla J(\theta).$$

# %%
hessian = np.diag([1.0, 10.0])
print("after one Newton step:", start - np.linalg.solve(hessian, bowl(start)[1]))

# %% [markdown]
# A Hessian has an entry for every pair of knobs, so it can be costly. The package measures only as
# much of it as pays: start at [core/newton.py](../src/plainlearn/core/newton.py).
#
# ## Exercise
#
# Use the chain rule to find the gradient of $J = (\theta_0 \theta_1 - 1)^2$. This is the smallest
# neural network: two weights in a row.


# %% tags=["exercise"]
def gradient(theta):
    """Return the two partial derivatives."""
    return None  # your code here


# %% tags=["check"]
point = np.array([2.0, 3.0])
answer = gradient(point)

if answer is None:
    print("Your turn: fill in gradient, then run this check again.")
elif np.shape(answer) != (2,):
    print("Not yet: return two numbers, one slope for each entry of theta.")
elif verdict := check_gradient(lambda t: ((t[0] * t[1] - 1) ** 2, gradient(t)), point):
    print("Correct: your slopes match the measured ones.")
else:
    print(f"Not yet. {verdict}\nMultiply the slope of the square by the slope of what is inside.")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def gradient(theta):
#     outer = 2 * (theta[0] * theta[1] - 1)
#     return np.array([outer * theta[1], outer * theta[0]])
# ```
#
# Both slopes share the outer factor. Working it out once and passing it inwards is the whole idea
# of backpropagation.
#
# </details>
#
# ## Sources
#
# - A. Cauchy (1847), "Méthode générale pour la résolution des systèmes d'équations simultanées",
#   *Comptes rendus de l'Académie des sciences* 25.
# - S. Boyd and L. Vandenberghe (2004), *Convex Optimization*. Chapter 9 covers descent and
#   Newton's method.
