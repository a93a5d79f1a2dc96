# %% [markdown]
# # Convolution
#
# Move a picture of a 3 two pixels to the right, and it is still a 3. To an ordinary network it is a
# new thing altogether, because every pixel now meets a different weight. It must learn each shape
# again in every position. A convolutional network learns a shape once, and looks for it everywhere.
#
# **You need:** backpropagation, from [lesson 17](17_networks.py).

# %%
import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits, load_sample_image

from plainlearn import NetworkClassifier, nn, plot

rng = np.random.default_rng(0)

# %% [markdown]
# ## The idea
#
# Start from a dense layer, and impose two beliefs about pictures. *What matters is local:* let each
# unit see only a small window, $k$ pixels square. *What matters here matters there:* let all the
# units share one set of weights $W$, the *filter*. What remains is
#
# $$Y_{r,c} = \sum_{i=0}^{k-1} \sum_{j=0}^{k-1} W_{i,j}\, X_{r+i,\,c+j}.$$
#
# $Y$ is a map of where the picture resembles the filter. Shift the picture, and the map shifts with
# it. A layer has several filters, each with a bias, and each makes one *channel* of the output. The
# next layer's filters look at all those channels together, and so find shapes made of shapes.
#
# To train it, write $\bar Y$ for the slope of the cost with respect to $Y$. A shared weight was
# used at every position, so it collects a slope from every position:
#
# $$\bar W_{i,j} = \sum_{r,c} \bar Y_{r,c}\, X_{r+i,\,c+j}.$$
#
# That is the same operation again, with $\bar Y$ as the filter. In the same way each pixel collects
# a slope from every window that it was in.
#
# Last, *max pooling* keeps only the largest value in each small block of a map. It remembers that a
# shape was found, and forgets exactly where.
#
# ## From scratch


# %%
def convolve(X, W):
    height, width = X.shape[0] - W.shape[0] + 1, X.shape[1] - W.shape[1] + 1
    Y = np.zeros((height, width))
    for i, j in np.ndindex(W.shape):
        Y += W[i, j] * X[i : i + height, j : j + width]  # one weight, at every position
    return Y


def convolve_backward(X, W, dY):
    dX = np.zeros(X.shape)
    for i, j in np.ndindex(W.shape):
        dX[i : i + dY.shape[0], j : j + dY.shape[1]] += W[i, j] * dY
    return dX, convolve(X, dY)


def max_pool(X):
    """The largest of each 2 x 2 block. The sides of X are even."""
    return X.reshape(len(X) // 2, 2, -1, 2).max(axis=(1, 3))


photo = load_sample_image("china.jpg")[40:320:2, 60:380:2].mean(axis=2) / 255
upright_edge = np.array([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])  # right minus left
pictures = {
    "a photograph": photo,
    "upright edges": np.abs(convolve(photo, upright_edge)),
    "level edges": np.abs(convolve(photo, upright_edge.T)),
    "level edges, pooled": max_pool(np.abs(convolve(photo, upright_edge.T))),
}
fig, axes = plt.subplots(1, 4, figsize=(12, 3), layout="constrained")
for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
    ax.imshow(picture, cmap="gray")
    ax.set(title=title, xticks=[], yticks=[])
plt.show()

# %% [markdown]
# Nine numbers find every upright edge in the picture. We chose those nine; a network learns its
# own.
#
# ## The package agrees
#
# Its layers take a batch, shaped (pictures, height, width, channels), and return their output with
# a function for the backward pass.

# %%
X, W, dY = rng.normal(size=(8, 8)), rng.normal(size=(3, 3)), rng.normal(size=(6, 6))
batch = X.reshape(1, 8, 8, 1)
Y, backward = nn.Conv2D(1, size=3).forward(batch, nn.Run(), W.reshape(3, 3, 1, 1), np.zeros(1))
dX, dW, _ = backward(dY.reshape(Y.shape))

assert np.allclose(Y.squeeze(), convolve(X, W))
assert np.allclose(dX.squeeze(), convolve_backward(X, W, dY)[0])
assert np.allclose(dW.squeeze(), convolve_backward(X, W, dY)[1])
assert np.allclose(nn.MaxPool2D(2).forward(batch, nn.Run())[0].squeeze(), max_pool(X))

# %% [markdown]
# Now a contest. We drop each handwritten digit at a random place on a larger page.

# %%
digits = load_digits()
order = rng.permutation(len(digits.images))
pages, labels = np.zeros((len(order), 16, 16), np.float32), digits.target[order]
for page, digit in zip(pages, digits.images[order], strict=True):
    top, left = rng.integers(0, 9, size=2)
    page[top : top + 8, left : left + 8] = digit / 16
seen, new = slice(1400), slice(1400, None)

plot.image_grid(pages[:16], labels=labels[:16], columns=8)
plt.show()

# %% [markdown]
# The convolutional network ends by pooling over the whole map, so each of its 32 last filters
# reports only "I saw my shape somewhere". `padding="same"` puts a border of zeros round the page,
# so that the map is as large as the page. `NetworkClassifier` adds the output layer.

# %%
designs = {
    "dense": [nn.Flatten(), nn.Dense(64), nn.ReLU()],
    "convolutional": [
        *(nn.Conv2D(8, size=3, padding="same"), nn.ReLU()),
        *(nn.Conv2D(32, size=5), nn.MaxPool2D(12), nn.ReLU()),
    ],
}


def train(layers, pages):
    model = NetworkClassifier(layers, learning_rate_init=0.01, max_iter=7, tol=None, random_state=0)
    return model.fit(pages[seen], labels[seen], X_val=pages[new], y_val=labels[new])


models = {name: train(layers, pages) for name, layers in designs.items()}
print(models["convolutional"].summary(), end="\n\n")
for name, model in models.items():
    right = model.score(pages[new], labels[new])
    print(f"{name:13}: {model.parameters_.size:6,} weights, {right:.0%} of new pages right")

plot.loss_history(models).set_xlabel("epoch")
plt.show()

# %% [markdown]
# The dense network has more than twice the weights, and spends them on memorising its training
# pages. Here are the eight filters that the other one learned in its first layer, and what each
# makes of one page.

# %%
cnn = models["convolutional"]
filters = cnn.weights_["0.filters"][:, :, 0].transpose(2, 0, 1)
maps = cnn.activations(pages[:1], layer=1)[0].transpose(2, 0, 1)

fig, (top, bottom) = plt.subplots(2, figsize=(9, 3.2), layout="constrained")
plot.image_grid(filters, columns=8, ax=top).set_title("The filters")
plot.image_grid(maps, columns=8, ax=bottom).set_title(f"Their maps of a {labels[0]}")
plt.show()

# %% [markdown]
# ## Where it fails
#
# A built-in belief helps only while it is true. Shuffle the pixels, in the same way on every page.
# No information is lost, and the dense network does about as well as before, since it never knew
# which pixels were neighbours. The convolutional one falls far behind it. The columns of a table
# are like these shuffled pixels, so do not convolve them.
#
# And it is built to ignore shifts, nothing else. A digit on its side is a stranger to it.

# %%
shuffled = pages.reshape(len(pages), -1)[:, rng.permutation(256)].reshape(pages.shape)
scores = {}
for name, model in models.items():
    scores[name] = model.score(pages[new], labels[new])
    scores[f"{name}, shuffled"] = train(designs[name], shuffled).score(shuffled[new], labels[new])
scores["convolutional, turned"] = cnn.score(np.rot90(pages[new], axes=(1, 2)), labels[new])

plot.bars(list(scores), list(scores.values()), label="share of new pages right")
plt.show()

# %% [markdown]
# The cure for turning, stretching and smudging is to show it such pictures, as we will in
# [lesson 25](25_photo_ocr.py).
#
# ## Why the package is fast
#
# **It turns the sliding into one matrix product.** Copy each window into a row of a matrix, and a
# convolution is a dense layer on those rows. The copy takes memory, but then all filters, positions
# and pictures go through the one routine that processors do best.

# %%
windows = sliding_window_view(X, (3, 3)).reshape(36, 9)
assert np.allclose(windows @ W.ravel(), convolve(X, W).ravel())

# %% [markdown]
# **It never builds that matrix.** Windows overlap, so it would hold each pixel up to $k^2$ times.
# The package lists where each window starts and where its pixels lie from there, and the product
# reads them straight from the picture. See
# [nn/convolution.py](../src/plainlearn/nn/convolution.py). Two famous designs, LeNet and AlexNet,
# are a few lines each in [nn/stacks.py](../src/plainlearn/nn/stacks.py).
#
# ## Exercise
#
# Write the backward pass of `max_pool`. If you nudge a pixel that was not the largest in its block,
# what happens to the output?


# %% tags=["exercise"]
def max_pool_backward(X, dY):
    """Return dX. dY has one entry for each 2 x 2 block, and no block has a tie."""
    return None  # your code here


# %% tags=["check"]
X, dY = rng.normal(size=(6, 6)), rng.normal(size=(3, 3))
expected = nn.MaxPool2D(2).forward(X[None], nn.Run())[1](dY[None])[0][0]
answer = max_pool_backward(X, dY)

if answer is None:
    print("Your turn: fill in max_pool_backward, then run this check again.")
elif np.shape(answer) != X.shape:
    print("Not yet: dX has the shape of X, with a slope for every pixel.")
elif np.allclose(answer, expected):
    print("Correct: each block's slope goes to its largest pixel, and to no other.")
elif np.count_nonzero(answer) != dY.size:
    print("Not yet: exactly one pixel in each block affects the output.")
elif np.array_equal(answer != 0, expected != 0):
    print("Not yet: those are the right pixels. Give each one its block's entry of dY.")
else:
    print("Not yet: the slope should go to the pixel where X is largest in its block.")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def max_pool_backward(X, dY):
#     block = np.ones((2, 2))
#     is_largest = X == np.kron(max_pool(X), block)
#     return is_largest * np.kron(dY, block)
# ```
#
# The package notes where each winner was on the way forward, so it need not search again.
#
# </details>
#
# ## Sources
#
# - K. Fukushima (1980), "Neocognitron: a self-organizing neural network model for a mechanism of
#   pattern recognition unaffected by shift in position", *Biological Cybernetics* 36(4).
# - Y. LeCun, L. Bottou, Y. Bengio and P. Haffner (1998), "Gradient-based learning applied to
#   document recognition", *Proceedings of the IEEE* 86(11).
# - K. Chellapilla, S. Puri and P. Simard (2006), "High performance convolutional neural networks
#   for document processing", *Workshop on Frontiers in Handwriting Recognition*. Convolution as a
#   matrix product.
# - M. Cho and D. Brand (2017), "MEC: memory-efficient convolution for deep neural network",
#   *International Conference on Machine Learning*. The strips.
# - The photograph, by danielbuechele on Flickr (CC BY 2.0), comes with scikit-learn.
