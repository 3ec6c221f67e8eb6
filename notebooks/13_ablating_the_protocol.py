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
from uctpt_book.study import INTERVALS, SHARP, Study, fold_of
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
vit = study.clip("initial-prompts")
behind = {
    name: {
        start: one.text(f"{start}: uc-tpt", "nll", f"{start}: o-tpt")
        for start in ("manual", "random", "cool")
    }
    for name, one in vit.each().items()
}
caption = f"UC-TPT's NLL minus O-TPT's, from each start. {vit.source} {INTERVALS}"
show(pd.DataFrame(behind), caption, fold="UC-TPT against O-TPT, set by set")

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
study.ablation("views")
fewer = study.clip("views")
alike = {
    name: {f"N = {count}": one.same_signs(f"N = {count}", "uc-tpt").mean() for count in (4, 16, 32)}
    for name, one in fewer.each().items()
}
caption = f"Percent of the signs that are the same as with 64 views. {fewer.source}"
show(pd.DataFrame(alike), caption, 1, fold="Same signs, set by set")
single = Results(study.reproduction("ablation-streams"), {"One view": key_of(ONE_VIEW)})
table = single.table(("confidence", "nll", "accuracy"), against="zero-shot")
show(table, f"UC-TPT with one view, minus zero-shot. {single.source} {INTERVALS}")

# %% [markdown]
# ### Table 20
#
# The number of steps, which the paper tries with RN50 on ImageNet-V2. We lack that set, so we show ViT-B/16 on our three sets in its place. The first step is the same in every row, so
# its signs differ only by [rounding](12_ablating_the_loss.ipynb#limits).

# %% tags=["hide-input"]
study.claims("Table 20")
steps = study.ablation("steps", table="uc-tpt-table-20", set_by_set=True)

# %% tags=["hide-input"]
study.differences(steps, against="uc-tpt")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
joined = study.stored.clip("with-uncertainty")
less = {
    rival: -joined.interval(f"{rival} + uncertainty", "confidence", rival).value
    for rival in ("r-tpt", "c-tpt", "o-tpt", "a-tpt")
}
for rival in less:
    assert joined.direction(f"{rival} + uncertainty", "confidence", rival) == "lower"
    assert joined.direction(f"{rival} + uncertainty", "nll", rival) == "unresolved"
assert list(joined.each()) == ["eurosat", "flowers102", "pets"]
study.finding(
    f"**UC-TPT's entropy loss makes the other methods less confident.** On {joined.images} images of EuroSAT, Flowers102 and Pets, it takes "
    f"{less['r-tpt']:.1f} points off R-TPT's confidence, {less['c-tpt']:.1f} off C-TPT's, {less['o-tpt']:.1f} off O-TPT's "
    f"and {less['a-tpt']:.1f} off A-TPT's. It does not clearly change any method's NLL."
)

starts, views = map(study.stored.clip, ("initial-prompts", "views"))
for one in starts.each().values():
    for start in ("random", "cool"):
        assert one.direction(f"{start}: uc-tpt", "nll", f"{start}: o-tpt") == "higher"
signs = {name: one.same_signs("N = 16", "uc-tpt").mean() for name, one in views.each().items()}
assert signs["eurosat"] > 90
assert {views.direction("N = 16", m, "uc-tpt") for m in SHARP} == {"unresolved"}
study.finding(
    "**UC-TPT needs few views.** With 16, its step goes the same way as with 64 in "
    f"{signs['eurosat']:.0f}% of the coordinates on EuroSAT, {signs['flowers102']:.0f}% on Flowers102 and {signs['pets']:.0f}% on Pets. "
    "Over the three sets, its confidence, NLL and accuracy do not clearly change."
)
study.finding(
    '**Another starting prompt does not put it ahead.** From a random one, and from "the photo of the cool", '
    "its NLL is worse than O-TPT's on all three sets."
)

sets = study.stored.clip("steps").each()
surer = sets["eurosat"].interval("steps = 5", "confidence", "uc-tpt")
two, five = (sets["pets"].interval(f"steps = {count}", "accuracy", "uc-tpt") for count in (2, 5))
flowers = sets["flowers102"].interval("steps = 5", "accuracy", "uc-tpt")
assert surer.low > 0 > max(two.high, flowers.high) and five.value < two.value
assert {one.direction("steps = 2", "nll", "uc-tpt") for one in sets.values()} == {"higher"}
study.finding(
    "**Take only one step.** A second already makes the NLL worse on all three sets. On Pets it costs "
    f"{-two.value:.0f} points of accuracy. Five steps cost {-five.value:.0f} there, and {-flowers.value:.1f} on Flowers102. On EuroSAT they "
    f"raise the confidence by {surer.value:.0f} points. The paper's Table 20 loses only 0.3 points of accuracy in five steps, "
    "with another model and test set."
)

# %% [markdown]
# ## Limits
#
# The paper does not say how it joins its loss to each rival, or how it weights two regularisers.
# Nor does it say what a later step computes anew; we renew the gate and the views' classes.
# The readings here are ours. The random prompt is one draw, shared by all images.
