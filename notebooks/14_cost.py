# %% [markdown]
# # Cost
#
# The paper needs over 20 GB of GPU memory at 1,000 classes, more than a free Colab GPU has. Where
# do the time and the memory go, and how much of them is needed?
#
# ## The equation
#
# The paper's Theorem 3.5 gives UC-TPT's cost for $N$ views, $K$ perturbations, $\tilde C$ likely
# classes, $C_B$ active ones and features of $d$ numbers as
#
# $$ O(K N \tilde C + C_B^2 d + N d). $$ <!-- eq-theorem -->
#
# That counts the arithmetic on finished features. It leaves out the two towers that make them. With
# $I$ the cost of encoding a view and $T$ that of a class, a step with $R$ probes costs about
#
# $$ N I + (2 + R) \, C T: $$ <!-- eq-towers -->
#
# one backward pass, one forward pass after the step, and one pass for each probe.
# [`benchmark`](../uctpt_book/bench/suite.py "uctpt_book.bench.suite.benchmark") measures the parts.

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
from matplotlib.ticker import LogLocator

from uctpt_book import plots
from uctpt_book.costs import case_table, cost_source, series, slope, summary
from uctpt_book.display import draw, say, show
from uctpt_book.names import joined, processors, written
from uctpt_book.precision import precision_check
from uctpt_book.published import figure as published_figure
from uctpt_book.published import published
from uctpt_book.sealing import PROBABILITY_STEP
from uctpt_book.study import Study
from uctpt_core.report.lineup import Lineup

study = Study(profile)
study.record("cost", "precision")

# %% [markdown]
# ## A case to check by hand
#
# CLIP pads every sentence to 77 tokens. "a photo of a goldfish." has eight with its start and end
# marks, and the first five are the same for every class. No token looks at later ones, so the text tower needs only
# three tokens for this class.

# %%
import open_clip

tokens = open_clip.tokenize([f"a photo of a {name}." for name in open_clip.IMAGENET_CLASSNAMES])
own = (tokens != 0).sum(1) - 5
say(
    f"The goldfish needs {own[1]} tokens, and an ImageNet class {own.float().mean():.1f} on average."
)

# %% [markdown]
# The library uses that, and five other exact savings.
#
# | Saving | How |
# | --- | --- |
# | Only real tokens | Sentences are packed into dense rows that share the prefix. The last block runs for the pooled token alone, in both towers. |
# | One start for all images | The text features before the step, their graph, and the gradient of a regulariser that ignores the image are computed once. |
# | One encoding for all methods | Views are encoded once, in memory and on disk. TPT, C-, O- and A-TPT also share a backward pass. |
# | One step for a fixed prompt | A step that reads no view is taken once, and each image then needs only its plain view. |
# | One product for each probe | The Jacobian-vector product reuses the start's activations. |
# | Bounded memory | Classes and views go in chunks. At most 1 GiB of activations is kept on a CPU, 1.5 on a T4 and more on a larger card; past that they are recomputed. |
#
# ## The experiment
#
# The *baseline* is our own plain version of the usual recipe: 77 tokens, all classes at once, and
# everything recomputed for each image and method. It uses our views, and the tests hold the
# library to it. Each case runs in a new process, so its peak memory includes Python and the model. Times
# are for one image, after a first call that prepares the class list; the baseline has nothing to
# prepare. "Text tower" includes the losses and the step. The "matmul rate" is how fast the processor multiplies
# large matrices, which no tower can exceed. `uctpt record cost` repeats all of it.
#
# ### Where the time goes

# %% tags=["hide-input"]
machines = study.costs()
cases = {"tpt": "TPT", "cached-tpt": "TPT, cached features", "six": "Table 1's six methods"}
for costs in machines:
    for name, classes in {"targets": "300", "imagenet": "1,000"}.items():
        table = case_table(costs, name).rename(cases)
        show(table, f"Seconds an image at {classes} classes. {cost_source(costs)}")
sources = " ".join(map(cost_source, machines))

# %% tags=["hide-input"]
figure, axes = plots.panels(1, len(machines), height=2.9, squeeze=False)
for axis, costs in zip(axes[:, 0], machines, strict=True):
    table = case_table(costs, "targets").rename(cases)[["views", "image tower", "text tower"]]
    table[::-1].plot.barh(
        stacked=True, ax=axis, color=["#DDCC77", "#332288", "#88CCEE"], xlabel="Seconds an image"
    )
draw(
    figure,
    f"The split at 300 classes. {sources}",
    "Stacked bars. The baseline's is longest and mostly text; ours are mostly the image tower.",
)

# %% [markdown]
# ### Table 9
#
# The paper claims that UC-TPT's overhead is modest. Its hardware and code differ from ours, so we compare
# ratios. Even those are rough: on a CPU most of the time goes to the image tower, which costs both methods the same.

# %% tags=["hide-input"]
paper = published("uc-tpt-table-09", study.published_folder).query("metric == 'seconds'")
ratio = published_figure(paper, setting="hutchinson") / published_figure(paper, method="o-tpt")
lines = ["At 1,000 classes, UC-TPT takes this many times as long as O-TPT:", ""]
lines.append(f"- *Published*, on an RTX Pro 6000: {ratio:.2f}")
for costs in machines:
    times = series(costs, "imagenet").set_index("case")[["seconds", "text_seconds"]]
    whole, text = times.loc["uc-tpt"] / times.loc["o-tpt"]
    lines.append(
        f"- *Measured*, on {costs.hardware[0]}: {whole:.2f}, or {text:.2f} for the text tower alone"
    )
say("\n".join(lines))

times = series(study.stored.costs()[0], "imagenet").set_index("case")[["seconds", "text_seconds"]]
whole, text = times.loc["uc-tpt"] / times.loc["o-tpt"]
assert whole < ratio < text < 2
study.finding(
    "The published ratio lies between our two, so it is plausible. We timed only one or two images on a CPU, "
    "which cannot confirm it."
)
study.published("uc-tpt-table-09", "ImageNet-V2 with CLIP ViT-B/16 on an RTX Pro 6000")

# %% [markdown]
# ### On a GPU
#
# `make gpu` writes a record for each card, with random weights and no download.

# %% tags=["hide-input"]
for record in (cards := study.gpu_records()):
    timed = pd.DataFrame(record["cases"]).assign(series="card")
    tests = "passed" if record["tests_passed"] else "FAILED"
    version = record.get("torch", "of an unrecorded version")
    show(
        case_table(timed, "card"),
        f"Seconds an image at 1,000 classes. The GPU tests {tests}, with torch {version}. {cost_source(timed)}",
        3,
    )
    show(pd.DataFrame(record["precision"]).set_index("method"), "float16 against float32.", 4)
if not cards:
    say("**No GPU has run this yet.**")

# %% [markdown]
# ### Against classes, views and K
#
# The paper uses $K$ both for the noise samples and for the probes, so we vary each. All but the
# views are measured with the image features cached.

# %% tags=["hide-input"]
sweeps = {"classes": "classes", "views": "views", "probes": "probes", "noise": "noise_samples"}
figure, axes = plots.panels(2, 2 * len(machines), height=2.4)
fits = {}
for index, axis in enumerate(axes.flat):
    costs, (name, column) = machines[index // 4], list(sweeps.items())[index % 4]
    rows = series(costs, name)
    plots.curves(axis, rows[column], {name: rows.seconds}, "o", xscale="log", yscale="log")
    axis.set(
        xlabel=column.replace("_", " ").capitalize(),
        ylabel="Seconds an image",
        ylim=(rows.seconds.min() / 3, rows.seconds.max() * 3),
    )
    axis.set_xticks(rows[column], [f"{value:.0f}" for value in rows[column]])
    axis.yaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}")
    each, exponent = slope(rows[column], rows.seconds)
    memory = rows["gpu_gb" if "gpu_gb" in rows else "peak_gb"]
    fits[index // 4, name] = (
        1000 * each,
        exponent,
        1000 * slope(rows[column], memory)[0],
        memory.min(),
        memory.max(),
    )
draw(
    figure,
    f"UC-TPT's time. {sources}",
    "Time grows with classes, views and probes, and barely with noise samples.",
)

# %% tags=["hide-input"]
columns = ["ms for one more", "exponent", "MB for one more", "least GB", "most GB"]
fits = pd.DataFrame(fits, columns).T
for index, costs in enumerate(machines):
    show(fits.loc[index], f"Fitted slopes of UC-TPT's time and memory. {cost_source(costs)}")
    exact, estimated = series(costs, "exact").iloc[0], series(costs, "classes").iloc[0]
    say(
        f"At {exact.classes} classes, the exact Jacobian takes {exact.seconds:.1f} s an image "
        f"where one probe takes {estimated.seconds:.2f} s."
    )

# %% [markdown]
# ### Speed-ups and memory

# %% tags=["hide-input"]
for costs in machines:
    table = pd.Series({label: value for _, label, value in summary(costs)}, name="Measured")
    show(table.to_frame(), f"With 64 views. {cost_source(costs)}")

# %% [markdown]
# With a new image, the image tower is the floor: nearly all of its time is matrix products that no
# exact method avoids, so the speed-up at a few hundred classes cannot grow much further.
#
# ### Half precision
#
# On a GPU the towers run in float16. The prompt, the losses and the metrics stay in 32, and float16
# gradients are scaled so that none rounds to zero. How far does that move the results?

# %%
for results in study.on_clip("precision"):
    rows = {}
    for method in results.rows:
        full, *halves = results.scores(method)
        for run, half in zip(results.runs[1:], halves, strict=True):
            gaps = np.abs(half.probabilities - full.probabilities).max(1)
            rows[run.manifest["precision"], method] = {
                "median gap": np.median(gaps),
                "largest gap": gaps.max(),
                "labels changed": (half.logits.argmax(1) != full.logits.argmax(1)).sum(),
            }
    caption = "Change in probabilities from float32, with 8 views."
    show(pd.DataFrame.from_dict(rows, "index").sort_index(), f"{caption} {results.source}", 4)

# %% [markdown]
# ### Mixed precision
#
# On a CPU, `--precision mixed` takes only the random crops through bfloat16. We call it safe for a
# model if it moves each method's probabilities less than a change of seed does, and leaves the mean
# confidence within its noise. The check takes 100 images each of Flowers102 and EuroSAT. Zero-shot and
# a fixed prompt use no crop, so they have no row.

# %% tags=["hide-input"]
checked, checks = study.reproduction("mixed-precision"), {}
for name, table in {"ViT-B-16": "table-1", "RN50": "table-10"}.items():
    runs = [run for run in checked if run.manifest["model"]["name"] == name]
    compared = runs + study.reproduction(table)
    check = precision_check(compared)
    assert (check[["images for the moves", "images for the drift"]] == 200).all(axis=None)
    # These two are float32 in every run, and differ by no more than the rounding of the records.
    no_crop = ["zero-shot", "regulariser-only"]
    assert check["move by mixed"][no_crop].max() < 100 * PROBABILITY_STEP["mixed"]
    checks[name] = check.drop(no_crop).drop(columns=check.filter(like="images").columns)
    show(
        checks[name].replace({"drift is within its noise": {True: "yes", False: "no"}}),
        f"Measured with {written(name)} and 64 views, on 100 images each of "
        f"{joined(list(Lineup(runs).titles.values()))}; {processors(compared)}. "
        "A move is an image's largest change in any "
        "probability. Figures are means, in points.",
    )

# %% tags=["hide-input"]
for check in (checks["ViT-B-16"], checks["RN50"]):
    assert (check["move by mixed"] <= check["move by seed"]).all()
    assert check["drift is within its noise"].all()
vit, rn50 = ((one["move by mixed"] / one["move by seed"]).max() for one in checks.values())
drift = max(check["drift in confidence"].abs().max() for check in checks.values())
assert vit < rn50
study.finding(
    "**Both models pass, so we record them in mixed precision.** It moves a method's probabilities by at "
    f"most {vit:.0%} of what another seed does with ViT-B/16, and {rn50:.0%} with RN50. No method's mean "
    f"confidence drifts by more than {drift:.1f} points."
)

# %% [markdown]
# The comparison of ViT-B/16 with float32 used a processor's own bfloat16 instructions. Most of RN50's
# images, and most of those with the second seed, ran on one that has none. It rounds the same numbers to
# bfloat16, and multiplies them in float32.

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
costs = study.stored.costs()[0]
step = series(costs, "imagenet").set_index("case").loc["uc-tpt"]
classes, noise = series(costs, "classes"), series(costs, "noise")
_, by_classes = slope(classes.classes, classes.seconds)
by_noise = noise.set_index("noise_samples").seconds
assert step.image_seconds > step.seconds / 2 and 0.8 < by_classes < 1.2
assert by_noise[500] < 2 * by_noise[5]
study.finding(
    f"**The two towers are most of the cost.** At {step.classes:,} classes, UC-TPT spends "
    f"{step.image_seconds / step.seconds:.0%} of its time in the image tower. The rest grows about in "
    "proportion to the classes. A hundred times as many noise samples do not even double it."
)

# %% [markdown]
# So [the towers' formula](14_cost.ipynb "eq-towers") describes the cost. We did not time the terms of [the theorem](14_cost.ipynb "eq-theorem") apart, but
# the first of them grows with the noise samples, so it must be small.
# Keeping only $\tilde C$ classes saves no time either, because the derivative of one probability
# involves every logit.
#
# ## Limits
#
# The CPU was a shared virtual machine, whose speed can drift; the matmul rate shows how far. Each
# time is the median of at most three images, and the baseline's is one, so the ratios are rough. Half
# precision was measured on a CPU, whose rounding may differ from a GPU's. [GPUs and Colab](../book/gpu.md) says what has run on a
# GPU.
