# %% [markdown]
# # Findings
#
# CLIP classifies an image from nothing but the names of the classes. *Test-time prompt tuning* (TPT) adjusts
# the words "a photo of a" on 64 random crops of each image, which makes CLIP overconfident. *Uncertainty-calibrated*
# TPT (UC-TPT) claims to cure that better than rivals such as O-TPT do. Its measure is the expected calibration error
# (ECE): how far confidence lies from accuracy. UC-TPT has no public code, so we built it from the paper.
#
# **What we could not test yet**
#
# - The paper's main claim, that UC-TPT has a [lower ECE](09_main_results.ipynb#table-1) than its rivals. That takes
#   complete test sets, and we have run UC-TPT on only a few hundred images. There we cannot tell it from O-TPT.
# - Most of its other claims, for lack of images, datasets or weights.
#
# **What reproduces**
#
# - TPT makes CLIP overconfident, and UC-TPT [takes back about half of that](09_main_results.ipynb#figure-8).
# - On the satellite images of EuroSAT, UC-TPT [lowers the confidence of wrong answers](09_main_results.ipynb#table-6)
#   that began above 80%, though only two thirds as much as published.
#
# **What does not**
#
# - The paper says that UC-TPT is a little more accurate than plain CLIP, and beats O-TPT in
#   [log-likelihood](09_main_results.ipynb#table-7). We find neither. Both verdicts are close calls, and every tuned
#   method loses some accuracy on our sample.
# - The paper says that the accuracy collapses without UC-TPT's *gate*, a weight that it gives to each crop. On EuroSAT we find
#   [no such drop](12_ablating_the_loss.ipynb#table-5).
# - The paper feeds the image into the prompt. CLIP's own normalisation [cancels its formula](05_conditioning.ipynb) for that.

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
from uctpt_book.claims import CLAIMS, address
from uctpt_book.display import draw, say
from uctpt_book.headline import ALT, effects_figure, table_1
from uctpt_book.study import Study
from uctpt_book.verdicts import FAILS, NOT_TESTED, REPRODUCES, SEED_MARGIN, TOO_FEW
from uctpt_core.method.presets import PAPER_METHODS

study = Study(profile)

# %% [markdown]
# The table is our Table 1 beside the paper's. *Zero-shot* is plain CLIP. A subset inflates the ECE, so in its place we
# give the *overconfidence*, which is mean confidence minus accuracy.

# %% tags=["hide-input"]
say(table_1(study))
draw(
    effects_figure(study),
    "TPT and R-TPT are the worst in both. Our 95% intervals are too wide to rank the other four.",
    ALT,
)

# The words above must stay true of the stored records.
main, errors = study.stored.clip("main"), study.stored.clip("confident-errors")
softened = errors.interval("uc-tpt", "confidence", "zero-shot").value / (57 - 87)  # of Table 6's
assert 200 <= main.images < 1000 and 0.6 < softened < 0.73
gap = {method: main.interval(method, "gap", "zero-shot").value for method in PAPER_METHODS[1:]}
assert 0.4 < gap["uc-tpt"] / gap["tpt"] < 0.6 and sorted(gap, key=gap.get)[-2:] == ["r-tpt", "tpt"]
assert main.direction("uc-tpt", "gap", "tpt") == "lower"
assert main.direction("uc-tpt", "gap", "o-tpt") == "unresolved"
assert all(main.interval(method, "accuracy", "zero-shot").value < 0 for method in gap)
verdicts = {claim: study.stored.outcome(claim) for claim in CLAIMS}
assert {v for c, v in verdicts.items() if (c.item, c.metric) == ("Table 1", "ece")} == {TOO_FEW}
failed = {(claim.item, claim.metric) for claim, verdict in verdicts.items() if verdict == FAILS}
assert failed == {("Table 1", "accuracy"), ("Table 5", "accuracy"), ("Table 7", "nll")}
assert SEED_MARGIN == 0.6

# %% [markdown]
# ## What the paper does not say
#
# - **One prompt, tuned without any image, gives about the published ECE.** C-TPT, O-TPT, A-TPT and UC-TPT each add a
#   *regulariser* to the loss, a term on the classes' text features. One step on that term alone, over all classes, gives a single prompt,
#   which runs as fast as plain CLIP. Averaged over three complete test sets, it comes within
#   [about a point](09_main_results.ipynb#what-a-fixed-prompt-achieves) of each method's ECE. It is mostly less accurate, and
#   plain CLIP is better calibrated still.
# - **The regulariser, not the gate, makes EuroSAT's confident wrong answers less confident.** Without it,
#   [most of that effect goes](15_what_holds.ipynb#what-softens-the-confident-errors).
# - **The paper seems to report A-TPT with two opposite signs.** A-TPT's released script reverses the sign of its
#   regulariser. The paper's Table 1 [fits the script](15_what_holds.ipynb#the-sign-of-a-tpt), and its Table 13 fits the method
#   as described, which is our A-TPT above.
#
# ## How we judge a claim
#
# Most claims say that one method has a lower figure than another.
#
# - **On a complete test set** we have the paper's own images, so only the random crops separate its figures
#   from ours. The claim *reproduces* if our difference is within 0.6 points of the published one. That margin
#   is twice the largest standard deviation over seeds in the paper's Table 14; our own seeds have too few
#   images to check it.
# - **On a subset** we use the 95% interval of our difference. The claim *reproduces* if the interval lies on
#   the paper's side of zero. It *does not reproduce* if the interval lies on the other side, or holds zero
#   and rules out the published difference. Otherwise we have *too few images to tell*, which is no evidence
#   against it.
#
# ## Claims about results
#
# Each links to the published figures and ours, in the chapter that explains its terms. RN50 is the paper's
# second CLIP model.

# %% tags=["hide-input"]
if profile != "cpu":
    verdicts = {claim: study.outcome(claim) for claim in CLAIMS}
for heading in (REPRODUCES, FAILS, TOO_FEW, NOT_TESTED):
    lines = [
        f"- {claim.text} ([{claim.item}]({address(claim.item)}))"
        for claim, verdict in verdicts.items()
        if verdict == heading
    ]
    say("\n".join([f"**{heading} ({len(lines)})**", "", *lines]))

# %% [markdown]
# Two more claims are of another kind. That UC-TPT costs little more than O-TPT, as in
# [Table 9](14_cost.ipynb#table-9), reproduces on a CPU. That its ECE varies least from seed to seed, as in
# [Table 14](11_prompts_and_seeds.ipynb#table-14), cannot be settled by three seeds.
# [Where each table and figure is](../book/coverage.md) says what the untested claims need.
#
# ## Claims that mathematics settles
#
# These do not depend on any weights.
#
# | Claim | Is it true? |
# | --- | --- |
# | Adding one number to each prompt token conditions the prompt on the image (Eq. 7) | **Not on CLIP**, whose LayerNorms remove it. It acts on models whose text tower is a BERT ([Shallow conditioning](05_conditioning.ipynb)). |
# | A low gate makes the step more cautious (Section 5, Appendix I) | **No.** It scales the gradient, but one AdamW step has a fixed length ([The gate and the entropy target](07_gate.ipynb)). |
# | Inverse-variance weights are optimal (Propositions 1, 2) | **Yes.** That the gate is such a weight is assumed ([The gate and the entropy target](07_gate.ipynb)). |
# | The entropy target keeps hesitant views from growing confident (Eq. 16) | **Not in general.** With many classes, the loss can fall all the way to certainty ([The gate and the entropy target](07_gate.ipynb)). |
# | Hutchinson's estimate is unbiased (Eq. 35) | **Yes**, for the squared norm; Eq. 13 has the norm ([The three uncertainties](06_uncertainty.ipynb)). |
# | The tanh gate is an alternative to the sigmoid (Eq. 53) | **No.** It is the same gate, at twice the slope ([The gate and the entropy target](07_gate.ipynb)). |
# | An angle's gradient does not fade (A-TPT slides) | **Yes** ([The geometry of C-TPT, O-TPT and A-TPT](04_geometry.ipynb)). |
#
# ## Limits
#
# UC-TPT has no public code, so all of this tests our reading of the paper. No setting was tuned on
# these labels. Our ablations are on EuroSAT, where the paper's are means over several sets. The intervals are
# not corrected for the number of claims. Our zero-shot accuracy is up to a point above the paper's, on the same
# images, and [we cannot explain why](09_main_results.ipynb#zero-shot). The published tables also differ from each other in places, which
# [Do the published tables agree?](16_published.ipynb) lists.
