# %% [markdown]
# # Sequences and attention
#
# "The dog chased the cat" and "the cat chased the dog" are the same bag of words. To tell them
# apart, a model must use order, in sentences of any length. There are two great answers: read one
# word at a time and keep a memory, or let every word look at all the others at once.
#
# **You need:** the softmax from [lesson 7](07_logistic_regression.py), backpropagation from
# [lesson 17](17_networks.py), and the bag of words from [lesson 19](19_spam_filter.py).

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax

from plainlearn import LogisticRegression, NetworkClassifier, nn, plot

rng = np.random.default_rng(0)

# %% [markdown]
# Our task is the smallest that needs order. Each sentence has one dog and one cat among some filler
# words. Which comes first? A word is given as its position in the vocabulary, its *token*.

# %%
WORDS = np.array(["dog", "cat", "the", "old", "saw", "then", "ran", "by"])


def sentences(n, shortest, longest):
    rows, first = [], []
    for length in rng.integers(shortest, longest + 1, n):
        tokens = rng.integers(2, len(WORDS), length)
        dog, cat = rng.choice(length, 2, replace=False)
        tokens[dog], tokens[cat] = 0, 1
        rows.append(tokens)
        first.append("dog" if dog < cat else "cat")
    return rows, np.array(first)


(X, y), (X_test, y_test) = sentences(1200, 4, 10), sentences(400, 4, 10)
for tokens, first in zip(X[:3], y, strict=False):
    print(f"{first}: {' '.join(WORDS[tokens])}")

# %% [markdown]
# ## The idea
#
# First each token looks up a vector $x_t$ in a table, its *embedding*. The table is learned, like
# any other weights.
#
# **Recurrence.** Keep a state $h$, and update it at each word, with the same weights every time:
#
# $$h_t = \tanh\big([x_t, h_{t-1}]\, W + b\big).$$
#
# The brackets join two vectors end to end. The last state sums up the sentence. Unrolled, this
# *recurrent neural network* (RNN) has a layer for each word, so its slopes fade just as they do in
# any deep network. The *long short-term memory* (LSTM) adds a memory $c$ that is edited and not
# rewritten. Three *gates* between 0 and 1, each a small layer on $[x_t, h_{t-1}]$, say how much to
# keep ($f$), how much of a proposal $g$ to let in ($i$), and how much to show ($o$):
#
# $$c_t = f \cdot c_{t-1} + i \cdot g, \qquad h_t = o \cdot \tanh c_t.$$
#
# These products are entry by entry. From $c_t$ back to $c_{t-1}$ the slope is only multiplied by
# $f$, which the network can learn to hold near 1.
#
# **Attention.** Think of looking something up: you match a *query* against some *keys*, and take
# the *value* of the best match. "Take the best" has no slope, so take a weighted mean instead, with
# more weight on better matches. Let each word make its own query, key and value, of $d$ numbers
# each, by three learned matrices:
#
# $$A = \operatorname{softmax}\!\left(\frac{Q K^\top}{\sqrt d}\right), \qquad Y = A V.$$
#
# The softmax makes each row positive with a sum of 1, so row $t$ of $A$ says where word $t$ looks.
# A dot product of $d$ random terms grows like $\sqrt d$; dividing by that keeps the softmax from
# starting out so sure of itself that it has no slope. Any word is now one step from any other.
#
# But nothing here mentions position: shuffle the words, and the outputs are merely shuffled too. So
# we add to each embedding a pattern that marks its place, made of waves of many lengths, like the
# hands of a clock.
#
# ## From scratch


# %%
def recur(x, W, b):
    """x has a row for each word. Returns the last state."""
    h = np.zeros(len(b))
    for word in x:
        h = np.tanh(np.concatenate([word, h]) @ W + b)
    return h


def attend(x, W):
    """W is the query, key and value matrices, side by side. Returns Y and A."""
    Q, K, V = np.split(x @ W, 3, axis=1)
    A = softmax(Q @ K.T / np.sqrt(Q.shape[1]), axis=1)
    return A @ V, A


def positions(n_words, d):
    angles = np.arange(n_words)[:, None] / 10_000 ** (np.arange(0, d, 2) / d)
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(n_words, d)


fig, ax = plt.subplots(figsize=(8, 3), layout="constrained")
fig.colorbar(ax.imshow(positions(50, 16).T, cmap="RdBu_r", aspect="auto"))
ax.set(xlabel="place in the sentence", ylabel="feature", title="Each place gets its own pattern")
plt.show()

# %% [markdown]
# ## The package agrees
#
# Its attention ends with one more dense layer, which we set to do nothing.

# %%
x, W, b = rng.normal(size=(5, 4)), rng.normal(size=(7, 3)), rng.normal(size=3)
W_qkv, run = rng.normal(size=(4, 12)), nn.Run()
attention_weights = W_qkv, np.zeros(12), np.eye(4), np.zeros(4)

assert np.allclose(nn.RNN(3).forward(x[None], run, W, b)[0], recur(x, W, b))
assert np.allclose(nn.PositionalEncoding().forward(x[None], run)[0], x + positions(5, 4))
Y, _ = nn.SelfAttention(heads=1).forward(x[None], run, *attention_weights)
assert np.allclose(Y, attend(x, W_qkv)[0])

# %% [markdown]
# Now the contest. A *transformer block* is attention followed by a small dense network on each
# word. Each half adds its result to its input, so slopes always have a direct way back. Several
# *heads* attend side by side, and `MeanPool` averages the words at the end.

# %%
embed, block = nn.Embedding(len(WORDS), 16), nn.TransformerBlock(heads=2, hidden=32)
designs = {
    "LSTM": [embed, nn.LSTM(16)],
    "transformer": [embed, nn.PositionalEncoding(), block, nn.MeanPool()],
    "transformer, no positions": [embed, block, nn.MeanPool()],
}
settings = {"learning_rate_init": 0.005, "max_iter": 10, "tol": None, "random_state": 0}
models = {name: NetworkClassifier(stack, **settings).fit(X, y) for name, stack in designs.items()}


def bags(rows):
    return [np.bincount(tokens, minlength=len(WORDS)) for tokens in rows]


print(f"{'bag of words':26}{LogisticRegression().fit(bags(X), y).score(bags(X_test), y_test):5.0%}")
for name, model in models.items():
    print(f"{name:26}{model.score(X_test, y_test):5.0%}")

plot.loss_history(models).set_xlabel("epoch")
plt.show()

# %% [markdown]
# The two models that cannot see order do no better than a coin. Let us look inside the two that
# can. We stop the LSTM after each word and ask for its answer. For the transformer, we run our own
# `attend` on the weights that it learned.

# %%
tokens = np.array([2, 3, 1, 4, 2, 0, 5, 6])
places = range(len(tokens))
belief = models["LSTM"].predict_proba([tokens[: t + 1] for t in places])[:, 0]

# The block first normalises each word's vector, and then scales and shifts it.
learned = models["transformer"].weights_
inputs = models["transformer"].activations([tokens], layer=1)[0]
inputs = (inputs - inputs.mean(axis=1, keepdims=True)) / inputs.std(axis=1, keepdims=True)
scale, shift, qkv, qkv_bias = [learned[name] for name in learned if name.startswith("2.0.")][:4]
inputs = np.column_stack([inputs * scale + shift, np.ones(len(tokens))])  # ones, for the bias
by_head = np.vstack([qkv, qkv_bias]).reshape(17, 3, 2, 8)  # inputs; Q, K and V; heads; d

fig, axes = plt.subplots(1, 3, figsize=(12, 3.7), layout="constrained")
axes[0].plot(belief, "o-", color=plot.COLOURS[0])
axes[0].set(title="LSTM", ylabel="chance that the cat is first", ylim=(-0.05, 1.05))
for head, ax in enumerate(axes[1:]):
    image = ax.imshow(attend(inputs, by_head[:, :, head].reshape(17, 24))[1], vmin=0, vmax=1)
    ax.set(title=f"attention, head {head + 1}", ylabel="this word", xlabel="looks at this one")
    ax.set_yticks(places, WORDS[tokens])
for ax in axes:
    ax.set_xticks(places, WORDS[tokens])
fig.colorbar(image)
plt.show()

# %% [markdown]
# The LSTM has found a rule that you might not have chosen. On reading "cat" it bets that the dog
# was first! Every training sentence held both animals, so the latest one seen cannot be the first,
# and the latest is the easier to remember. A network learns whatever works on its data.
#
# The transformer has shared out the job. One head finds the dog and the other finds the cat, and
# the values that they fetch carry the patterns of the two places, ready to be compared.
#
# ## Where it fails
#
# Both models saw at most ten words in training. Give them more.

# %%
lengths = [5, 10, 15, 20, 30, 50]
tests = [sentences(200, length, length) for length in lengths]

fig, (left, right) = plt.subplots(1, 2, figsize=(11, 3.6), layout="constrained")
for name, colour in zip(["LSTM", "transformer"], plot.COLOURS, strict=False):
    left.plot(
        lengths, [models[name].score(*test) for test in tests], "o-", color=colour, label=name
    )
left.axvspan(4, 10, color="0.9", zorder=0, label="lengths seen in training")
left.set(xlabel="words", ylabel="accuracy", title="Longer sentences")
left.legend()

steps = rng.normal(size=(50, 40, 16))
for layer, colour in [(nn.LSTM(16), plot.COLOURS[0]), (nn.RNN(16), plot.COLOURS[2])]:
    fresh = [weight.draw(np.random.RandomState(0)) for weight in layer.plan((40, 16)).weights]
    state, backward = layer.forward(steps, run, *fresh)
    pull = np.linalg.norm(backward(np.ones_like(state))[0], axis=2).mean(axis=0)
    right.semilogy(pull[::-1], color=colour, label=type(layer).__name__)
right.set(xlabel="words back from the end", ylabel="slope", title="Reach, before any training")
right.legend()
plt.show()

# %% [markdown]
# Neither has learned what *before* means. The transformer can compare the patterns of ten places,
# and among new ones it is lost. The LSTM lasts a little longer, but nothing ever asked it to hold a
# memory for thirty words, and it does not.
#
# The right-hand picture shows why long memories are hard to teach. A word's effect on the last
# state shrinks by a steady factor at each step, though far more slowly in the LSTM than in the RNN.
# Attention has no such fading. It pays in another way: $A$ has an entry for each pair of words, so
# twice the length is four times the work.
#
# ## Why the package is fast
#
# **Recurrence takes one product a step.** The steps cannot be done together, but everything else
# can: all sentences of a batch, and all the gates. The LSTM's loop over the steps is
# compiled. See [nn/recurrent.py](../src/plainlearn/nn/recurrent.py).
#
# **Attention has no loop over the words at all,** only a few large products for all heads and
# sentences, which is much of why transformers took over. Each batch is padded only to its own
# longest sentence, and the padding gets no attention. See
# [nn/attention.py](../src/plainlearn/nn/attention.py).
#
# ## Exercise
#
# A model that writes text predicts each word from those before it, so it must not look ahead. Write
# *causal* attention, in which a word sees only itself and earlier words.


# %% tags=["exercise"]
def attend_causally(x, W):
    """Like attend, but return only Y."""
    return None  # your code here


# %% tags=["check"]
expected = np.array([attend(x[: t + 1], W_qkv)[0][-1] for t in range(len(x))])
answer = attend_causally(x, W_qkv)

if answer is None:
    print("Your turn: fill in attend_causally, then run this check again.")
elif isinstance(answer, tuple) or np.shape(answer) != x.shape:
    print("Not yet: return Y alone, with one row for each word.")
elif np.allclose(answer, expected):
    print("Correct: each word gets what it would if the sentence ended there.")
elif np.allclose(answer, np.tril(attend(x, W_qkv)[1]) @ x @ W_qkv[:, 8:]):
    print("Not yet: your rows of A no longer add up to 1. Hide the future before the softmax.")
else:
    print("Not yet: the first word should see only itself. Which score gives a weight of zero?")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def attend_causally(x, W):
#     Q, K, V = np.split(x @ W, 3, axis=1)
#     scores = Q @ K.T / np.sqrt(Q.shape[1])
#     scores[np.triu_indices(len(x), k=1)] = -np.inf
#     return softmax(scores, axis=1) @ V
# ```
#
# A large language model is, at heart, a tall stack of transformer blocks with this mask.
#
# </details>
#
# ## Sources
#
# - J. Elman (1990), "Finding structure in time", *Cognitive Science* 14(2).
# - S. Hochreiter and J. Schmidhuber (1997), "Long short-term memory", *Neural Computation* 9(8).
#   The gate $f$ was added by F. Gers, J. Schmidhuber and F. Cummins (2000), "Learning to forget:
#   continual prediction with LSTM", *Neural Computation* 12(10).
# - A. Vaswani and others (2017), "Attention is all you need", *Advances in Neural Information
#   Processing Systems* 30.
