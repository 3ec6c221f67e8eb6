# %% [markdown]
# # Quick start
#
# Test-time prompt tuning (TPT) classifies one image at a time, with no labels and no training set.
# It takes one gradient step on the words "a photo of a", predicts, and forgets the step. UC-TPT,
# *uncertainty-calibrated* TPT, tries to do so without becoming overconfident. This page runs both on
# one photograph.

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
import pandas as pd
from skimage import data

import uctpt_core as uctpt
from uctpt_book.display import draw, say, show
from uctpt_book.names import written
from uctpt_book.study import Study

study = Study(profile)

# %% [markdown]
# ## Classify a photograph
#
# `study.model_name` is `"ViT-B-16"`, OpenAI's CLIP ([Radford et al., 2021](../book/references.bib "radford2021")), which is about 600 MB to
# download. The step learns from *views* of the image: the image itself, and random crops of it. The photograph comes with
# scikit-image and shows a tabby cat; we chose classes that leave the model in some doubt.

# %%
model = uctpt.load_model(study.model_name)
classes = ["tabby", "Abyssinian", "Bengal"]  # three kinds of cat

classify = uctpt.Classifier(model, classes, method="uc-tpt", views=20)  # the paper takes 64
result = classify(data.chelsea())  # a path, a PIL image, an array or a tensor
result

# %% [markdown]
# `result.top(3)` lists the likeliest classes, and `result.plot()` shows what the step did.

# %% tags=["hide-input"]
draw(
    result.plot(),
    f"UC-TPT on one photograph, measured with {written(model.label)}. A view's gate is its weight in the step.",
    "Two rows of crops of a cat's face, over bars for each class before and after the step.",
)

# %% [markdown]
# ## Compare methods
#
# A `Panel` runs several methods on one image. They share its views and their encoding, which are
# most of the cost. *Zero-shot* is CLIP with no step, and O-TPT and CoTS are two other ways to keep TPT's
# confidence in check. Every option in [Methods and options](../book/methods.md) is a keyword, like `views` here.

# %%
methods = ["zero-shot", "tpt", "o-tpt", "uc-tpt", "cots"]
settings = {name: uctpt.settings_for(model, name, views=20) for name in methods}
results = uctpt.Panel(model, classes, settings)(data.chelsea())

rows = {name: (one.label, one.confidence) for name, one in results.items()}
show(
    pd.DataFrame(rows.values(), methods, ["label", "confidence"]),
    f"One photograph, with {written(model.label)}.",
)

# %% tags=["hide-input"]
if profile == "cpu" and model.hardware.device.type == "cpu":  # A GPU rounds otherwise.
    assert all(one.label != "tabby" for one in results.values())
    assert results["tpt"].confidence > results["zero-shot"].confidence > result.confidence
    say(
        "CLIP gets this cat wrong, and no method puts it right. TPT makes the mistake more "
        "confident, which is the trouble that this book is about. Here UC-TPT makes it less so."
    )

# %% [markdown]
# ## Limits
#
# One photograph shows that the methods differ in confidence. It cannot show which confidence is
# right: that takes many labelled images, as [Calibration and its metrics](02_calibration.ipynb) explains. [Your own images](18_your_images.ipynb)
# says which method to use in practice. To see inside the step, go on to [UC-TPT in plain PyTorch](01_one_step.ipynb).
