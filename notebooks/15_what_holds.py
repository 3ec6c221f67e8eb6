# %% [markdown]
# # What decides the step?
#
# Reading the method closely raises questions that the paper does not ask. This chapter measures
# those that no earlier one has.
#
# ## The equation
#
# From a fresh state, AdamW {cite:p}`loshchilov2019` divides each coordinate of the gradient $g$ by
# its own size. Apart from a slight weight decay, {py:func}`~uctpt_core.engine.adapt.adapt` takes
# the step
#
# $$ \Delta P = -\eta \, \frac{g}{|g| + 10^{-8}} \approx -\eta \operatorname{sign} g. $$ (eq-sign-step)
#
# With $g = g_\text{ent} + \lambda g_\text{reg}$, each coordinate obeys whichever term is larger
# there.

# %% tags=["hide-cell"]
# On Colab, this fetches the project and installs it beside Colab's own torch.
import os
import subprocess
import sys

REPOSITORY = ""
if "google.colab" in sys.modules and "/content/uctpt" not in sys.path:
    address = REPOSITORY or input("The address of this project's git repository: ")
    subprocess.run(["git", "clone", "--depth=1", address, "/content/uctpt"], check=False)
    subprocess.run([sys.executable, "/content/uctpt/tools/colab.py"], check=True)
    sys.path.insert(0, "/content/uctpt")
    os.chdir("/content/uctpt/notebooks")

# %% tags=["parameters"]
profile = "cpu"  # "colab" or "paper" runs real CLIP on a GPU

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from uctpt_core.report.results import Results
from uctpt_core.report.tables import mean_text
from uctpt_core.study.book import INTERVALS, Study, resolved
from uctpt_core.study.display import say, show

study = Study(profile)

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
for results in study.results("components"):
    bits = {
        row: np.array([np.unpackbits(bytearray(signs)) for signs in results.frame(row).signs])
        for row in ("uc-tpt", "+ target", "regulariser alone")
    }
    active = results.frame("regulariser alone").gradient_norm.to_numpy() > 0
    disputed = (bits["+ target"] != bits["regulariser alone"]) & active[:, None]
    won = (bits["uc-tpt"] == bits["regulariser alone"]) & disputed
    say(
        f"The views disagree on {active.mean():.0%} of the images. There the regulariser wins "
        f"{won.sum() / max(1, disputed.sum()):.1%} of the disputed signs. {results.source}"
    )

# %% [markdown]
# ### A-TPT's sign
#
# At commit d76ecf6, A-TPT's script for the fine-grained sets negates the angle twice, so its step
# narrows the angles that the slides widen. Its script for natural shift has the slides' sign. We do
# not know which produced any published number, so we run both.

# %%
main = study.results("main")
for results in main:
    pair = Results(results.runs, {name: name for name in ("a-tpt", "a-tpt-released", "tpt")})
    caption = f"Paired differences from a-tpt, with the slides' sign. {results.source} {INTERVALS}"
    show(pair.table(against="a-tpt"), caption)

# %% [markdown]
# ### How much do our readings matter?
#
# The paper leaves some choices open, and in two places we depart from what it prints.
# {doc}`../book/methods` gives the reasons. Here is each alternative.

# %%
readings = study.ablation("readings")

# %% [markdown]
# The paper also gives a few internal figures. Its Appendix F has a raw $U$ of 242.1 ± 3.28 on
# EuroSAT, normalised to 0.38 ± 0.20. Its Table 6 has mean gates of 0.013 to 0.018 on confident
# errors. A reading that matches the authors' code should reproduce them on CLIP.

# %% tags=["hide-input"]
for results in readings:
    chosen = results.each().get("eurosat", results)
    rows = {}
    for row in ("uc-tpt", "uc-tpt-literal", "Jacobian of logits"):
        frame = chosen.frame(row)[["u_mean", "u_std", "u_norm_mean", "u_norm_std"]]
        gate = mean_text(chosen.confident_errors(row)["mean gate"], 3)
        rows[row] = [*frame.apply(mean_text), gate]
    names = ["U: mean", "U: std", "Normalised: mean", "Normalised: std", "Gate on confident errors"]
    caption = f"The same figures under three readings. {chosen.source} {INTERVALS}"
    show(pd.DataFrame(rows, names), caption)

# %% [markdown]
# One of them can be tested without CLIP. The least uncertain of 64 views always has $u = 0$, and so
# a gate of 0.525. That view alone makes the mean gate 0.008. A mean of 0.013 to 0.018 leaves almost
# nothing for the other 63, so on those images the step hears one or two views.
#
# ### Does any method beat the cheap rivals?
#
# ZERO {cite:p}`farina2024` lets the confident views vote and takes no step. SaLS
# {cite:p}`murugesan2024` maps TPT's logits back to their range before the step. `regulariser-only`
# takes O-TPT's step without looking at the image. The oracle fits one temperature on labels.

# %%
cheap = ["zero-shot", "zero", "tpt-sals", "regulariser-only", "temperature-oracle"]
for results in main:
    results.rows["temperature-oracle"] = "temperature-oracle"
    for metric in ("ece", "nll"):
        table = {
            rival: {
                m: results.text(m, metric, rival)
                for m in ("tpt", "r-tpt", "c-tpt", "o-tpt", "a-tpt", "uc-tpt")
            }
            for rival in cheap
        }
        caption = f"{metric.upper()} of each row minus each column; negative favours the row."
        show(pd.DataFrame(table), f"{caption} {results.source} {INTERVALS}")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for results in main:
    say(resolved(results, cheap, "ece", against="uc-tpt"))
    say(resolved(results, ["c-tpt", "o-tpt", "a-tpt"], "nll", against="regulariser-only"))
    say(resolved(results, ["a-tpt-released"], "confidence", against="a-tpt"))
for results in readings:
    agreement = results.same_signs("uc-tpt-literal", "uc-tpt").mean()
    say(
        f"With {results.model}, the printed equations and our reading share {agreement:.2f}% of their signs."
    )

# %% [markdown]
# Four more questions are answered where they arise: the inert injection in {doc}`05_conditioning`,
# each term's share of the spread in {doc}`06_uncertainty`, the gates' identities in {doc}`07_gate`,
# and the two meanings of SCE in {doc}`02_calibration`. {doc}`16_published` checks the papers'
# tables against each other.
#
# ## Limits
#
# The balance between the two terms depends on the model, so who wins on CLIP is open until a GPU
# run fills these tables. ZERO defines no probabilities. Ours are smoothed vote shares, and its ECE
# and NLL depend on that choice.
