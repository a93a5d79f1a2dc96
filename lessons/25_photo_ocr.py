# %% [markdown]
# # Reading a number in a photograph
#
# Somewhere in a cluttered picture, at some size, is a four-digit number. No classifier that we have
# built can read it, for each expects one tidy digit. But three of them in a row can. This last
# lesson, on *optical character recognition*, is about building a system: where to get its training
# data, and how to tell which part deserves your next week.
#
# **You need:** networks from [lesson 17](17_networks.py), and the habit of measuring first from
# [lesson 18](18_bias_and_variance.py).

# %%
import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from sklearn.datasets import load_digits

from plainlearn import MLPClassifier, ceiling_analysis, plot

rng = np.random.default_rng(0)
digits = load_digits()
for_training, for_testing = np.split(rng.permutation(len(digits.images)), [1400])

# %% [markdown]
# ## The idea
#
# Cut the job into a *pipeline*: **find** the number, **split** it into digits, and **read** each.
#
# The first two stages ask *where*, and a classifier can only say *whether*. So ask it everywhere:
# slide a window over the picture, and ask at each place "is this a well-framed number?" For larger
# numbers, shrink the picture and slide again.
#
# The windows next to a good one will say yes too, so we must merge them. Two boxes' *overlap* is
#
# $$\frac{\text{the area that they share}}{\text{the area that they cover}},$$
#
# which is 1 if they are the same and 0 if they are apart. Take the surest box, merge into it all
# that overlap it much, and repeat with the rest.
#
# Errors multiply along a pipeline. A reader that gets 95% of digits right gets only
# $0.95^4 \approx 81\%$ of numbers, even if the other stages are perfect.
#
# ## Making the data
#
# We have no labelled photographs, but we have digits, and a digit that is tilted, stretched or
# faded keeps its label. Such *synthetic* examples teach a model which changes to ignore. They
# help as far as they resemble what it will really meet.

# %%
TILE, STRIP, PHOTO = (12, 8), (12, 44), (40, 90)  # the height and width of each


def distort(image):
    """An 8 x 8 digit, a little warped and faded, in a tile with room above and below."""
    warp = np.eye(2) + rng.normal(0, 0.07, (2, 2))
    offset = 3.5 - warp @ [5.5, 3.5] + rng.normal(0, 0.4, 2)  # about the centre, then a nudge
    tile = ndimage.affine_transform(image / 16, warp, offset, TILE, order=2, mode="grid-constant")
    return rng.uniform(0.7, 1) * tile.clip(0, 1)


def train(windows, labels, epochs, units=64):
    model = MLPClassifier(
        units, learning_rate_init=0.005, max_iter=epochs, tol=None, random_state=0
    )
    return model.fit(flat(windows), labels)


def flat(windows):
    return np.reshape(windows, (len(windows), -1)).astype(np.float32)


copies = np.tile(for_training, 6)
tiles = np.array([distort(image) for image in digits.images[copies]])
reader = train(tiles + rng.normal(0.05, 0.05, tiles.shape), digits.target[copies], 20)

tidy = np.pad(digits.images[copies] / 16, [(0, 0), (2, 2), (0, 0)])
rough = flat([distort(image) for image in digits.images[for_testing]])
for name, model in [("tidy", train(tidy, digits.target[copies], 20)), ("distorted", reader)]:
    right = model.score(rough, digits.target[for_testing])
    print(f"trained on {name} digits: reads {right:.0%} of new, rough ones")

variants = [distort(image) for image in digits.images[2:5] for _ in range(12)]
plot.image_grid(np.subtract(1, variants), columns=12).set_title("Three digits, many ways")
plt.show()

# %% [markdown]
# We make whole photographs in the same way: four digits, unevenly spaced, at a random place and
# size among some smudges. Because we made them, we know what every stage ought to answer. A box is
# (top, left, bottom, right).


# %%
def crop(image, box, shape):
    """The part of the image inside the box, stretched or shrunk to this shape."""
    step = np.subtract(box[2:], box[:2]) / shape
    corner = box[:2] + step / 2 - 0.5
    return ndimage.affine_transform(image, step, corner, shape, order=1, mode="grid-constant")


def photograph(pool):
    """A picture of four digits from the pool, and the truth about it."""
    chosen, strip = rng.choice(pool, 4), np.zeros(STRIP)
    lefts = 2 + 10 * np.arange(4) + rng.integers(0, 3, 4)
    for left, image in zip(lefts, digits.images[chosen], strict=True):
        strip[:, left : left + 8] = distort(image)

    size = rng.uniform(1, 1.9)
    corner = rng.uniform(0, 1, 2) * (PHOTO - size * np.array(STRIP))
    box = np.r_[corner, corner + size * np.array(STRIP)]
    in_strip = np.r_[-corner, PHOTO - corner] / size  # the photograph's edges, seen from the strip
    smudges = np.clip(9 * ndimage.gaussian_filter(rng.normal(size=PHOTO), 1.5) - 2, 0, 0.9)
    smudges *= 1 - crop(np.ones(STRIP), in_strip, PHOTO)  # none on the number itself
    image = crop(strip, in_strip, PHOTO) + smudges + rng.normal(0.05, 0.05, PHOTO)
    digit_boxes = np.array([(0, left, 12, left + 8) for left in lefts])
    text = "".join(map(str, digits.target[chosen]))
    return {"image": image, "box": box, "digit boxes": digit_boxes, "text": text}


def show(ax, image, title, boxes=()):
    ax.imshow(image, cmap="Greys", vmin=0, vmax=1, extent=(0, image.shape[1], len(image), 0))
    for top, left, bottom, right in boxes:
        outline = plt.Rectangle((left, top), right - left, bottom - top, fill=False)
        ax.add_patch(outline).set(color=plot.COLOURS[1], linewidth=1.5)
    ax.set(title=title, xticks=[], yticks=[])


training = [photograph(for_training) for _ in range(250)]
testing = [photograph(for_testing) for _ in range(100)]

fig, axes = plt.subplots(1, 3, figsize=(12, 2.3), layout="constrained")
for ax, photo in zip(axes, testing, strict=False):
    show(ax, photo["image"], photo["text"])
plt.show()

# %% [markdown]
# ## From scratch


# %%
def slide(image, shape, scales):
    """Every window at every scale, and its box in the original image."""
    windows, boxes = [], []
    for scale in scales:
        size = (np.array(image.shape) / scale).astype(int)
        shrunk = crop(image, np.r_[0, 0, size * scale], size).astype(np.float32)
        views = sliding_window_view(shrunk, shape)
        corners = np.indices(views.shape[:2]).reshape(2, -1).T
        windows.append(views.reshape(len(corners), -1))
        boxes.append(scale * np.hstack([corners, np.add(corners, shape)]))
    return np.vstack(windows), np.vstack(boxes)


def overlap(boxes, box):
    sides = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
    shared = sides.clip(0).prod(axis=1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + np.prod(box[2:] - box[:2])
    return shared / (areas - shared)


def merge(boxes, chances):
    """One box for each cluster of confident ones, the surest first. There is always one."""
    merged, waiting = [], chances >= min(0.5, chances.max())
    while waiting.any():
        cluster = waiting & (overlap(boxes, boxes[np.argmax(chances * waiting)]) > 0.3)
        merged.append(np.average(boxes[cluster], axis=0, weights=chances[cluster]))
        waiting &= ~cluster
    return merged


# %% [markdown]
# The finder and the splitter are the same machine with different windows, and they are trained in
# the same way. A window that overlaps a true box well is a *yes*. The *no*s are drawn from the
# rest, with a preference for near misses, since those teach the most.


# %%
def train_detector(images, true_boxes, shape, scales):
    examples, labels = [], []
    for image, truths in zip(images, true_boxes, strict=True):
        windows, boxes = slide(image, shape, scales)
        fit = np.max([overlap(boxes, truth) for truth in truths], axis=0)
        yes = np.argsort(-fit)[:4]
        interest = (fit < 0.7) * (0.02 + fit**2)
        no = rng.choice(len(fit), 20, p=interest / interest.sum())
        examples += [windows[yes], windows[no]]
        labels += [1] * len(yes) + [0] * len(no)
    return train(np.vstack(examples), labels, 15)


def detect(model, image, shape, scales):
    windows, boxes = slide(image, shape, scales)
    return boxes, model.predict_proba(windows)[:, 1].clip(1e-9)  # never 0: they serve as weights


def column(photos, key):
    return [photo[key] for photo in photos]


def true_strips(photos):
    return [crop(photo["image"], photo["box"], STRIP) for photo in photos]


SCALES = 1.14 ** np.arange(6)
number_boxes = [[box] for box in column(training, "box")]
finder = train_detector(column(training, "image"), number_boxes, STRIP, SCALES)
splitter = train_detector(true_strips(training), column(training, "digit boxes"), TILE, [1])

# %% [markdown]
# Each stage takes a list, with an entry for each photograph, and hands its own list to the next.


# %%
def find(images):
    return [crop(image, merge(*detect(finder, image, STRIP, SCALES))[0], STRIP) for image in images]


def split(strips):
    return [cut(strip, merge(*detect(splitter, strip, TILE, [1]))) for strip in strips]


def cut(strip, boxes):
    return [crop(strip, box, TILE) for box in sorted(boxes, key=lambda box: box[1])]


def read(tile_lists):
    return ["".join(map(str, reader.predict(flat(tiles)))) for tiles in tile_lists]


image = testing[0]["image"]
boxes, chances = detect(finder, image, STRIP, SCALES)
(strip,) = find([image])
places, centred = detect(splitter, strip, TILE, [1])

fig, axes = plt.subplots(2, 2, figsize=(10, 4.8), layout="constrained")
show(axes[0, 0], image, f"{np.sum(chances > 0.5)} of {len(boxes):,} say yes", boxes[chances > 0.5])
show(axes[0, 1], image, "merged", merge(boxes, chances))
axes[1, 0].plot(places[:, 1] + 4, centred, ".-", color=plot.COLOURS[0])
axes[1, 0].set(title="Is a digit centred here?", xlabel="place along the strip", xlim=(0, 44))
show(axes[1, 1], strip, f"read as {read(split([strip]))[0]}", merge(places, centred))
plt.show()

# %% [markdown]
# ## The package agrees
#
# The system makes mistakes. Which stage should we work on? *Ceiling analysis* finds out before we
# spend the effort. Score the whole pipeline. Then hand it the true answer of the first stage, then
# of the second, and so on. The gain at each step is what perfecting that stage would bring, once
# those before it are perfect.

# %%
images, texts = column(testing, "image"), np.array(column(testing, "text"))
strips = true_strips(testing)
true_tiles = list(map(cut, strips, column(testing, "digit boxes")))

answers = [read(split(find(images))), read(split(strips)), read(true_tiles), texts]
by_hand = [np.mean(answer == texts) for answer in answers]

stages = {"find": find, "split": split, "read": read}
ceilings = ceiling_analysis(stages, images, [strips, true_tiles, texts])
assert np.allclose([ceilings.score, *ceilings.scores], by_hand)
print(ceilings)

plot.bars(ceilings.stages, ceilings.gains, label="gain in numbers read exactly")
plt.show()

# %% [markdown]
# Finding the number looked like the hard part, but the reader has the most to give, because it has
# four chances to spoil each answer. (With 100 photographs, trust only the large differences.)
#
# So look at what the reader is given. The digits in the strip above have been resized twice and
# framed by guesswork. They are blurrier and less well centred than those that it was trained on.
# Add those two distortions, and give it more hidden units to cope with them:

# %%
frames = np.r_[0, 0, TILE] + rng.normal(0, 0.5, (len(tiles), 4))
reframed = [crop(tile, frame, TILE) for tile, frame in zip(tiles, frames, strict=True)]
blurred = ndimage.gaussian_filter(reframed, 0.4, axes=(1, 2))
noisy = blurred + rng.normal(0.05, 0.02, tiles.shape)
reader = train(noisy, digits.target[copies], 30, units=200)

readings = read(split(find(images)))
print(f"numbers read exactly: {ceilings.score:.0%} before, {np.mean(readings == texts):.0%} now")

# %% [markdown]
# Measure, mend the weakest stage, and measure again. That loop is most of applied machine learning.
# These photographs have now guided a choice, so a final score would need fresh ones.
#
# ## Where it fails
#
# The system knows only the world that we made for it. Take a photograph that it reads correctly,
# and make three changes that would not trouble a child.

# %%
photo = testing[np.argmax(readings == texts)]
changes = {
    "as made": photo["image"],
    "light on dark": 1 - photo["image"],
    "tilted by 15°": ndimage.rotate(photo["image"], 15, reshape=False, order=1),
    "half the size": np.pad(ndimage.zoom(photo["image"], 0.5, order=1), [(10, 10), (22, 23)]),
}
fig, axes = plt.subplots(1, 4, figsize=(12, 2.4), layout="constrained")
for ax, (name, image) in zip(axes, changes.items(), strict=True):
    best_box = merge(*detect(finder, image, STRIP, SCALES))[:1]
    show(ax, image, f"{name}: {read(split(find([image])))[0]}", best_box)
plt.show()

# %% [markdown]
# It still gives an answer each time, since no stage can doubt the one before it. Each of these
# failures could be mended with more distortions or more scales. But only real photographs can show
# you the ones that you have not thought of, so a real system's test set must never be synthetic.
#
# ## Why the package is fast
#
# **It judges all the windows in one call.** Thousands of windows are the rows of one matrix, so
# each layer is one product, shared among the cores
# ([nn/network.py](../src/plainlearn/nn/network.py)). Given float32, as here, a network computes in
# float32, which halves the memory to be moved.
#
# You have met this before. One small dense layer applied to every window *is* a convolution, and
# [lesson 23](23_convolution.py) computed one from a matrix of windows, just as `slide` does. Modern
# detectors are convolutional throughout, so that overlapping windows share their work in every
# layer. The ceiling analysis is in
# [ceilings.py](../src/plainlearn/evaluate/diagnostics/ceilings.py).
#
# ## Exercise
#
# Our score is harsh: one wrong digit counts the same as four. Comparing place by place is unfair
# too, since one dropped digit shifts all the rest. The usual measure is the *edit distance*: the
# fewest insertions, deletions and replacements that turn one text into the other.
#
# Write it by recursion. Deal with the first characters in each of the three ways, and take the
# cheapest. If one text is empty, what is left to do?


# %% tags=["exercise"]
def edit_distance(a, b):
    """For example, "2718" and "218" are 1 apart."""
    return None  # your code here


# %% tags=["check"]
cases = [("", "42", 2), ("42", "", 2), ("2718", "2718", 0), ("2718", "2118", 1)]
cases += [("2718", "718", 1), ("718", "2718", 1), ("1234", "2345", 2), ("12", "21", 2)]
wrong = [(a, b, distance) for a, b, distance in cases if edit_distance(a, b) != distance]

if edit_distance("1", "2") is None:
    print("Your turn: fill in edit_distance, then run this check again.")
elif wrong:
    a, b, distance = wrong[0]
    print(f"Not yet: {a!r} and {b!r} are {distance} apart, and you say {edit_distance(a, b)}.")
else:
    edits = sum(map(edit_distance, readings, texts))
    print(f"Correct: our pipeline needs {edits} edits in {4 * len(texts)} digits.")

# %% [markdown]
# <details><summary>A solution</summary>
#
# ```python
# def edit_distance(a, b):
#     if not a or not b:
#         return len(a) + len(b)
#     delete, insert = 1 + edit_distance(a[1:], b), 1 + edit_distance(a, b[1:])
#     return min(delete, insert, (a[0] != b[0]) + edit_distance(a[1:], b[1:]))
# ```
#
# For longer texts add `@functools.cache`, or it will solve the same endings over and over.
#
# </details>
#
# ## Sources
#
# - H. Rowley, S. Baluja and T. Kanade (1998), "Neural network-based face detection", *IEEE
#   Transactions on Pattern Analysis and Machine Intelligence* 20. A network slid over a picture
#   at many scales, with its detections merged.
# - P. Simard, D. Steinkraus and J. Platt (2003), "Best practices for convolutional neural networks
#   applied to visual document analysis", *ICDAR*. Training on distorted digits.
# - A. Ng, *Machine Learning* (Stanford and Coursera), the lectures on photo OCR, for this pipeline
#   and ceiling analysis.
