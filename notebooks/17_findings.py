# %% [markdown]
# # Findings
#
# Which of the paper's claims hold? This page gives each claim, our evidence and a verdict. Its
# numbers are computed from the stored records, so a new run changes the verdicts.
#
# Read the model's name in each verdict. **The small model is not CLIP.** It shows how the method
# behaves, and can neither confirm nor refute a figure measured on CLIP.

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
from uctpt_core.study.book import Study
from uctpt_core.study.claims import CLAIMS
from uctpt_core.study.costs import cost_source, series
from uctpt_core.study.display import say

study = Study(profile)

# %% [markdown]
# ## Claims that mathematics settles
#
# These do not depend on any weights.
#
# | Claim | Evidence | Verdict |
# | --- | --- | --- |
# | A scalar injection conditions the prompt on the image (Eq. 7) | CLIP's LayerNorms remove it ({doc}`05_conditioning`) | **Fails on CLIP**, as printed; acts on BERT towers |
# | The gate brakes the update (Section 5, Appendix I) | It scales the gradient, but one AdamW step has a fixed length ({doc}`07_gate`) | **Fails** for the step; holds for the gradient |
# | Inverse-variance weights are optimal (Propositions 1, 2) | Checked numerically ({doc}`07_gate`) | **Holds**; that the gate is such a weight is assumed |
# | The target keeps hesitant views from sharpening (Eq. 16) | With many classes, and the rest spread evenly, the loss falls all the way to certainty ({doc}`07_gate`) | **Not in general** |
# | Hutchinson's estimate is unbiased (Eq. 35) | It converges at the expected rate ({doc}`06_uncertainty`) | **Holds** for the squared norm; Eq. 13 has the norm |
# | The tanh gate is an alternative to the sigmoid (Eq. 53) | It is the sigmoid at twice the slope ({doc}`07_gate`) | **The same gate** |
# | An angle's gradient does not fade (A-TPT slides) | Computed ({doc}`04_geometry`) | **Holds** |
#
# ## Claims about results
#
# Each is a paired difference in points (NLL in nats), with its 95% interval. *Holds* and *reversed*
# mean that the interval excludes zero, and *no effect* that it lies within 0.1 points of it. *Not
# resolved* means that this sample cannot tell, not that there is no effect. The chapters name the
# datasets and the hardware.

# %% tags=["hide-input"]
found = {name: study.results(name, record=False) for name in {claim.experiment for claim in CLAIMS}}
lines = ["| Claim | Verdict |", "| --- | --- |"]
for claim in CLAIMS:
    verdicts = [claim.judge(results) for results in found[claim.experiment]]
    if all(results.model.startswith("small") for results in found[claim.experiment]):
        verdicts.append("Not tested on CLIP.")
    lines.append(f"| {claim.text} | {' '.join(verdicts)} |")
say("\n".join(lines))

# %% [markdown]
# ## Other claims

# %% tags=["hide-input"]
for results in found["loss-shape"]:
    say(
        f"- *The gate is the true driver of calibration (Section 5).* With {results.model}, "
        f"{results.same_signs('shape only', 'full').mean():.1f}% of the step's signs are the same "
        f"with no gate at all. {{doc}}`15_what_holds` shows which term decides them."
    )
for results in study.results("components", record=False):
    say(
        f"- *The gate and the target each help (Figure 7).* With {results.model} and no "
        f"regulariser, the gate changes NLL by {results.text('+ gate', 'nll', 'entropy alone')} "
        f"and the target by a further {results.text('+ target', 'nll', '+ gate')}."
    )
for results in found["main"]:
    ours, theirs = (results.confident_errors(method) for method in ("uc-tpt", "o-tpt"))
    drift = {method: results.frame(method).drift.mean() for method in ("uc-tpt", "o-tpt")}
    say(
        f"- *Accuracy stays competitive (Table 1).* With {results.model}, UC-TPT's accuracy differs "
        f"from zero-shot's by {results.text('uc-tpt', 'accuracy', 'zero-shot')} points.\n"
        f"- *Confident errors are softened (Table 6).* Of {len(ours)} such errors, UC-TPT "
        f"sharpens {ours['share sharpened'].mean():.0%} and O-TPT {theirs['share sharpened'].mean():.0%}.\n"
        f"- *The classes' geometry is kept (Figure 5, Appendix J).* UC-TPT's mean drift is "
        f"{drift['uc-tpt']:.2f} and O-TPT's {drift['o-tpt']:.2f} ({{doc}}`08_topology`)."
    )
for costs in study.costs(record=False):
    seconds = series(costs, "imagenet").set_index("case").seconds
    say(
        f"- *The overhead is modest (Table 9).* At 1,000 classes UC-TPT takes "
        f"{seconds['uc-tpt'] / seconds['tpt']:.2f} times TPT's time, though Theorem 3.5 leaves out "
        f"the towers, where the time goes ({{doc}}`14_cost`). {cost_source(costs)}"
    )

# %% [markdown]
# ## Limits
#
# UC-TPT has no public code, so all of this tests our reading of the paper. No setting was tuned on
# these labels. The intervals are not corrected for the number of claims. The published tables also
# differ from each other in places, which {doc}`16_published` lists.
