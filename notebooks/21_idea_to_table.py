# %% [markdown]
# # From an idea to a paper's table
#
# How do you get from a new loss to a table that you could submit? Choose its settings on validation
# images, run it once on the test images beside the rivals, and export. This page does each in a cell.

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

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter
from skimage import data

import uctpt_core as uctpt
from uctpt_book import plots
from uctpt_book.display import draw, show

model = uctpt.load_model("RN50")  # the lighter of the paper's two models
scratch = TemporaryDirectory()
folder = Path(scratch.name)

# %% [markdown]
# ## Some labelled images
#
# So that the page needs no download, we cut small patches from three of scikit-image's photographs, into
# the folders `val` and `test`. A name such as `"eurosat"`, a torch `Dataset` or a Hugging Face dataset
# would do as well.

# %%
photos = {"cat": data.chelsea(), "cup of coffee": data.coffee(), "rocket": data.rocket()}
random = np.random.default_rng(0)
for split in ("val", "test"):
    for name, photo in photos.items():
        (folder / "patches" / split / name).mkdir(parents=True)
        for index in range(3):
            top, left = random.integers(np.array(photo.shape[:2]) - 48)
            patch = Image.fromarray(photo[top : top + 48, left : left + 48])
            patch.save(folder / "patches" / split / name / f"{index}.png")

# %% [markdown]
# ## The idea, and a sweep on validation images
#
# The loss is the one from [Your own method](19_your_method.ipynb). Each learning rate becomes a row, and all rows share
# the encoded views. We take only 8 views, so TPT and our method keep a quarter of them in place of a tenth.


# %%
def renyi(state):
    p = state.logits[state.chosen].softmax(-1).mean(0)
    return -p.square().sum().log()


ours = {"method": "tpt", "objective": renyi, "select": 0.25}
rates = [0.001, 0.005, 0.02]
quick = {"views": 8, "cache": False, "progress": False}
sweep = uctpt.run(
    model,
    folder / "patches",
    folder / "sweep",
    {"ours": ours},
    split="val",
    sweep={"lr": rates},
    **quick,
)

nll = uctpt.summarise(sweep).set_index("method").nll
ours["lr"] = rates[nll.argmin()]
nll.round(2).to_dict()

# %% [markdown]
# ## The test, beside the rivals
#
# A corrupted copy of the test images is one more dataset, and gets its own column. Here they are blurred.

# %%
for file in (folder / "patches" / "test").glob("*/*.png"):
    copy = folder / "blurred" / file.parent.name / file.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    Image.open(file).filter(ImageFilter.GaussianBlur(2)).save(copy)

methods = {"zero-shot": {}, "tpt": {"select": 0.25}, "uc-tpt": {}, "tda": {}, "ours": ours}
runs = [
    uctpt.run(
        model,
        folder / name,
        folder / "runs" / f"{name}_seed{seed}",
        methods,
        seed=seed,
        subset_seed=0,
        **quick,
    )
    for name in ("patches", "blurred")
    for seed in (0, 1)
]

# %% [markdown]
# ## The table and the figure
#
# `compare`'s argument `methods` chooses, orders and renames the rows. [TDA](19_your_method.ipynb) learns from the earlier test
# images, so it stands apart, marked with a dagger. The caption, which names the model, the data, the settings and the hardware, is left out here.
# Add `"ece"` or `"nll"` to `metrics` for more rows; on so few images their last digit varies with the processor.

# %%
shown = {"zero-shot": None, "tpt": None, "uc-tpt": None, "ours": "Rényi (ours)", "tda": None}
table = uctpt.compare(runs, metrics=["accuracy"], methods=shown)
latex = table.latex(label="tab:renyi")
print("\n".join(line for line in latex.splitlines() if not line.startswith(r"\caption")))

# %%
figure = table.figure(footer=False)  # a matplotlib figure, to change or save as you like

# %% tags=["hide-input"]
source = "Measured with CLIP RN50 on patches of three photographs."
draw(
    figure,
    f"Accuracy against ECE, averaged over the two sets, with the spread over two seeds. {source}",
    "Five methods as points with error bars.",
)

# %% [markdown]
# ## Where the methods go wrong
#
# `run.predictions()` has a row for each image and method, and pandas does the rest. First the accuracy
# on each class:

# %%
rows = runs[0].predictions()
by_class = rows.pivot_table("correct", index="method", columns="label", sort=False)
show(100 * by_class.astype(float), f"Accuracy in percent. {source}", 0)

# %% [markdown]
# Then which class is taken for which:

# %%
mine = runs[0].predictions("ours")
show(pd.crosstab(mine.label, mine.prediction), f"Rows are the true classes. {source}")

# %% [markdown]
# And the images on which two methods disagree. Those on which only their confidence differs come after.

# %%
a, b = (runs[0].predictions(name).set_index("path") for name in ("zero-shot", "ours"))
apart = (a.prediction != b.prediction) + (a.confidence - b.confidence).abs()
paths = apart.nlargest(4).index
images = [Image.open(folder / "patches" / "test" / path) for path in paths]
titles = [
    "\n".join(f"{one.prediction[path]} {one.confidence[path]:.2f}" for one in (a, b))
    for path in paths
]

# %% tags=["hide-input"]
sheet, axes = plots.panels(4, height=2.2)
plots.pictures(axes, images, titles)
draw(
    sheet, f"Zero-shot's answer above ours. {source}", "Four small patches, each under two answers."
)
scratch.cleanup()

# %% [markdown]
# ## From a terminal
#
# With `renyi` in `my.py`, these commands make the same sweep, runs, table and figure. `RATE` is the
# learning rate that the sweep favours. `--csv` holds the predictions.
#
# ```bash
# OURS="--model RN50 --views 8 --set ours.select=0.25 --set ours.objective=my.py:renyi"
# uctpt run patches --split val --methods ours=tpt $OURS --sweep lr=0.001,0.005,0.02 --out sweep
# uctpt run patches,blurred --methods zero-shot,tpt,uc-tpt,tda,ours=tpt $OURS --set ours.lr=RATE \
#     --set tpt.select=0.25 --seeds 0,1 --out runs
# uctpt report runs/patches* runs/blurred* --metrics accuracy \
#     --methods "zero-shot,tpt,uc-tpt,ours=Rényi (ours),tda" \
#     --latex --label tab:renyi --plots figures --no-footer --csv predictions.csv
# ```
#
# ## Limits
#
# These figures come from nine patches of three photographs, with 8 views where the paper has 64. They show the
# tools, and say nothing about the methods. [Reports and tables](../book/reports.md) has the options.
