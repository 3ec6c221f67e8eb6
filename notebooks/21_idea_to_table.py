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
profile = "cpu"  # "colab" or "paper" runs real CLIP on a GPU

# %% tags=["hide-input"]
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from IPython.display import Image as Figure
from PIL import Image
from skimage import data

import uctpt_core as uctpt

model = uctpt.load_model("small" if profile == "cpu" else "ViT-B-16")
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
        for index in range(6):
            top, left = random.integers(np.array(photo.shape[:2]) - 48)
            patch = Image.fromarray(photo[top : top + 48, left : left + 48])
            patch.save(folder / "patches" / split / name / f"{index}.png")

# %% [markdown]
# ## The idea, and a sweep on validation images
#
# The loss is the one from [Your own method](19_your_method.ipynb). Each learning rate becomes a row, and all rows share
# the encoded views.


# %%
def renyi(state):
    p = state.logits[state.chosen].softmax(-1).mean(0)
    return -p.square().sum().log()


mine = {"method": "tpt", "objective": renyi}
rates = [0.001, 0.005, 0.02]
quick = {"views": 8, "cache": False, "progress": False}

sweep = uctpt.run(
    model,
    folder / "patches",
    folder / "sweep",
    {"Rényi": mine},
    split="val",
    sweep={"lr": rates},
    **quick,
)
nll = uctpt.summarise(sweep).set_index("method").nll
mine["lr"] = rates[nll.argmin()]
nll.round(2).to_dict()

# %% [markdown]
# ## The test, over seeds

# %%
methods = {"zero-shot": {}, "tpt": {}, "uc-tpt": {}, "cots": {}, "Rényi": mine}
runs = [
    uctpt.run(model, folder / "patches", folder / f"seed{seed}", methods, seed=seed, **quick)
    for seed in (0, 1)
]

# %% [markdown]
# ## The table and the figure
#
# The table's caption, which names the model, the data and the hardware, is left out here.

# %%
latex = uctpt.compare(runs, metrics=["accuracy", "nll"]).latex()
print("\n".join(line for line in latex.splitlines() if not line.startswith(r"\caption")))

# %%
files = uctpt.save_plots(runs[0], folder / "figures", bins=15)
[file.name for file in files if file.suffix == ".pdf"]

# %% tags=["hide-input"]
picture = Figure(
    files[-1].read_bytes(), metadata={"alt": "Error rate against coverage, for five methods."}
)
scratch.cleanup()
picture

# %% [markdown]
# From a terminal, the last two steps are:
#
# ```bash
# uctpt run eurosat,pets --methods tpt --set objective=my.py:renyi --seeds 0,1,2 --out runs/mine
# uctpt report runs --latex --plots figures
# ```
#
# ## Limits
#
# These figures come from the small model on eighteen patches of three photographs. They show the
# tools, and say nothing about the methods. [Reports and tables](../book/reports.md) has the options.
