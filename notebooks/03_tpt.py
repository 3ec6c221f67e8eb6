# %% [markdown]
# # TPT, and why it grows overconfident
#
# CLIP ([Radford et al., 2021](../book/references.bib "radford2021")) classifies by comparing an image's unit feature $z$ with the unit
# feature $v_c$ of the sentence "a photo of a {class}.": $p = \text{softmax}(s\, z V^\top)$, where
# $s$ is a fixed scale. Test-time prompt tuning ([Shu et al., 2022](../book/references.bib "shu2022")) treats the word vectors of
# "a photo of a" as parameters, and improves them on each test image alone. Why does that harm
# calibration?
#
# ## The equation
#
# With no label to aim at, TPT aims at certainty. It makes 64 *views*: the image itself, and 63 random crops. It keeps the tenth with the lowest
# entropy, $S$, and lowers the entropy of their mean prediction:
#
# $$ L_\text{TPT} = H\Bigl(\frac{1}{|S|} \sum_{i \in S} p_i\Bigr). $$ <!-- eq-tpt -->
#
# That is [`marginal_entropy`](../uctpt_core/method/objectives.py "uctpt_core.method.objectives.marginal_entropy"). After one step on it, TPT classifies the plain view, which is the image's central square. R-TPT ([Sheng et al., 2025](../book/references.bib "sheng2025"))
# lowers each of those views' own entropy instead, and predicts from a weighted mean of all the
# views.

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
import torch

from uctpt_book.display import show
from uctpt_book.means import mean_text
from uctpt_book.study import INTERVALS, Study
from uctpt_core.method.objectives import marginal_entropy

study = Study(profile)

# %% [markdown]
# ## A case to check by hand
#
# Take one view and two classes, with $p = (0.7, 0.3)$. The slope of the entropy along the first
# logit is $-p_1 p_2 \log(p_1 / p_2) = -0.21 \cdot 0.847 = -0.178$. It is negative whenever
# $p_1 > p_2$.

# %%
logits = torch.tensor([[0.7, 0.3]]).log().requires_grad_()
marginal_entropy(logits, gate=torch.ones(1)).backward()
[round(slope, 3) for slope in logits.grad[0].tolist()]

# %% [markdown]
# A step down that slope raises whichever class already leads. Nothing in the loss knows whether the
# leader is right.
#
# ## The experiment
#
# If that is the whole story, TPT should add confidence to wrong answers as well as to right ones.
# The table pools the images of all the sets.


# %%
def confidence_gained(results, method):
    """In points, for the images that zero-shot gets right and for those it gets wrong."""
    before, after = results.frame("zero-shot"), results.frame(method)
    gain = 100 * (after.confidence - before.confidence)
    return gain.groupby(before.correct.map({True: "Right answers", False: "Wrong answers"}))


results = study.clip("main")
gains = {
    m: confidence_gained(results, m).apply(mean_text, digits=1) for m in ("tpt", "o-tpt", "uc-tpt")
}
show(pd.DataFrame(gains).T, f"Points of confidence gained. {results.source} {INTERVALS}")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
stored = study.stored.clip("main")
right, wrong = confidence_gained(stored, "tpt").mean()
assert wrong > right > 0 and stored.direction("tpt", "gap", "zero-shot") == "higher"
study.finding(
    f"**TPT makes wrong answers more confident too.** It adds {right:.0f} points of confidence where "
    f"zero-shot was right, and {wrong:.0f} where it was wrong. So its confidence rises faster than "
    "its accuracy, which is what the next methods try to hold back."
)

# %% [markdown]
# ## Limits
#
# Right answers start nearer to full confidence, so they have less room to gain. And less confidence is
# not always better: CLIP starts close to calibrated on most of the paper's sets.
