# %% [markdown]
# # Your own method
#
# A method here has four parts that you can replace with a function of your own: the objective, the
# prediction, the regularisers and the gate. This page writes a new loss and a new prediction rule,
# one cell each, and compares them with the rivals. It ends with a method that learns from earlier images.

# %% tags=["hide-cell"]
# On Colab, this fetches the project and installs it beside Colab's own packages.
import os
import subprocess
import sys
import warnings
from importlib.util import find_spec

warnings.filterwarnings("ignore", "IProgress not found")  # Text bars do as well.
REPOSITORY = ""
if "google.colab" in sys.modules and "/content/uctpt" not in sys.path:
    address = REPOSITORY or input("The address of this project's git repository: ").strip()
    if address:
        subprocess.run(["git", "clone", "--depth=1", address, "/content/uctpt"], check=False)
    if not os.access("/content/uctpt/tools/colab.py", os.R_OK):
        sys.exit("Nothing was fetched. Run this cell again, and give the repository's address.")
    subprocess.run([sys.executable, "/content/uctpt/tools/colab.py"], check=True)
    sys.path.insert(0, "/content/uctpt")
    os.chdir("/content/uctpt/notebooks")
if not find_spec("uctpt_core"):
    sys.exit('Clone the project, run `pip install ".[notebooks]"` in it, and open this from there.')

# %% tags=["parameters"]
profile = "cpu"  # "colab" or "paper" records the experiments on a GPU

# %% tags=["hide-input"]
from functools import partial

import numpy as np
import pandas as pd
import torch
from skimage import data

import uctpt_core as uctpt
from uctpt_book.display import say, show
from uctpt_book.names import processors, written
from uctpt_book.study import Study
from uctpt_core.evaluation.metrics import Scores, measure
from uctpt_core.method.untuned import Tda
from uctpt_core.report.lineup import Lineup

study = Study(profile)
model, classes = study.model, ["cat", "lynx", "fox", "dog", "rabbit"]

# %% [markdown]
# ## A new loss
#
# An objective takes one [`State`](../uctpt_core/method/state.py "uctpt_core.State") and returns a number for the step to lower.
# This one replaces TPT's entropy by Rényi's of order 2, $-\log \sum_c p_c^2$, which cares less about
# the unlikely classes.


# %%
def renyi(state):
    p = state.logits[state.chosen].softmax(-1).mean(0)  # the confident views' mean prediction
    return -p.square().sum().log()


result = uctpt.Classifier(model, classes, "tpt", objective=renyi, views=20)(data.chelsea())
result

# %% [markdown]
# A wrong sign is the easiest mistake to make ([What decides the step?](15_what_holds.ipynb)), so check that the step lowers
# what you meant it to.

# %%
step = result.steps[0]
p = result.view_logits[step.chosen.cpu()].softmax(-1).mean(0)
before, after = step.losses["objective"], -p.square().sum().log()
assert profile != "cpu" or after < before  # On another model, a step of fixed size may overshoot.
say(f"With {written(model.label)}, the step takes the loss from {before:.2f} to {after:.2f}.")

# %% [markdown]
# ## A new prediction rule
#
# A prediction takes the same state, at the tuned prompt, and returns a logit for each class. This one
# trusts the step only halfway, and asks the chosen views as well as the plain one.


# %%
def halfway(state):
    logits = (state.logits + state.before) / 2
    return (logits[0] + logits[state.chosen].mean(0)) / 2


# %% [markdown]
# ## A regulariser, and a gate
#
# A regulariser takes the classes' unit features. If it needs three arguments, it also gets their features
# under the untuned "a photo of a", and the class that each view names. A gate takes the views' normalised
# uncertainties, and returns their weights.


# %%
def soft_nearest(text):  # [C, d] to a number: a soft form of A-TPT
    cosines = text @ text.T - 9 * torch.eye(len(text), device=text.device)
    return 0.05 * (cosines / 0.05).logsumexp(1).mean()


def best_fifth(u):  # [N] to [N]
    return (u <= u.quantile(0.2)).float()


# %% [markdown]
# ## Beside the rivals
#
# Your methods share the views and their encoding with the built-in ones, so each costs only its
# passes of the text tower.

# %%
method = partial(uctpt.settings_for, model, views=20)
settings = {name: method(name) for name in ("zero-shot", "tpt", "uc-tpt", "cots")}
settings["Rényi"] = method("tpt", objective=renyi)
settings["Rényi, halfway"] = method("tpt", objective=renyi, prediction=halfway)
settings["soft nearest"] = method("tpt", regularisers=[soft_nearest], reg_weight=50)
settings["hard gate"] = method("uc-tpt", gate=best_fifth)

results = uctpt.Panel(model, classes, settings)(data.chelsea())
rows = [(one.label, one.confidence) for one in results.values()]
show(
    pd.DataFrame(rows, list(results), ["label", "confidence"]),
    f"One photograph of a cat, with {written(model.label)} and 20 views.",
)
assert profile != "cpu" or results["zero-shot"].label == "cat" != results["uc-tpt"].label
study.finding(
    "On this photograph UC-TPT turns a right answer into a wrong one. [Your own images](18_your_images.ipynb) "
    "tries it on more."
)

# %% [markdown]
# ## A method with memory
#
# A method may also learn from the test images that came before. TDA keeps the surest of them, and lets
# them vote. That often raises the accuracy, and the confidence even more. So here is an idea of our own:
# take the mean of TDA's probabilities and zero-shot's. An object declares its memory with
# `state_dict` and `load_state_dict`, and a run then shuffles the images and can resume it.


# %%
class HalfTda:
    def __init__(self):
        self.tda = Tda()

    def __call__(self, state):
        return (self.tda(state).softmax(-1) + state.logits[0].softmax(-1)).div(2).log()

    def state_dict(self):
        return self.tda.state_dict()

    def load_state_dict(self, saved):
        self.tda.load_state_dict(saved)


settings = {name: uctpt.settings_for(model, name) for name in ("zero-shot", "tda")}
settings["ours"] = uctpt.settings_for(model, "zero-shot", prediction=HalfTda(), views=1)
panel = uctpt.Panel(model, classes, settings)
for photo in (data.chelsea()[:200, :200], data.chelsea()):
    p = {name: one.probabilities for name, one in panel(photo).items()}
    assert torch.allclose(p["ours"], (p["tda"] + p["zero-shot"]) / 2, atol=1e-6)

# %% [markdown]
# So its results follow from the stored records of those two, with CLIP. We picked the idea by its figures
# on Flowers102, Caltech101 and EuroSAT with ViT-B/16. Only the other rows can test it.

# %% tags=["hide-input"]
picked_on = [run for run in study.reproduction("tda") if "zero-shot" in run.methods]
runs, rows = picked_on + study.reproduction("unseen"), {}
for run in runs:
    plain, tda = run.scores("zero-shot"), run.scores("tda")
    half = Scores(np.log((plain.probabilities + tda.probabilities) / 2), plain.labels)
    (title,) = Lineup([run]).titles.values()
    name = f"{title}, {written(run.manifest['model']['name'])}, {len(plain):,} images"
    rows[f"{name} (picked on)" if run in picked_on else name] = {
        f"{heading}, {method}": measure(scores, metric)
        for metric, heading in {"accuracy": "Accuracy", "ece": "ECE"}.items()
        for method, scores in {"zero-shot": plain, "TDA": tda, "ours": half}.items()
    }
source = f"Measured with CLIP in float32 on {processors(runs)}, in percent. Pets' images are from its training split."
show(pd.DataFrame(rows).T, f"One order of the images. {source}", 1)
orders = uctpt.compare(study.reproduction("tda"), methods=["tda"])
show(orders.table(), orders.caption, fold="TDA over three orders")

# %% tags=["hide-input"]
figures = pd.DataFrame(rows).T
gain = figures["Accuracy, ours"] - figures["Accuracy, zero-shot"]
cost = figures["ECE, ours"] - figures["ECE, zero-shot"]
new_model = figures.index.str.contains("RN50")
new_images = ~new_model & ~figures.index.str.contains("picked on")
(imagenet,), (pets,) = ([row for row in rows if word in row] for word in ("ImageNet", "Pets"))
assert (new_model.sum(), new_images.sum()) == (3, 6)
assert gain[new_model].min() > 1 and (cost[new_model] < 0).sum() == 2
assert gain[new_images].abs().max() < 1 and cost[imagenet] > 5 and cost[pets] < 0
study.finding(
    f"**The idea carries over to a new model, but gains next to no accuracy on new images.** With RN50 it adds "
    f"{gain[new_model].min():.1f} to {gain[new_model].max():.1f} points to zero-shot's accuracy, and "
    "lowers the ECE on two sets of the three. On Pets, PACS and ImageNet it moves the accuracy by less "
    f"than a point, while its ECE falls by {-cost[pets]:.1f} on Pets and rises by {cost[imagenet]:.1f} on ImageNet."
)

(sparse,) = [run for run in runs if run.manifest["dataset"]["name"] == "imagenet"]
plain, tda = sparse.scores("zero-shot"), sparse.scores("tda")
assert (plain.logits.argmax(1) == tda.logits.argmax(1)).all()
assert tda.confidence.mean() > plain.confidence.mean() + 0.1

# %% [markdown]
# Neither test is the last word. The RN50 rows have the very images on which we picked the idea. The new sets
# are short streams, and zero-shot already gets nearly all of PACS right. Our part of ImageNet has about one image
# a class, and TDA lets each image vote for its own answer. So there it changes no answer at all, and only adds confidence.
#
# [From an idea to a paper's table](21_idea_to_table.ipynb) takes the Rényi loss on to labelled images.
# From a terminal, put the function in a file and pass `--methods ours=tpt --set ours.objective=my.py:renyi`.
#
# ## Limits
#
# A run stores a function's name and its answers to a few fixed inputs, but never its code. So a
# function that now computes something else needs a new label or folder, and `uctpt verify` cannot
# repeat its rows.
