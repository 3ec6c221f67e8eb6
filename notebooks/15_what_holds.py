# %% [markdown]
# # What decides the step?
#
# Reading the method closely raises questions that the paper does not ask. This chapter measures
# those that no earlier one has.
#
# ## The equation
#
# From a fresh state, AdamW ([Loshchilov and Hutter, 2019](../book/references.bib "loshchilov2019")) divides each coordinate of the gradient $g$ by
# its own size. Apart from a slight weight decay, [`adapt`](../uctpt_core/engine/adapt.py "uctpt_core.engine.adapt.adapt") takes
# the step
#
# $$ \Delta P = -\eta \, \frac{g}{|g| + 10^{-8}} \approx -\eta \operatorname{sign} g. $$ <!-- eq-sign-step -->
#
# With $g = g_\text{ent} + \lambda g_\text{reg}$, each coordinate obeys whichever term is larger
# there.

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
import numpy as np
import pandas as pd

from uctpt_book.display import say, show
from uctpt_book.findings import effect, overconfidence, sample
from uctpt_book.results import Results
from uctpt_book.study import INTERVALS, Study, fold_of

study = Study(profile)
study.record("components", "readings")

# %% [markdown]
# ## A case to check by hand
#
# Let $g_\text{ent} = (2, -3)$ and $g_\text{reg} = (-0.1, 0.01)$. At $\lambda = 80$ the sum is
# $(-6, -2.2)$: each term wins one coordinate. A gate of 0.1 makes it $(-7.8, 0.5)$, and the
# regulariser wins both. The step has turned, and is no shorter.

# %%
entropy, regulariser = np.array([2, -3]), np.array([-0.1, 0.01])
{gate: np.sign(gate * entropy + 80 * regulariser).tolist() for gate in (1, 0.1)}

# %% [markdown]
# ## The experiments
#
# ### Who decides the signs?
#
# Where the two terms disagree, one of them loses. We compare the full step with each term's own
# step. We count only images whose views disagree, since the regulariser is zero for the rest.

# %%
shares = {}
for results in study.results("components"):
    bits = {
        row: np.array([np.unpackbits(bytearray(signs)) for signs in results.frame(row).signs])
        for row in ("uc-tpt", "+ target", "regulariser alone")
    }
    active = results.frame("regulariser alone").gradient_norm.to_numpy() > 0
    disputed = (bits["+ target"] != bits["regulariser alone"]) & active[:, None]
    won = (bits["uc-tpt"] == bits["regulariser alone"]) & disputed
    share = won.sum() / max(1, disputed.sum())
    shares[sample(results)] = share
    say(
        f"The views disagree on {active.mean():.0%} of the images. There the regulariser wins "
        f"{share:.1%} of the disputed signs. {results.source}"
    )

# %% [markdown]
# ### A-TPT's sign
#
# At commit d76ecf6, A-TPT's script for the fine-grained sets negates the angle twice, so its step
# narrows the angles that the slides widen. Its script for natural shift has the slides' sign. We do
# not know which produced any published number, so we run both.

# %%
main = study.results("main")
for results in [results for results in main if "a-tpt-released" in results.rows]:
    pair = Results(results.runs, {name: name for name in ("a-tpt", "a-tpt-released", "tpt")})
    caption = f"Each row minus a-tpt, which has the slides' sign. {results.source} {INTERVALS}"
    show(pair.table(against="a-tpt"), caption, fold=fold_of(results, main))

# %% [markdown]
# ### How much do our readings matter?
#
# The paper leaves some choices open, and in two places we depart from what it prints.
# [Methods and options](../book/methods.md) gives the reasons. Here is each alternative.

# %%
readings = study.ablation("readings")

# %% [markdown]
# [SigLIP, the later rivals, and our reading](20_siglip.ipynb) holds these readings against the few internal figures that the paper gives.
#
# ### Does any method beat the cheap rivals?
#
# ZERO ([Farina et al., 2024](../book/references.bib "farina2024")) lets the confident views vote and takes no step. SaLS
# ([Murugesan et al., 2024](../book/references.bib "murugesan2024")) maps TPT's logits back to their range before the step. `regulariser-only`
# takes O-TPT's step without looking at the image. The oracle fits one temperature on labels.
# [SigLIP, the later rivals, and our reading](20_siglip.ipynb) adds CoTS, which fits one without. ZERO needs crops of its own, and is
# recorded only under the GPU profiles.

# %%
cheap = ["zero-shot", "zero", "tpt-sals", "regulariser-only", "temperature-oracle"]
for results in main:
    say(overconfidence(results, [rival for rival in cheap[1:4] if rival in results.rows]))
for results in main:
    results.add_oracle()
    for metric in ("ece", "nll"):
        table = {
            rival: {
                m: results.text(m, metric, rival)
                for m in ("tpt", "r-tpt", "c-tpt", "o-tpt", "a-tpt", "uc-tpt")
            }
            for rival in cheap
            if rival in results.rows
        }
        caption = f"{metric.upper()} of each row minus each column; negative favours the row."
        fold = f"{metric.upper()} of every pair: {results.model_label}"
        show(pd.DataFrame(table), f"{caption} {results.source} {INTERVALS}", fold=fold)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for measured, share in shares.items():
    winner = "regulariser" if share > 0.5 else "entropy loss"
    say(
        f"With {measured}, **the {winner} decides the step**: it wins {max(share, 1 - share):.1%} of "
        "the signs that the two terms dispute."
    )
for results in readings:
    agreement = results.same_signs("uc-tpt-literal", "uc-tpt").mean()
    say(
        f"With {sample(results)}, following the printed equations in place of our reading changes "
        f"{100 - agreement:.2f}% of the signs."
    )
for results in [results for results in main if "a-tpt-released" in results.rows]:
    change = effect(results, "a-tpt-released", "confidence", "a-tpt")
    say(f"With {sample(results)}, reversing A-TPT's sign, as one released script does, {change}.")

# %% [markdown]
# Four more questions are answered where they arise: the inert injection in [Shallow conditioning](05_conditioning.ipynb),
# each term's share of the spread in [The three uncertainties](06_uncertainty.ipynb), the gates' identities in [The gate and the entropy target](07_gate.ipynb),
# and the two meanings of SCE in [Calibration and its metrics](02_calibration.ipynb). [Do the published tables agree?](16_published.ipynb) checks the papers'
# tables against each other.
#
# ## Limits
#
# The balance between the two terms depends on the model, and CLIP's ablations are not recorded, so who
# wins there is open. ZERO defines no probabilities. Ours are smoothed vote shares, and its ECE
# and NLL depend on that choice.
