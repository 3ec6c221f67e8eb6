# %% [markdown]
# # Learned prompts, and seeds
#
# Does the ranking hold when tuning starts from a learned prompt? And does it hold when only the
# random views change?
#
# ## The starting points
#
# CoOp ([Zhou et al., 2022](../book/references.bib "zhou2022coop")) learns the prompt $P$ on labelled images. CoCoOp
# ([Zhou et al., 2022](../book/references.bib "zhou2022cocoop")) adds a shift computed from the image feature $z$, and tuning starts from
# their sum ([`shift`](../uctpt_core/models/checkpoints.py "uctpt_core.models.checkpoints.Checkpoint.shift")):
#
# $$ P(z) = P + W_2 \, \text{ReLU}(W_1 z + b_1) + b_2. $$ <!-- eq-cocoop -->
#
# MaPLe ([Khattak et al., 2023](../book/references.bib "khattak2023")) also projects the prompt into the image tower. Its image features then
# change with the step, so they cannot be cached, and the gradient runs through both towers.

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

from uctpt_book.display import show
from uctpt_book.means import ece_terms, seed_deviation
from uctpt_book.published import published
from uctpt_book.results import Results
from uctpt_book.study import INTERVALS, Study
from uctpt_book.verdicts import SEED_MARGIN
from uctpt_core.evaluation.metrics import measure
from uctpt_core.method.presets import PAPER_METHODS
from uctpt_core.report.tables import HEADINGS

study = Study(profile)
study.record("learned-prompts", "seeds")

# %% [markdown]
# ## The experiments
#
# ### Table 15
#
# Tuning from a learned prompt needs the trainers' checkpoints for ViT-B/16; [GPUs and Colab](../book/gpu.md) says where to put them.

# %% tags=["hide-input"]
study.claims("Table 15")
study.published("uc-tpt-table-15", "MaPLe and CoOp with CLIP ViT-B/16, in percent")
study.published("a-tpt-coop", "ECE in percent from CoOp and CoCoOp", ["ece"])

# %% tags=["hide-input"]
for results in study.on_clip("learned-prompts"):
    for metric, heading in {"accuracy": "Accuracy", "ece": "ECE"}.items():
        caption = f"{heading} in percent. {results.source} {INTERVALS}"
        show(results.by_dataset(metric), caption, fold=f"{heading}, ours")

# %% [markdown]
# ### Table 14
#
# The paper finds that UC-TPT's ECE varies least from seed to seed: a standard deviation of 0.127,
# against O-TPT's 0.140. **Three seeds cannot settle that**, the paper's or ours, since a standard
# deviation from three values is uncertain by more than a factor of three.
# The seed decides the views, the noise and the probe. The images are the same for every seed.

# %% tags=["hide-input"]
study.published("uc-tpt-table-14", "standard deviations over three seeds")


# %%
def over_seeds(results):
    """Each method's mean and standard deviation over the seeds, averaged over the datasets."""
    rows = [
        {"method": method, "dataset": dataset}
        | {HEADINGS[m]: measure(scores, m) for m in ("accuracy", "ece", "confidence")}
        for method in results.rows
        for dataset, scores in zip(results.columns, results.scores(method), strict=True)
    ]
    table = pd.DataFrame(rows).groupby(["dataset", "method"], sort=False).agg(["mean", "std"])
    return table.groupby("method", sort=False).mean()


results = study.clip("seeds")
show(over_seeds(results), f"Over three seeds, in percent. {results.source}", 1)

# %% [markdown]
# ### How far the seed moves a complete set
#
# That table's spreads come from a small sample, and shrink as the images grow in number. Each image draws its own
# views, so we can work out by how much. Let $s_i^2$ be the variance, over the seeds, of what image $i$ scores. Over a test set of $n$
# images, the mean then varies from seed to seed by ([`seed_deviation`](../uctpt_book/means.py "uctpt_book.means.seed_deviation"))
#
# $$ \sigma = \sqrt{\frac{\operatorname{mean}_i \, s_i^2}{n}}. $$ <!-- eq-seed-deviation -->
#
# For the accuracy, an image scores 1 or 0. For the ECE, it scores its confidence minus that 1 or 0. The sign is reversed if the image falls in a bin
# where the method is underconfident on the complete set ([`ece_terms`](../uctpt_book/means.py "uctpt_book.means.ece_terms")).
# We have three seeds on Flowers102, and two on EuroSAT from the [check of mixed precision](14_cost.ipynb#mixed-precision).

# %% tags=["hide-input"]
on_eurosat = [
    run
    for run in study.reproduction("table-1") + study.reproduction("mixed-precision")
    if run.folder.name in ("ViT-B-16_eurosat", "ViT-B-16_eurosat_seed1_mixed")
]
stored = study.stored.clip("seeds")
reseeded = Results(stored.runs + on_eurosat, stored.rows)
complete = study.stored.clip("main").each()


# %%
def per_image(name, method, metric):
    """What each image of a set's sample scores, in percent, [seeds, images]."""
    seeds, (whole,) = reseeded.each()[name].scores(method), complete[name].scores(method)
    terms = [one.correct if metric == "accuracy" else ece_terms(one, whole) for one in seeds]
    return 100 * np.array(terms, float)


def deviation(name, metric, method, minus="zero-shot"):
    """σ on the complete set. Zero-shot draws nothing at random, so taking it off changes nothing."""
    values = per_image(name, method, metric) - per_image(name, minus, metric)
    return seed_deviation(values, complete[name].images)


sets, metrics = list(reseeded.each()), ("accuracy", "ece")
sigma = pd.DataFrame(
    {
        (HEADINGS[metric], name): {
            method: deviation(name, metric, method) for method in PAPER_METHODS[1:]
        }
        for metric in metrics
        for name in sets
    }
)
show(sigma, f"σ in points, as estimated for the complete sets. {reseeded.source}")

# %% [markdown]
# On complete sets, we judge a claim by whether UC-TPT's lead over a rival is within 0.6 points of
# the published lead. The paper's run and ours each have a seed, so chance alone typically puts the two
# leads apart by $\sqrt{2}$ times the lead's own standard deviation.

# %% tags=["hide-input"]
apart = pd.DataFrame(
    {
        name: {
            (HEADINGS[metric], rival): 2**0.5 * deviation(name, metric, "uc-tpt", minus=rival)
            for metric in metrics
            for rival in PAPER_METHODS[:-1]
        }
        for name in sets
    }
)
apart["Mean of the sets"] = np.sqrt((apart**2).sum(axis=1)) / len(sets)
caption = "The standard deviation, in points, of our lead minus the paper's, as estimated"
show(apart, f"{caption}. {reseeded.source}", fold="By measure and rival")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
assert len(stored.runs) == 3 and stored.images == 200
assert not study.stored.on_clip("learned-prompts")
theirs = published("uc-tpt-table-14", study.published_folder).value.max()
assert abs(sigma.max(axis=None) - theirs) < 0.05
uc_tpt, o_tpt = sigma["ECE"].loc["uc-tpt"], sigma["ECE"].loc["o-tpt"]
assert uc_tpt.flowers102 > o_tpt.flowers102 and uc_tpt.eurosat < o_tpt.eurosat
study.finding(
    f"**The seed moves a complete set's figures by up to about {sigma.max(axis=None):.1f} points, as in the paper's Table 14.** "
    f"We cannot say that UC-TPT's ECE is the steadier. On Flowers102 we estimate its σ at {uc_tpt.flowers102:.2f}, against O-TPT's {o_tpt.flowers102:.2f}, "
    f"and on EuroSAT at {uc_tpt.eurosat:.2f}, against {o_tpt.eurosat:.2f}. We have no learned prompts to start from, "
    "which leaves the first question open."
)

chance = apart["Mean of the sets"]
assert 1.5 * chance.max() < SEED_MARGIN < 2 * chance.max() and apart.flowers102.max() > SEED_MARGIN
study.finding(
    f"**The margin of {SEED_MARGIN} points is a narrow one.** For a mean over these two sets, chance "
    f"alone separates our lead from the paper's by a standard deviation of {chance.min():.1f} to "
    f"{chance.max():.1f}, depending on the rival. A claim that only just misses the margin may therefore "
    "be true, and the margin is too tight to judge Flowers102 alone."
)

# %% [markdown]
# ## Limits
#
# Each σ rests mostly on the few images whose answer changes with the seed, so it is rough. An ECE's σ also assumes that no bin
# turns from overconfident to underconfident with the seed. On EuroSAT, the sample and the complete set had [different JPEG decoders](09_main_results.ipynb#zero-shot).
# We have no second seed on Caltech101, one of the three sets that decide Table 1's claims.
# No real checkpoint has been loaded: the loaders are tested on files written with the trainers' keys.
