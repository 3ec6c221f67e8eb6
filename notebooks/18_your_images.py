# %% [markdown]
# # Your own images
#
# How well calibrated is each method on *your* images? Put them in one folder for each class, run,
# and read the report. We use a few photographs that come with scikit-image.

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
profile = "cpu"  # "colab" or "paper" runs real CLIP on a GPU

# %% tags=["hide-input"]
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from skimage import data

import uctpt_core as uctpt
from uctpt_book.display import show
from uctpt_book.study import Study

study = Study(profile)

# %%
scratch = TemporaryDirectory()
folder = Path(scratch.name, "photos")
photos = {"cat": data.chelsea(), "cup of coffee": data.coffee(), "rocket": data.rocket()}
for name, pixels in photos.items():
    (folder / name).mkdir(parents=True)
    Image.fromarray(pixels).save(folder / name / "whole.png")
    Image.fromarray(pixels[:200, :200]).save(folder / name / "corner.png")

dataset = uctpt.load_dataset(folder)
dataset.classes, len(dataset.items)

# %% [markdown]
# A CSV of paths and labels, a split file, or an unlabelled folder with a class list works the same
# way ([Datasets](../book/datasets.md)).
#
# ## Run
#
# The run stores a record for each image and method. If it stops, the same call goes on from there.

# %%
out, methods = Path(scratch.name, "run"), ["zero-shot", "tpt", "uc-tpt"]
run = uctpt.run(study.model, dataset, out, methods, views=20, cache=False, progress=False)

predictions = run.predictions("uc-tpt").set_index("path")
show(predictions[["prediction", "confidence"]], f"UC-TPT's predictions, with {study.model.label}.")

# %% [markdown]
# ## Report

# %%
summary = uctpt.summarise(run).set_index("method")
columns = ["n", "accuracy", "confidence", "ece", "ece_floor"]
show(summary[columns], f"Measured with {study.model.label} on six pictures, in percent.", 0)
scratch.cleanup()

# %% [markdown]
# From a terminal, the same is:
#
# ```bash
# uctpt run photos --model small --methods zero-shot,tpt,uc-tpt --out runs/photos
# uctpt report runs/photos --csv photos.csv
# ```
#
# ## Limits
#
# Six pictures say nothing about calibration, as the floor shows. Use several hundred, and trust the
# paired differences that the report prints more than any single ECE.
