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
# With no label to aim at, TPT aims at certainty. It keeps the tenth of the views with the lowest
# entropy, $S$, and lowers the entropy of their mean prediction:
#
# $$ L_\text{TPT} = H\Bigl(\frac{1}{|S|} \sum_{i \in S} p_i\Bigr). $$ <!-- eq-tpt -->
#
# That is [`marginal_entropy`](../uctpt_core/method/objectives.py "uctpt_core.method.objectives.marginal_entropy"). R-TPT ([Sheng et al., 2025](../book/references.bib "sheng2025"))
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
profile = "cpu"  # "colab" or "paper" runs real CLIP on a GPU

# %% tags=["hide-input"]
import pandas as pd
import torch

from uctpt_book.display import say, show
from uctpt_book.findings import effect, sample
from uctpt_book.means import mean_text
from uctpt_book.study import INTERVALS, Study, fold_of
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

# %%
found = study.results("main")
for results in found:
    before = results.frame("zero-shot").correct.map({True: "right", False: "wrong"})
    gains = {}
    for method in ("tpt", "o-tpt", "uc-tpt"):
        frame = results.frame(method)
        gain = 100 * (frame.confidence - frame.confidence_before)
        gains[method] = gain.groupby(before).apply(mean_text, digits=1)
    caption = "Points of confidence gained, by whether zero-shot was right."
    show(
        pd.DataFrame(gains).T,
        f"{caption} {results.source} {INTERVALS}",
        fold=fold_of(results, found),
    )

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for results in found:
    confidence, accuracy = (
        effect(results, "tpt", metric, "zero-shot") for metric in ("confidence", "accuracy")
    )
    say(f"With {sample(results)}, TPT {confidence} and {accuracy}.")

# %% [markdown]
# TPT's loss rewards confidence in whichever answer leads, right or wrong. Where confidence then rises
# faster than accuracy, calibration suffers. That is what the next methods try to hold back.
#
# ## Limits
#
# The small model is overconfident before any tuning, and so are CLIP and SigLIP on EuroSAT. There,
# anything that lowers their confidence will lower their ECE. CLIP starts nearer to calibration on most
# of the paper's sets, and there less confidence need not be better.
