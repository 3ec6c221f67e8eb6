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
profile = "cpu"  # "colab" or "paper" records the experiments on a GPU

# %% tags=["hide-input"]
import pandas as pd

from uctpt_book.display import show
from uctpt_book.experiments import EXPERIMENTS, key_of
from uctpt_book.means import mean_text
from uctpt_book.results import Results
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
added = study.on_clip("with-uncertainty")
for results in added:
    rows = {}
    for rival in ("c-tpt", "o-tpt", "a-tpt", "r-tpt"):
        joined = f"{rival} + uncertainty"
        rows[rival] = {"Same signs %": mean_text(results.same_signs(joined, rival), 1, most=100)}
        for metric in ("confidence", "nll", "accuracy"):
            rows[rival][f"Δ {HEADINGS[metric]}"] = results.text(joined, metric, rival)
    caption = f"What UC-TPT's entropy loss changes in each method. {results.source} {INTERVALS}"
    show(pd.DataFrame(rows).T, caption, fold=fold_of(results, added))

# %% [markdown]
# ### Figure 1
#
# The paper's Figure 1b draws Table 13, in which R-TPT gains the most. Figure 1a draws Table 7's measures, without ImageNet.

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
starts = study.on_clip("initial-prompts")
for results in starts:
    caption = f"Each start and method. {results.source} {INTERVALS}"
    show(results.table(("accuracy", "confidence", "nll")), caption, fold=fold_of(results, starts))

# %% [markdown]
# ### Table 18
#
# This table starts from "the photo of the cool", and the *cool* rows above are ours. The paper's average for O-TPT
# does not follow from its row ([Do the published tables agree?](16_published.ipynb)), so we test the claim against A-TPT.

# %% tags=["hide-input"]
study.claims("Table 18")
study.published("uc-tpt-table-18", "ECE in percent from the cool prompt", ["ece"])

# %% [markdown]
# ### Table 19
#
# The number of views. With one view there is nothing to normalise over, so the paper keeps a running
# range over images. One view also names only one class, so the regulariser has no pair of classes to act on.
# The gate then only scales the gradient, which does not change AdamW's first step.

# %% tags=["hide-input"]
ONE_VIEW = EXPERIMENTS["views"].rows["N = 1, running"]
study.claims("Table 19")
study.published("uc-tpt-table-19", "averages in percent, with CLIP ViT-B/16")
_ = study.ablation("views")
single = Results(study.reproduction("ablation-streams"), {"One view": key_of(ONE_VIEW)})
table = single.table(("confidence", "nll", "accuracy"), against="zero-shot")
show(table, f"UC-TPT with one view, minus zero-shot. {single.source} {INTERVALS}")

# %% [markdown]
# ### Table 20
#
# The number of steps, which the paper tries with RN50 on ImageNet-V2. We lack that set, so we show ViT-B/16 on EuroSAT in its place. The first step is the same in every row, so
# its signs agree by construction.

# %% tags=["hide-input"]
study.claims("Table 20")
steps = study.ablation("steps", table="uc-tpt-table-20")

# %% tags=["hide-input"]
study.differences(steps, against="uc-tpt")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
joined, views, steps = map(study.stored.clip, ("with-uncertainty", "views", "steps"))
r_tpt, o_tpt = (joined.interval(f"{m} + uncertainty", "confidence", m) for m in ("r-tpt", "o-tpt"))
more = steps.interval("steps = 5", "confidence", "uc-tpt")
signs = views.same_signs("N = 16", "uc-tpt").mean()
assert r_tpt.high < 0 and o_tpt.high < 0 and more.low > 0 and signs > 90
assert joined.direction("c-tpt + uncertainty", "confidence", "c-tpt") == "lower"
assert joined.direction("a-tpt + uncertainty", "confidence", "a-tpt") == "unresolved"
study.finding(
    "**UC-TPT's entropy loss makes most other methods less confident**: R-TPT by "
    f"{-r_tpt.value:.0f} points on {joined.images} EuroSAT images, O-TPT by {-o_tpt.value:.0f} and C-TPT too, but not A-TPT. UC-TPT itself needs few "
    f"views: its step with 16 goes the same way as with 64 in {signs:.0f}% of the coordinates. More steps undo "
    f"its caution: five raise its confidence by a further {more.value:.0f} points."
)

# %% [markdown]
# ## Limits
#
# The paper does not say how it joins its loss to each rival, or how it weights two regularisers.
# The readings here are ours. The random prompt is one draw, shared by all images.
