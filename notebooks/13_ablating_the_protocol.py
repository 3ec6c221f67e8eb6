# %% [markdown]
# # Ablating the protocol
#
# Does UC-TPT's loss help other methods, and does it survive other prompts, fewer views and more
# steps? The tables read as in [Ablating the loss](12_ablating_the_loss.ipynb).
#
# ## The equation
#
# Any objective combines with any list of regularisers $R_k$
# ([`penalties`](../uctpt_core/method/regularisers.py "uctpt_core.method.regularisers.penalties")):
#
# $$ L = L_\text{objective} + \sum_k \lambda_k R_k. $$ <!-- eq-combined -->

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
import pandas as pd

from uctpt_book.display import say, show
from uctpt_book.findings import effect, sample
from uctpt_book.means import mean_text
from uctpt_book.study import INTERVALS, Study, fold_of
from uctpt_core.report.tables import HEADINGS

study = Study(profile)
study.record("with-uncertainty", "combined", "initial-prompts", "views", "steps")

# %% [markdown]
# ## The experiments
#
# ### Table 13
#
# Each rival keeps its regulariser and its way of predicting, and takes UC-TPT's entropy loss.

# %% tags=["hide-input"]
study.claims("Table 13")
study.published("uc-tpt-table-13", "ECE in percent, with CLIP ViT-B/16")
added = study.results("with-uncertainty")
for results in added:
    rows = {}
    for rival in ("c-tpt", "o-tpt", "a-tpt", "r-tpt"):
        joined = f"{rival} + uncertainty"
        rows[rival] = {"Same signs %": mean_text(results.same_signs(joined, rival), most=100)}
        for metric in ("confidence", "nll", "ece"):
            rows[rival][f"Δ {HEADINGS[metric]}"] = results.text(joined, metric, rival)
    caption = f"Each method with uncertainty, minus itself without. {results.source} {INTERVALS}"
    show(pd.DataFrame(rows).T, caption, fold=fold_of(results, added))

# %% [markdown]
# ### Figure 1
#
# Its part b draws Table 13, in which R-TPT gains the most. Its part a draws Table 7.

# %% tags=["hide-input"]
study.claims("Figure 1")

# %% [markdown]
# ### Table 16
#
# Each row adds a rival's regulariser to UC-TPT's own, with its own λ.

# %% tags=["hide-input"]
study.claims("Table 16")
study.published("uc-tpt-table-16", "accuracy and ECE in percent, with CLIP ViT-B/16")
_ = study.ablation("combined")

# %% [markdown]
# ### Table 17
#
# *Random* starts from seeded normal vectors, *cool* from "the photo of the cool", and *manual* from
# "a photo of a".

# %% tags=["hide-input"]
study.claims("Table 17")
study.published("uc-tpt-table-17", "ECE in percent from a random prompt", ["ece"])
starts = study.results("initial-prompts")
for results in starts:
    caption = f"Each start and method. {results.source} {INTERVALS}"
    show(results.table(), caption, fold=fold_of(results, starts))

# %% [markdown]
# ### Table 18
#
# The start "the photo of the cool", whose rows are in the table above. The paper's average for O-TPT
# does not follow from its row ([Do the published tables agree?](16_published.ipynb)), so we test the claim against A-TPT.

# %% tags=["hide-input"]
study.claims("Table 18")
study.published("uc-tpt-table-18", "ECE in percent from the cool prompt", ["ece"])

# %% [markdown]
# ### Table 19
#
# The number of views. With one view there is nothing to normalise over, so the paper keeps a running
# range over images. A single view also has no pair, so the regulariser is zero and the gate cancels
# from the step.

# %% tags=["hide-input"]
study.claims("Table 19")
study.published("uc-tpt-table-19", "averages in percent, with CLIP ViT-B/16")
views = study.ablation("views")

# %% [markdown]
# ### Table 20
#
# The number of steps, which the paper tries with RN50. The first step is the same in every row, so
# its signs agree by construction.

# %% tags=["hide-input"]
study.claims("Table 20")
steps = study.ablation("steps", table="uc-tpt-table-20")

# %% tags=["hide-input"]
study.differences(steps, against="uc-tpt")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for results in added:
    rivals = [effect(results, f"{name} + uncertainty", "gap", name) for name in ("r-tpt", "o-tpt")]
    say(
        f"**Does the loss help others?** With {sample(results)}, in R-TPT it {rivals[0]}. "
        f"In O-TPT it {rivals[1]}."
    )
for results in starts:
    change = effect(results, "random: uc-tpt", "gap", "random: o-tpt")
    say(
        f"**From a random prompt**, with {sample(results)}, taking UC-TPT in place of O-TPT {change}."
    )
for results in views:
    change = effect(results, "N = 4", "gap", "uc-tpt")
    say(f"**Fewer views.** With {sample(results)}, taking 4 in place of 64 {change}.")
for results in steps:
    change = effect(results, "steps = 5", "gap", "uc-tpt")
    say(f"**More steps.** With {sample(results)}, taking five in place of one {change}.")

# %% [markdown]
# ## Limits
#
# The paper does not say how it joins its loss to each rival, or how it weights two regularisers.
# The readings here are ours. The random prompt is one draw, shared by all images.
