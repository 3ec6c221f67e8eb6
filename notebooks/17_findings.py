# %% [markdown]
# # Findings
#
# Which of the paper's claims hold? This page gives each claim and its verdict, and links to the
# evidence. Its numbers are computed from the stored records, so a new run changes the verdicts.
#
# Read the model's name in each verdict. **Only `ViT-B-16` is the paper's CLIP, and it has only
# EuroSAT.** SigLIP is a close relative. The small model is not a vision-language model at all, and
# shows only how the method behaves.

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
from uctpt_book.claims import CLAIMS, address
from uctpt_book.display import draw, say
from uctpt_book.effects import ALT, effects_figure
from uctpt_book.findings import joined, overconfidence
from uctpt_book.study import Study

study = Study(profile)

# %% [markdown]
# ## In short
#
# Two of the paper's mechanisms cannot work as printed, whatever the weights. Its conditioning is
# removed by the next LayerNorm, and its gate cannot shorten a first AdamW step. Its measured claims
# stand as follows.

# %% tags=["hide-input"]
evidence = {claim: study.evidence(claim) for claim in CLAIMS}
headings = {
    "Holds": "These hold",
    "Reversed": "We measure the opposite of these",
    "Smaller than published": "These are smaller than published, if there at all",
    "No effect": "These have no effect",
}
settled = set()
for verdict, heading in headings.items():
    lines = []
    for claim, found in evidence.items():
        if models := [r.model_name for r in found if study.verdict(claim, r) == verdict]:
            settled.add(claim)
            link = f"[{claim.item}]({address(claim.item)})"
            lines.append(f"- {claim.text} ({link}; on {joined([f'`{m}`' for m in models])})")
    if lines:
        say("\n".join([f"**{heading}:**", "", *lines]))
untested = sum(not found for found in evidence.values())
say(
    f"That is {len(settled)} of {len(CLAIMS)} claims. Our samples are too small to resolve "
    f"{len(CLAIMS) - len(settled) - untested} more, and {untested} are tested on no model."
)

# %% [markdown]
# Most of the open ones are about ECE, the expected calibration error, which takes thousands of
# images. Confidence, and its excess over accuracy, take far fewer. The figures below are means over
# sets; [SigLIP's chapter](20_siglip.ipynb) has its largest set, EuroSAT, alone.

# %% tags=["hide-input"]
for results in study.results("main"):
    say(overconfidence(results, ["tpt", "o-tpt", "zero-shot"]))

# %% tags=["hide-input"]
caption = "Table 1's effects. Lines are 95% intervals, and an arrow marks one that runs on."
draw(effects_figure(study), caption, ALT)

# %% [markdown]
# ## Claims that mathematics settles
#
# These do not depend on any weights.
#
# | Claim | Verdict |
# | --- | --- |
# | A scalar injection conditions the prompt on the image (Eq. 7) | **Fails on CLIP and SigLIP**, whose LayerNorms remove it. It acts on BERT towers ([Shallow conditioning](05_conditioning.ipynb)). |
# | The gate brakes the update (Section 5, Appendix I) | **Fails.** It scales the gradient, but one AdamW step has a fixed length ([The gate and the entropy target](07_gate.ipynb)). |
# | Inverse-variance weights are optimal (Propositions 1, 2) | **Holds.** That the gate is such a weight is assumed ([The gate and the entropy target](07_gate.ipynb)). |
# | The target keeps hesitant views from sharpening (Eq. 16) | **Not in general.** With many classes, and the rest spread evenly, the loss falls all the way to certainty ([The gate and the entropy target](07_gate.ipynb)). |
# | Hutchinson's estimate is unbiased (Eq. 35) | **Holds** for the squared norm; Eq. 13 has the norm ([The three uncertainties](06_uncertainty.ipynb)). |
# | The tanh gate is an alternative to the sigmoid (Eq. 53) | **The same gate**, at twice the slope ([The gate and the entropy target](07_gate.ipynb)). |
# | An angle's gradient does not fade (A-TPT slides) | **Holds** ([The geometry of C-TPT, O-TPT and A-TPT](04_geometry.ipynb)). |
#
# ## Claims about results
#
# Each is a paired difference with its 95% interval, measured on a CPU. ECE, accuracy and confidence are in points, and
# NLL in nats. *Holds* and *reversed* mean that the interval excludes zero, and *no effect* that it
# lies within 0.1 points of it. *Not resolved* means that this sample cannot tell, not that there is
# no effect; the linked block says how many images could. *Smaller than published* means that the
# interval holds zero but not the paper's figure, which is CLIP's and mostly a mean over sets that
# we lack.

# %% tags=["hide-input"]
lines = ["| Claim | Verdict |", "| --- | --- |"]
for claim, found in evidence.items():
    verdicts = [
        f"**{study.verdict(claim, results)}** on {results.model_name}: "
        f"{claim.difference_text(results)}, {claim.images(results):,} images of "
        f"{joined(list(results.each()))}."
        for results in found
    ]
    claimed = f"[{claim.item}]({address(claim.item)}): {claim.text}. {claim.subtraction()}."
    lines.append(f"| {claimed} | {' '.join(verdicts) or '**Tested on no model.**'} |")
say("\n".join(lines))

# %% [markdown]
# Two more are not paired differences. UC-TPT's overhead is modest, as
# [Table 9](14_cost.ipynb#table-9) claims: that **holds** on a CPU. Whether its ECE varies least from
# seed to seed, as [Table 14](11_prompts_and_seeds.ipynb#table-14) claims, is **not resolved** by
# three seeds. [Where each table and figure is](../book/coverage.md) lists every table and figure.
#
# ## Limits
#
# UC-TPT has no public code, so all of this tests our reading of the paper. No setting was tuned on
# these labels. The intervals are not corrected for the number of claims. The published tables also
# differ from each other in places, which [Do the published tables agree?](16_published.ipynb) lists.
