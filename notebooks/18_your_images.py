# %% [markdown]
# # Your own images
#
# Which method should you use on your own photographs? **Start with zero-shot**, which is CLIP with no
# tuning. It needs one view of each image where the others need dozens, and on an easy task it does at
# least as well. Move to another method only if it does better on labelled images of your own.
#
# This page gives the evidence, shows how to turn away images that belong to none of your classes, and
# then compares methods on a folder of photographs.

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
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from PIL import Image
from skimage import data

import uctpt_core as uctpt
from uctpt_book.display import show
from uctpt_book.names import processors, written
from uctpt_book.study import Study

study = Study(profile)

# %% [markdown]
# ## Easy classes, and strangers
#
# We took ten everyday classes from Caltech101, such as dog, guitar and person. Half of the photographs
# show one of them. The other half are *strangers*, which show something else, such as a flower. A model
# must still name one of the ten for a stranger, so the best it can do is to be unsure.
#
# The *AUROC* is the chance that a known photograph gets more confidence than a stranger does. It is 1
# if a threshold can part them perfectly, and 0.5 for a coin. CoTS is
# [a later rival](15_what_holds.ipynb#other-rivals), which takes TPT's step and then rescales the logits.

# %% tags=["hide-input"]
(stored,) = study.reproduction("strangers")
answers = {key.split()[0]: stored.predictions(key) for key in stored.methods}
rows = {}
for method, answer in answers.items():
    known, strangers = answer[answer.label.notna()], answer[answer.label.isna()]
    rows[method] = {
        "Known: right": known.correct.astype(float).mean(),
        "Known: mean confidence": known.confidence.mean(),
        "Strangers: mean confidence": strangers.confidence.mean(),
        "AUROC": (known.confidence.to_numpy()[:, None] > strangers.confidence.to_numpy()).mean(),
    }
easy = pd.DataFrame(rows).T
source = (
    f"Measured: CLIP ViT-B/16 in mixed precision with 20 views, on {len(known)} known photographs "
    f"and {len(strangers)} strangers from Caltech101; {processors([stored])}."
)
show(easy, source, 3)

plain, tuned = easy.loc["zero-shot"], easy.loc["uc-tpt"]
assert easy.AUROC.idxmax() == "zero-shot" and easy.AUROC.idxmin() == "uc-tpt"
assert plain["Known: right"] == 1 and easy["Strangers: mean confidence"].idxmax() == "tpt"
study.finding(
    "Zero-shot gets every known photograph right, so tuning has nothing to gain. UC-TPT lowers the "
    f"confidence on them from {plain['Known: mean confidence']:.2f} to "
    f"{tuned['Known: mean confidence']:.2f}, and leaves the strangers much as they were. That makes "
    f"the two harder to tell apart: the AUROC falls from {plain.AUROC:.3f} to {tuned.AUROC:.3f}. "
    "TPT errs the other way, and grows sure of strangers."
)

# %% [markdown]
# ## Choosing `--min-confidence`
#
# `uctpt predict --min-confidence P` gives no label to an image whose confidence is below `P`. To choose
# `P`, classify some labelled photographs of your classes, and take the lowest confidence among the right
# answers. If you take it from 20 right answers, expect it to turn away about one in 21 of the later right answers.
#
# Here we choose on two photographs of each class, and test on the rest.

# %%
rows = {}
for method, answer in answers.items():
    few = answer.dropna(subset="label").groupby("label").head(2)
    threshold = few.confidence[few.prediction == few.label].min()

    rest = answer.drop(few.index)
    passes = rest.confidence >= threshold
    rows[method] = threshold, passes[rest.label.notna()].mean(), passes[rest.label.isna()].mean()

# %% tags=["hide-input"]
chosen = pd.DataFrame(rows, ["Threshold", "Known: share kept", "Strangers: share let in"]).T
known, strangers = rest.label.notna().sum(), rest.label.isna().sum()
show(
    chosen,
    f"The shares are of the {known} other known photographs, and the {strangers} strangers. {source}",
)

# %% [markdown]
# A threshold belongs to one model, method and list of classes, so choose again when any of them changes.
# The command's default method is `uc-tpt`, so name the one you want:
#
# ```bash
# uctpt predict labelled/ --classes cat,dog --method zero-shot   # note the least sure right answer
# uctpt predict new/ --classes cat,dog --method zero-shot --min-confidence 0.9
# ```
#
# ## Comparing methods on your images
#
# Put your images in one folder for each class. We use a few photographs that come with scikit-image.

# %%
scratch = TemporaryDirectory()
folder = Path(scratch.name, "photos")
photos = {"cat": data.chelsea(), "cup of coffee": data.coffee(), "rocket": data.rocket()}
for name, pixels in photos.items():
    (folder / name).mkdir(parents=True)
    Image.fromarray(pixels).save(folder / name / "photo.png")

dataset = uctpt.load_dataset(folder)
dataset.classes, len(dataset.items)

# %% [markdown]
# A CSV of paths and labels, a split file, or an unlabelled folder with a class list works the same
# way ([Datasets](../book/datasets.md)).
#
# ### Run
#
# The run stores a record for each image and method. If it stops, the same call goes on from there.

# %%
out, methods = Path(scratch.name, "run"), ["zero-shot", "tpt", "uc-tpt"]
run = uctpt.run(study.model, dataset, out, methods, views=20, cache=False, progress=False)

measured = f"Measured with {written(study.model.label)} on three photographs"
predictions = run.predictions("uc-tpt").set_index("path")
show(predictions[["prediction", "confidence"]], f"UC-TPT's answers. {measured}.")

# %% [markdown]
# ### Report

# %%
summary = uctpt.summarise(run).set_index("method")
show(summary[["n", "accuracy", "confidence", "nll"]], f"{measured}.", 1)
scratch.cleanup()

# %% [markdown]
# From a terminal, the same is:
#
# ```bash
# uctpt run photos --methods zero-shot,tpt,uc-tpt --views 20 --out runs/photos
# uctpt report runs/photos --csv photos.csv
# ```
#
# ## Limits
#
# Three photographs only show the tools. To compare methods, use several hundred, and trust the paired
# differences in NLL that the report prints more than any single ECE. Our task is one easy case, with clean
# photographs. [Main results](09_main_results.ipynb) has harder ones.
