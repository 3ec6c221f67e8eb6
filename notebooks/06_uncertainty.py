# %% [markdown]
# # The three uncertainties
#
# TPT trusts the views with the lowest entropy. UC-TPT keeps all 64, and asks of each how risky it
# would be to learn from. What does it measure, and which measure decides?
#
# ## The equations
#
# A view may resemble no class at all
# ([`alignment_uncertainty`](../uctpt_core/method/uncertainty.py "uctpt_core.method.uncertainty.alignment_uncertainty")):
#
# $$ U_\text{align} = 1 - \max_c \cos(z, v_c). \tag{9} $$ <!-- eq-align -->
#
# Its prediction may wobble when Gaussian noise is added to $z$. That gives $K = 5$ predictions $p^{(k)}$, with the mean $\bar p$
# ([`variance_uncertainty`](../uctpt_core/method/uncertainty.py "uctpt_core.method.uncertainty.variance_uncertainty")):
#
# $$ U_\text{var} = \frac{1}{K} \sum_k \lVert p^{(k)} - \bar p \rVert^2. \tag{12} $$ <!-- eq-variance -->
#
# Or it may swing when the prompt $P$ moves
# ([`jacobian_uncertainty`](../uctpt_core/method/uncertainty.py "uctpt_core.method.uncertainty.jacobian_uncertainty")). With
# $J_c = \partial p_c / \partial P$,
#
# $$ U_\text{jac} = \sum_c \bigl(1 - \cos(z, v_c)\bigr) \lVert J_c \rVert. \tag{13} $$ <!-- eq-jacobian -->
#
# That Jacobian is costly, so the paper replaces $\lVert J_c \rVert$ by $(J_c r)^2$ for one random
# vector $r$, the *probe*. It allows Gaussian entries or ±1, and we take ±1 ([`hutchinson_sensitivity`](../uctpt_core/engine/sensitivity.py "uctpt_core.engine.sensitivity.hutchinson_sensitivity")). This is
# Hutchinson's estimator ([Avron and Toledo, 2011](../book/references.bib "avron2011")), and what it estimates is the *squared* norm:
#
# $$ \mathbb{E}_r (J_c r)^2 = \lVert J_c \rVert^2. \tag{35} $$ <!-- eq-hutchinson -->
#
# The terms are added ([`fuse`](../uctpt_core/method/uncertainty.py "uctpt_core.method.uncertainty.fuse")),
#
# $$ U = U_\text{align} + U_\text{var} + U_\text{jac}, \tag{14} $$ <!-- eq-fusion -->
#
# and stretched over the views ([`min_max`](../uctpt_core/method/uncertainty.py "uctpt_core.method.uncertainty.min_max")):
#
# $$ u = \frac{U - \min U}{\max U - \min U + \epsilon}. \tag{30} $$ <!-- eq-min-max -->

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
import numpy as np
import pandas as pd
import torch
from skimage import data

from uctpt_book import plots
from uctpt_book.display import draw, show
from uctpt_book.means import estimate_mean, mean_text
from uctpt_book.names import written
from uctpt_book.study import INTERVALS, Study
from uctpt_core.data.images import read_image
from uctpt_core.engine.point import Sample, shared_start
from uctpt_core.engine.sensitivity import exact_sensitivity, hutchinson_sensitivity

study = Study(profile)
study.record("jacobian", "jacobian-alone")

# %% [markdown]
# ## A case to check by hand
#
# Let $J = (3, 4)$, so $\lVert J \rVert^2 = 25$. The four possible probes give 49, 1, 1 and 49.
# Their mean is right, and each alone is far off.

# %%
probes = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
estimates = (probes @ [3, 4]) ** 2
estimates.tolist(), float(estimates.mean())

# %% [markdown]
# ## The experiment
#
# ### How fast does Hutchinson's estimate converge?

# %%
from uctpt_core.engine.prompted import PromptedModel
from uctpt_core.features import encode_image, view_settings

model = study.model
towers = PromptedModel(model, ["tabby cat", "egyptian cat", "lynx"])
encoded = encode_image(model, read_image(data.chelsea()), view_settings(model, count=8))
point = shared_start(towers, Sample("cat", *encoded))

exact, counts = exact_sensitivity(point, "probabilities"), np.array([1, 4, 16, 64])
errors = []
for count in counts:
    trials = [hutchinson_sensitivity(point, count, "probabilities", f"trial {t}") for t in range(4)]
    errors.append(float((torch.stack(trials) / exact - 1).square().mean().sqrt()))
convergence = {"measured": errors, "theory: √(2 / probes)": np.sqrt(2 / counts)}
source = f"Measured with {written(model.label)} on 8 views of one photograph, over four trials."
show(pd.DataFrame(convergence, counts), f"Relative error, by probes. {source}")

# %% tags=["hide-input"]
figure, axis = plots.panels(height=2.8)
plots.curves(
    axis,
    counts,
    convergence,
    "o",
    xscale="log",
    yscale="log",
    xlabel="Probes",
    ylabel="Relative error",
)
draw(figure, f"The estimator's error. {source}", "Two falling lines that lie close together.")

# %% [markdown]
# ### Does one probe rank the views as the exact Jacobian does?
#
# The estimate is of a squared norm and the exact term has no square, so we compare the order of the views, and not the values.
# The square also changes the gates, which is why the mean gate differs even with many probes. The last
# column asks whether the step itself changes: it is the share of the prompt's coordinates that move the same way.


# %%
def rank_correlation(ours, theirs):
    pairs = zip(map(pd.Series, ours), map(pd.Series, theirs), strict=True)
    return mean_text([a.rank().corr(b.rank()) for a, b in pairs], most=1)


for results in study.on_clip("jacobian"):
    exact, rows = results.frame("exact"), {}
    for row in [row for row in results.rows if row != "exact"]:
        ours = results.frame(row)
        rows[row] = {
            "Rank correlation: term": rank_correlation(ours.jacobian, exact.jacobian),
            "Rank correlation: gate": rank_correlation(ours.gate, exact.gate),
            "Mean gate, minus exact": mean_text(ours.mean_gate - exact.mean_gate),
            "Same signs %": mean_text(results.same_signs(row, "exact"), most=100),
        }
    show(pd.DataFrame(rows).T, f"Agreement with the exact Jacobian. {results.source} {INTERVALS}")

# %% [markdown]
# That last column flatters the estimate, since [the regulariser decides](12_ablating_the_loss.ipynb#finding) nearly every sign.
# So here is the same with the regulariser off. As a yardstick, the last row leaves the Jacobian term out.

# %%
for results in study.on_clip("jacobian-alone"):
    rows = {
        row: mean_text(results.same_signs(row, "exact"), most=100)
        for row in ("one probe", "no Jacobian term")
    }
    caption = f"Agreement with the exact Jacobian, with no regulariser. {results.source}"
    show(pd.DataFrame(rows, ["Same signs %"]).T, f"{caption} {INTERVALS}")

# %% [markdown]
# ### Which term decides?
#
# A term that is the same for all views is removed by [the normalisation](06_uncertainty.ipynb "eq-min-max"), however large it is. What
# counts is its spread over the views.


# %%
def shares(results):
    spread = results.frame("uc-tpt")[["align_std", "variance_std", "jacobian_std"]]
    spread.columns = ["Alignment", "Variance", "Jacobian"]
    return 100 * spread.div(spread.sum(axis=1), axis=0)


results = study.clip("main")
table = {
    name: shares(one).apply(mean_text, digits=1, least=0, most=100)
    for name, one in results.each().items()
}
caption = "Each term's share, in percent, of the summed standard deviations."
show(pd.DataFrame(table).T, f"{caption} {results.source} {INTERVALS}")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
share = shares(study.stored.clip("main")).mean()
assert share.Jacobian > 90
study.finding(
    f"**The Jacobian term decides.** It supplies {share.Jacobian:.1f}% of the spread over the views, "
    "so the sum of the three is no equal vote."
)

full_step, alone = study.stored.clip("jacobian"), study.stored.clip("jacobian-alone")
whole = full_step.same_signs("probes = 1", "exact")
probe, without = (alone.same_signs(row, "exact") for row in ("one probe", "no Jacobian term"))
lead = estimate_mean(probe - without)
assert whole.mean() > 95 and probe.mean() < 85 and lead.low < 0 < lead.value
study.finding(
    f"**The paper's estimate, with one probe, is a poor stand-in for the exact Jacobian, and the regulariser hides that.** On {full_step.images} EuroSAT images, the full step has {whole.mean():.0f}% "
    f"of the signs that the exact Jacobian gives. With the regulariser off, on {alone.images} images, it has {probe.mean():.0f}%, which is "
    f"not clearly better than the {without.mean():.0f}% of leaving the term out."
)

# %% [markdown]
# ## Limits
#
# The terms' sizes depend on the model's logit scale and word vectors, so the shares on other
# models may differ. The paper's Eq. 11 has no logit scale, which would make $U_\text{var}$ vanishingly small.
# We apply the scale, and [What decides the step?](15_what_holds.ipynb) tests that reading. With many probes the estimate
# tends to the squared norm and not to [the Jacobian term](06_uncertainty.ipynb "eq-jacobian"), so the rank correlation need not reach 1.
# With the regulariser off we tried only one probe, so we cannot say how much of that gap is its noise, and how much the square.
