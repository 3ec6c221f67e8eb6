# %% [markdown]
# # What decides the step?
#
# UC-TPT's loss has two terms: a gated entropy loss, and a regulariser. The paper credits the gate with
# its caution. Which of the two really steers the step? And does the answer depend on how we read the paper?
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
profile = "cpu"  # "colab" or "paper" records the experiments on a GPU

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
import torch

from uctpt_book.display import show
from uctpt_book.headline import READINGS, side_by_side
from uctpt_book.means import mean_text
from uctpt_book.names import processors
from uctpt_book.published import published
from uctpt_book.results import Results
from uctpt_book.study import INTERVALS, SHARP, Study
from uctpt_book.verdicts import SEED_MARGIN
from uctpt_core.evaluation.intervals import estimate
from uctpt_core.method.gates import sigmoid_gate
from uctpt_core.report.tables import HEADINGS, with_interval

study = Study(profile)
study.record("components", "readings", "later-rivals", "confident-errors", "full-jacobian")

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
# ## Who decides the signs?
#
# Where the two terms disagree, one of them loses. We compare the full step with each term's own
# step. We count only images whose views disagree, since the regulariser is zero for the rest.


# %%
def regulariser_wins(results):
    """The share of the signs in dispute that go the regulariser's way."""
    full, entropy, regulariser = (
        np.array([np.unpackbits(bytearray(signs)) for signs in results.frame(row).signs])
        for row in ("uc-tpt", "+ target", "regulariser alone")
    )
    active = results.frame("regulariser alone").gradient_norm.to_numpy() > 0
    disputed = (entropy != regulariser) & active[:, None]
    return ((full == regulariser) & disputed).sum() / max(1, disputed.sum())


results = study.clip("components")
wins = {name: 100 * regulariser_wins(one) for name, one in results.each().items()}
show(pd.DataFrame(wins, ["Won by the regulariser, %"]).T, results.source, 1)

# %% [markdown]
# ## What softens the confident errors?
#
# A *confident error* is a wrong answer to which zero-shot gives a confidence above 0.8, and a step
# *softens* it by lowering that. By the paper's Table 6, UC-TPT softens every such error on EuroSAT, and the
# paper puts this down to a low gate. We run all of those errors through our readings of its text; "all classes" is the appendix's regulariser.
# The two rows with a vector are our own [substitute for its conditioning](05_conditioning.ipynb). The last five are ours too: they hold the entropy's target constant ("detached"), or take away the
# regulariser, the gate or both. [Methods and options](../book/methods.md) defines the readings.

# %% tags=["hide-input"]
cells = published("uc-tpt-table-06", study.published_folder)
paper = cells.query("method == 'uc-tpt' and dataset == 'eurosat'").set_index("metric").value
errors = study.clip("confident-errors")
before = errors.frame("zero-shot").confidence
printed = paper[["confidence_before", "confidence_after", "softened_percent", "mean_gate"]]
table = {"UC-TPT, published": [f"{value:g}" for value in printed]}
for row in [row for row in errors.rows if row != "zero-shot"]:
    frame = errors.frame(row)
    table[errors.label(row)] = [
        f"{before.mean():.2f}",
        mean_text(frame.confidence),
        f"{100 * (frame.confidence < before).mean():.0f}",
        f"{frame.mean_gate.mean():.2f}",
    ]
names = ["Confidence before", "Confidence after", "Softened %", "Mean gate"]
show(pd.DataFrame(table, names).T, f"Beside Table 6. {errors.source} {INTERVALS}")

# %% [markdown]
# Our A-TPT softens these errors nearly as much as UC-TPT does, where the paper's leaves their mean confidence as high as it was. The two may
# be different versions of it (see below).
#
# The paper's mean gate of 0.013 is hard to believe if each view has its own gate, and no reading comes near
# it. The most trusted view has a normalised uncertainty of 0, which [the gate](07_gate.ipynb) turns into
# $1 / (1 + e^{-0.1}) = 0.525$, so the other 63 would have to average about 0.005.
#
# The figure does make sense as the gate of the views' *mean* uncertainty. The paper's Appendix F gives that mean as 0.38,
# whose gate is 0.024, and the folded tables below have ours. So its authors may have logged the gate in that way, or used one gate for a whole image.
# One such small gate could only hand more of the step to the regulariser.
#
# Appendix F gives one more clue: over an image's views, the uncertainty $U$ is about 242, and varies
# by only 3. It uses the full Jacobian, which takes a backward pass for each view, so we try that on only a few
# errors. No reading of ours gives both figures. The full Jacobian of the logits comes nearest, in that its $U$ is
# in the hundreds and varies by a small share of that.
#
# By Appendix G, estimating the Jacobian with a random probe hardly changes the mean of the normalised uncertainty. On our few
# images it roughly halves that mean. One reason is that the probe estimates the square of the Jacobian's norm.

# %% tags=["hide-input"]
columns = {
    "u_mean": "U: mean",
    "u_std": "U: deviation",
    "u_norm_mean": "Normalised: mean",
    "u_norm_std": "Normalised: deviation",
}


def beside_the_appendix(results, printed, fold):
    medians = {
        results.label(row): results.frame(row)[list(columns)].median() for row in results.rows
    }
    table = pd.DataFrame({"Published": printed, **medians}, list(columns)).T.dropna(how="all")
    gates = sigmoid_gate(torch.tensor(table.u_norm_mean.tolist()), k0=10, u0=0.01)
    table["Gate of that mean"] = [f"{gate:.3f}" for gate in gates]
    caption = f"Ours are medians over the images. {results.source}"
    show(table.rename(columns=columns), caption, fold=fold)
    return table


full = beside_the_appendix(
    study.clip("full-jacobian"), [242.1, 3.28, 0.38, 0.202], "With the full Jacobian (Appendix F)"
)
_ = beside_the_appendix(errors, [None, None, 0.39, 0.211], "With one probe (Appendix G)")
assert full["Gate of that mean"]["Published"] == "0.024"
if study.only_stored:
    assert 0.4 < full.u_norm_mean["uc-tpt"] / full.u_norm_mean["full Jacobian"] < 0.6

# %% [markdown]
# ## How much do our readings matter?
#
# The paper leaves some choices open, and in two places we depart from what it prints. Here is each
# alternative on ordinary images, with "target detached" again as a change of our own. The table reads as in [Ablating the loss](12_ablating_the_loss.ipynb).

# %% tags=["hide-input"]
_ = study.ablation("readings")

# %% [markdown]
# ### A third form of the regulariser
#
# The regulariser of the paper's Appendix J, over all pairs of classes, comes nearest to its figures on Flowers102. Yet its Appendix H
# says that UC-TPT saves time by taking only the *active* classes, which are those that some view of the image predicts. Two forms fit that.
# The main text's weights each pair of active classes by how many pairs of views predict it. A third form counts each pair once;
# the tables above call it "distinct classes".
# Could that be the one behind the paper's tables? We ran it on a sample of Flowers102, and compare each form with O-TPT on those images.

# %% tags=["hide-input"]
(sample,) = study.reproduction("active-classes")
whole = study.stored.clip("main").each()["flowers102"].runs[0]
third = Results([sample], {method: method for method in sample.methods})
(paths,) = third.paths
forms = {
    "uc-tpt": whole.scores("uc-tpt", paths),
    "uc-tpt-literal": whole.scores("uc-tpt-literal", paths),
    "uc-tpt, active classes": sample.scores("uc-tpt pairs=active"),
    "uc-tpt-literal, active classes": sample.scores("uc-tpt-literal pairs=active"),
    "uc-tpt, appendix": whole.scores("uc-tpt pairs=all", paths),
    "uc-tpt-literal, appendix": whole.scores("uc-tpt-literal pairs=all", paths),
}
o_tpt = whole.scores("o-tpt", paths)
behind = {m: {form: estimate(own, m, o_tpt) for form, own in forms.items()} for m in SHARP}
table = {
    f"Δ {HEADINGS[metric]}": {
        form: with_interval(found.named(f"delta_{metric}"), f"delta_{metric}")
        for form, found in column.items()
    }
    for metric, column in behind.items()
}
caption = (
    f"Each form minus O-TPT. {third.source} The other forms and O-TPT ran on {processors([whole])}."
)
show(pd.DataFrame(table), f"{caption} {INTERVALS}")

# %% [markdown]
# ## The sign of A-TPT
#
# By its authors' slides, A-TPT widens the angles between classes. At commit d76ecf6, its released script for these test
# sets negates the angle twice, and so narrows them. The UC-TPT paper prints A-TPT twice, with different
# figures. We hold both against a [fixed prompt](09_main_results.ipynb) of each sign, on the complete test sets.

# %% tags=["hide-input"]
signs = {"released": "angular-released", "slides": "angular"}
fixed = Results(
    study.reproduction("fixed-prompts"),
    {row: f"regulariser-only regularisers={name}" for row, name in signs.items()},
)


def theirs(table):
    cells = published(table, study.published_folder)
    own = cells.query("method == 'a-tpt' and metric == 'ece' and setting == ''")
    return own.set_index("dataset").value[fixed.columns]


def ours(row):
    return pd.Series({name: one.interval(row, "ece").value for name, one in fixed.each().items()})


a_tpt = {
    "Table 1, published": theirs("uc-tpt-table-01"),
    "The released sign, ours": ours("released"),
    "Table 13, published": theirs("uc-tpt-table-13"),
    "The slides' sign, ours": ours("slides"),
}
show(pd.DataFrame(a_tpt).T, f"A-TPT's ECE, in percent. {fixed.source}")

# %% [markdown]
# ## Other rivals
#
# Several methods that the paper leaves out are as cheap as TPT, or cheaper. ZERO ([Farina et al., 2024](../book/references.bib "farina2024")) lets
# the confident views vote, and MTA finds the mode of their features; neither takes a step. TPS takes TPT's step on
# the class features. SaLS ([Murugesan et al., 2024](../book/references.bib "murugesan2024")) and CoTS ([Liang et al., 2026](../book/references.bib "liang2026")) rescale the logits after
# TPT's step, and SoC adds another regulariser to it. E-CoTS is a variant of CoTS, and "UC-TPT + CoTS" rescales after
# UC-TPT's step ([Methods and options](../book/methods.md)).

# %% tags=["hide-input"]
rivals = study.clip("later-rivals")
table = rivals.table(SHARP, against="zero-shot")
show(table, f"Each method minus zero-shot, as means over the sets. {rivals.source} {INTERVALS}")
study.set_by_set(rivals, against="zero-shot")

# %% [markdown]
# Those methods see one image at a time. TDA also learns from the test images that came before, so it stands
# apart. [Your own method](19_your_method.ipynb) has it on the complete test sets.

# %% tags=["hide-input"]
streams = Results(study.reproduction("ablation-streams"), {"tda": "tda"})
table = pd.DataFrame(
    {name: one.table(SHARP, against="zero-shot").loc["tda"] for name, one in streams.each().items()}
)
show(table.T, f"TDA minus zero-shot. {streams.source} {INTERVALS}")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
stored = study.stored.clip("confident-errors")
after = {row: stored.frame(row).confidence.mean() for row in stored.rows}
won = regulariser_wins(study.stored.clip("components"))
assert won > 0.9
# Each part lowers the confidence, and the regulariser lowers it further.
assert stored.direction("no regulariser", "confidence", "no gate, no regulariser") == "lower"
assert stored.direction("no gate", "confidence", "no regulariser") == "lower"
assert stored.direction("uc-tpt", "confidence", "no gate") == "lower"
assert abs(after["no gate, no regulariser"] - after["zero-shot"]) < 0.01
assert after["uc-tpt"] > paper.confidence_after + 0.05
assert min(after, key=after.get) == "target detached, no regulariser"
study.finding(
    "**The regulariser softens the confident errors more than the gate does.** With neither, their mean "
    f"confidence stays at {after['zero-shot']:.2f}. Adding the gate takes it to {after['no regulariser']:.2f}, adding "
    f"the regulariser instead to {after['no gate']:.2f}, and adding both to {after['uc-tpt']:.2f}, where the paper reports "
    f"{paper.confidence_after:.2f}. One variant does reach {after['target detached, no regulariser']:.2f} with no "
    "regulariser, by treating the entropy's target as a constant, but the paper does not describe that."
)
appendix = [after["all classes"], after["all classes, as printed"]]
assert {round(value, 2) for value in appendix} == {0.74} and min(appendix) > after["uc-tpt"]
study.finding(
    "**The appendix's regulariser does not explain Table 6.** It comes nearest to the paper on Flowers102, but here it is further off than the "
    f"main text's: repaired or as printed, it leaves the mean confidence at {appendix[0]:.2f}."
)
study.finding(
    "**The regulariser mostly steers the step.** Where the two terms pull a coordinate in opposite ways, "
    f"the step follows the regulariser {won:.0%} of the time, on our samples of EuroSAT, Flowers102 and Pets."
)

table_1, released, table_13, slides = a_tpt.values()
matched = max((table_1 - released).abs().mean(), (table_13 - slides).abs().mean())
crossed = min((table_1 - slides).abs().mean(), (table_13 - released).abs().mean())
sets = study.stored.clip("main").each()
flowers = side_by_side(study, sets["flowers102"])
caltech, eurosat = (
    side_by_side(study, sets[name])["ECE, ours"] for name in ("caltech101", "eurosat")
)
accuracy, in_table_1 = flowers["Accuracy, ours"], flowers["Accuracy, paper"]["a-tpt"]
assert 4 * matched < crossed
for name, ece in {"caltech101": caltech, "eurosat": eurosat}.items():
    assert abs(ece["a-tpt-released"] - table_1[name]) < SEED_MARGIN
    assert abs(ece["a-tpt"] - table_13[name]) < SEED_MARGIN
assert (flowers["ECE, ours"] - flowers["ECE, paper"]).filter(like="a-tpt").abs().max() < SEED_MARGIN
assert abs(accuracy["a-tpt-released"] - in_table_1) < 1 < accuracy["a-tpt"] - in_table_1
study.finding(
    "**Table 1 appears to have A-TPT as its script runs it, and Table 13 as its slides describe it.** Our "
    f"fixed prompts of those two signs come within {matched:.1f} points of the tables' ECEs, on average. "
    f"With the signs swapped, they miss by at least {crossed:.1f} on average. A-TPT itself bears this out. On all of Caltech101 its ECE is "
    f"{caltech['a-tpt-released']:.1f} with the released sign and {caltech['a-tpt']:.1f} with the slides', where the two tables have "
    f"{table_1.caltech101:.1f} and {table_13.caltech101:.1f}. On all of EuroSAT ours are {eurosat['a-tpt-released']:.1f} and {eurosat['a-tpt']:.1f}, and "
    f"the tables' {table_1.eurosat:.1f} and {table_13.eurosat:.1f}. On all of Flowers102 its ECE is near Table 1's "
    f"with either sign, but its accuracy tells them apart: it is {accuracy['a-tpt-released']:.1f} with the released sign and {accuracy['a-tpt']:.1f} with the slides', "
    f"and Table 1 has {in_table_1:.1f}."
)

readings = flowers["ECE, ours"][READINGS]
assert readings.max() - readings.min() > 3 * SEED_MARGIN
others = study.stored.clip("readings")
all_pairs = others.interval("all classes", "accuracy", "uc-tpt")
assert all_pairs.low > 0 and list(others.each()) == ["eurosat", "flowers102", "pets"]
study.finding(
    f"**The reading of the paper matters.** On all of Flowers102, UC-TPT's ECE lies between {readings.min():.1f} and "
    f"{readings.max():.1f}, depending on which regulariser we take and whether we repair the equations "
    "([Main results](09_main_results.ipynb#the-tuned-methods)). "
    f"On our {others.images} images of EuroSAT, Flowers102 and Pets, the appendix's regulariser is {all_pairs.value:.0f} points more accurate than the main text's."
)

nll = behind["nll"]
for form in ("uc-tpt", "uc-tpt-literal"):
    active = nll[f"{form}, active classes"]
    assert active.low > 0 and nll[f"{form}, appendix"].value < active.value < nll[form].value
table_7 = published("uc-tpt-table-07", study.published_folder).query("dataset == 'flowers102'")
in_table_7 = table_7.query("metric == 'nll'").set_index("method").value
assert in_table_7["uc-tpt"] < in_table_7["o-tpt"]
assert abs(third.interval("uc-tpt", "accuracy", "zero-shot").value) < 0.5
study.finding(
    f"**The third form also misses the paper's NLL.** On {third.images} images of Flowers102, repaired or as printed, its NLL lies between "
    "those of the other two forms, and is clearly worse than O-TPT's. The paper's Table 7 gives UC-TPT the better NLL on that set. "
    "The sample is too small for an ECE or an accuracy: it even hides the "
    f"{accuracy['zero-shot'] - accuracy['uc-tpt']:.1f} points of accuracy that the main text's form loses on the whole set."
)

later = study.stored.clip("later-rivals")
added = {row: later.interval(row, "confidence", "zero-shot").value for row in later.rows}
assert sorted(added, key=added.get)[-3:] == ["tpt", "zero", "tps"]
assert 0 < added["mta"] < added["tpt"]
assert list(later.each()) == ["eurosat", "flowers102", "pets"]
assert {one.direction("tda", "nll", "zero-shot") for one in streams.each().values()} == {"higher"}
study.finding(
    f"**Leaving the prompt alone does not prevent overconfidence.** Over our {later.images} images of EuroSAT, "
    f"Flowers102 and Pets, TPS adds {added['tps']:.0f} points of confidence and ZERO {added['zero']:.0f}, where "
    f"TPT adds {added['tpt']:.0f} and MTA {added['mta']:.0f}. None of these four is clearly more accurate than "
    "zero-shot. TDA is, on EuroSAT, but its NLL is worse than zero-shot's on all three of its short streams."
)
assert streams.each()["eurosat"].direction("tda", "accuracy", "zero-shot") == "higher"
more_accurate = [r for r in later.rows if later.direction(r, "accuracy", "zero-shot") == "higher"]
assert more_accurate == ["soc"]

against_uc_tpt = {name: one.direction("soc", "nll", "uc-tpt") for name, one in later.each().items()}
assert against_uc_tpt == {"eurosat": "lower", "flowers102": "lower", "pets": "unresolved"}
assert later.direction("soc", "nll", "uc-tpt") == "lower"
assert later.direction("uc-tpt", "accuracy", "zero-shot") == "lower"
gain = {row: later.interval(row, "accuracy", "zero-shot").value for row in ("soc", "uc-tpt")}
on_eurosat = later.each()["eurosat"].interval("soc", "accuracy", "zero-shot").value
assert on_eurosat > 1.5 * gain["soc"]  # more than half of the three sets' sum
study.finding(
    "**On these images SoC does better than UC-TPT.** Its NLL is lower by "
    f"{-later.interval('soc', 'nll', 'uc-tpt').value:.2f} on average, a lead that is clear on EuroSAT and "
    "Flowers102 but not on Pets. Of the methods that see one image at a time, only SoC is clearly more accurate "
    f"than zero-shot. It gains {gain['soc']:.1f} points, mostly on EuroSAT, and UC-TPT loses "
    f"{-gain['uc-tpt']:.1f}."
)

# %% [markdown]
# ## Limits
#
# On EuroSAT an image's views nearly always disagree, which gives the regulariser the most to do. Where all
# the views agree it is zero, and the entropy loss acts alone.
# ZERO defines no probabilities: ours are smoothed shares of the vote, and its confidence and NLL depend on that.
# TPS has its code's default learning rate, which we did not tune; a lower one may do better.
