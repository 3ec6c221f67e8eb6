# %% [markdown]
# # Learned prompts, and seeds
#
# Does the ranking hold when tuning starts from a learned prompt? And does it hold when only the
# random views change?
#
# ## The starting points
#
# CoOp ([Zhou et al., 2022](../book/references.bib "zhou2022coop")) learns the prompt $P$ on labelled images. CoCoOp
# ([Zhou et al., 2022](../book/references.bib "zhou2022cocoop")) adds a shift computed from the image feature $z$, and tuning starts from
# their sum ([`shift`](../uctpt_core/models/checkpoints.py "uctpt_core.models.checkpoints.Checkpoint.shift")):
#
# $$ P(z) = P + W_2 \, \text{ReLU}(W_1 z + b_1) + b_2. $$ <!-- eq-cocoop -->
#
# MaPLe ([Khattak et al., 2023](../book/references.bib "khattak2023")) also projects the prompt into the image tower. Its image features then
# change with the step, so they cannot be cached, and the gradient runs through both towers.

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

from uctpt_book.display import show
from uctpt_book.study import INTERVALS, Study
from uctpt_core.evaluation.metrics import measure
from uctpt_core.report.tables import HEADINGS

study = Study(profile)
study.record("learned-prompts", "seeds")

# %% [markdown]
# ## The experiments
#
# ### Table 15
#
# Tuning from a learned prompt needs the trainers' checkpoints for ViT-B/16; [GPUs and Colab](../book/gpu.md) says where to put them.

# %% tags=["hide-input"]
study.claims("Table 15")
study.published("uc-tpt-table-15", "MaPLe and CoOp with CLIP ViT-B/16, in percent")
study.published("a-tpt-coop", "ECE in percent from CoOp and CoCoOp", ["ece"])

# %% tags=["hide-input"]
for results in study.on_clip("learned-prompts"):
    for metric, heading in {"accuracy": "Accuracy", "ece": "ECE"}.items():
        caption = f"{heading} in percent. {results.source} {INTERVALS}"
        show(results.by_dataset(metric), caption, fold=f"{heading}, ours")

# %% [markdown]
# ### Table 14
#
# The paper finds that UC-TPT's ECE varies least from seed to seed: a standard deviation of 0.127,
# against O-TPT's 0.140. **Three seeds cannot settle that**, the paper's or ours, since a standard
# deviation from three values is uncertain by more than a factor of three.
# The seed decides the views, the noise and the probe. The images are the same for every seed.

# %% tags=["hide-input"]
study.published("uc-tpt-table-14", "standard deviations over three seeds")


# %%
def over_seeds(results):
    """Each method's mean and standard deviation over the seeds, averaged over the datasets."""
    rows = [
        {"method": method, "dataset": dataset}
        | {HEADINGS[m]: measure(scores, m) for m in ("accuracy", "ece", "confidence")}
        for method in results.rows
        for dataset, scores in zip(results.columns, results.scores(method), strict=True)
    ]
    table = pd.DataFrame(rows).groupby(["dataset", "method"], sort=False).agg(["mean", "std"])
    return table.groupby("method", sort=False).mean()


results = study.clip("seeds")
show(over_seeds(results), f"Over three seeds, in percent. {results.source}", 1)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
stored = study.stored.clip("seeds")
spread = over_seeds(stored)["Confidence", "std"]
assert len(stored.runs) == 3 and not stored.is_complete and spread["zero-shot"] < 1e-3
assert not study.stored.on_clip("learned-prompts")
study.finding(
    f"**We can answer neither question yet.** We have no learned prompts to start from. On {stored.images} "
    f"images, the seed moves UC-TPT's mean confidence by {spread['uc-tpt']:.1f} points and O-TPT's by "
    f"{spread['o-tpt']:.1f}. Such spreads shrink as the images grow in number, so they cannot be held "
    "against the paper's, which are for whole test sets."
)

# %% [markdown]
# ## Limits
#
# No real checkpoint has been loaded: the loaders are tested on files written with the trainers' keys.
