# %% [markdown]
# # Do the published tables agree?
#
# The other chapters put our results beside those of UC-TPT ([Anonymous, under review](../book/references.bib "uctpt")) and A-TPT
# ([Ahamed et al., 2026](../book/references.bib "ahamed2026")). So we need to know how firm those figures are. Does each printed average
# follow from its row? When two tables report the same experiment, do they give the same number?
#
# This chapter runs no model. Every figure is a published one, or arithmetic on published ones.
# Numbered tables are the UC-TPT paper's. "The slides" are the A-TPT authors' slides.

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
import pandas as pd

from uctpt_book.display import say, show
from uctpt_book.names import written
from uctpt_book.published import (
    checked_averages,
    figure,
    published,
    published_table,
    row_means,
    shared_cells,
    side_by_side,
    title_of,
)
from uctpt_book.study import Study

study = Study(profile)
folder = study.published_folder
table = {number: published(f"uc-tpt-table-{number:02}", folder) for number in range(1, 21)}
slides = {
    name: published(f"a-tpt-{name}", folder) for name in ("fine-grained", "natural-shift", "coop")
}

# %% [markdown]
# ## The arithmetic
#
# A printed figure $x$ is rounded. It may be off by $r(x)$, half a unit of its last digit. So a
# printed average $a$ of cells $x_1, \dots, x_n$ *agrees* with its row when
#
# $$
# \Bigl| a - \frac{1}{n} \sum_i x_i \Bigr| \le r(a) + \frac{1}{n} \sum_i r(x_i).
# $$ <!-- eq-published-average -->
#
# In the same way, two printings $x$ and $y$ of one result agree when $|x - y| \le r(x) + r(y)$.
#
# Both sources pad some figures with zeros. We therefore do not count trailing zeros after the
# first decimal as digits. This errs on the side of agreement.
#
# ## A case to check by hand
#
# Table 12 gives UC-TPT's expected calibration error (ECE) on the variants of ImageNet.

# %% tags=["hide-input"]
row = published_table("uc-tpt-table-12", folder, metrics=["ece"]).loc["uc-tpt"]
show(row.to_frame("ECE"), "Published ECE (%) of UC-TPT with ViT-B/16, from Table 12.")

# %% tags=["hide-input"]
cells = row.drop("average")
example = shared_cells(table[12], row_means(table[12]))
example = example.query("method == 'uc-tpt' and metric == 'ece'").iloc[0]
assert example["agrees"]
say(
    f"The {len(cells)} cells sum to {cells.sum():.2f}, so their mean is {cells.mean():.4f}. "
    f"That is {abs(example['gap']):.4f} from the printed average. Rounding allows "
    f"{example['allowed']:.2f}, so the two agree."
)

# %% [markdown]
# ## The experiment
#
# ### Every printed average
#
# We apply [this rule](16_published.ipynb "eq-published-average") to each average that is printed beside its row.

# %% tags=["hide-input"]
averages = checked_averages(folder).query("not table.str.startswith('cots')")
counts = averages.groupby("table")["agrees"].agg(checked="size", agree="sum")
show(counts.rename(title_of), "Published averages that agree with their own rows, by table.")

# %% [markdown]
# ### Table 18
#
# In the UC-TPT paper, only the averages of Table 18 depart from their rows. That table starts
# each method from the prompt "the photo of the cool".

# %% tags=["hide-input"]
differing = averages.query("not agrees").drop(columns="setting")
show(
    side_by_side(differing.query("table == 'uc-tpt-table-18'"), "printed", "row mean"),
    "Published averages (%) in Table 18 that differ from their rows by more than rounding.",
)

# %% tags=["hide-input"]
cool = published_table("uc-tpt-table-18", folder, metrics=["ece"], model="ViT-B-16")
o_tpt, cool_means = cool.loc["o-tpt"], cool.drop(columns="average").mean(axis="columns")
restored = o_tpt.drop("average")
restored["dtd"] += 10
say(
    f"One gap changes a ranking. With ViT-B/16, O-TPT's mean ECE is printed as "
    f"{o_tpt['average']:.2f}, but its row averages {cool_means['o-tpt']:.2f}. That is below "
    f"UC-TPT's {cool_means['uc-tpt']:.2f}. A dropped digit would explain it: with "
    f"{restored['dtd']:.2f} for DTD's {o_tpt['dtd']:.2f}, the row averages {restored.mean():.2f} "
    f"and the printed ranking holds. O-TPT's DTD figure with RN50 is "
    f"{figure(table[18], model='RN50', method='o-tpt', dataset='dtd', metric='ece'):.2f}."
)

# %% [markdown]
# ### The slides' averages

# %% tags=["hide-input"]
show(
    side_by_side(differing.query("table == 'a-tpt-fine-grained'"), "printed", "row mean"),
    "Published ViT-B/16 averages (%) on the fine-grained slide that differ from their rows.",
)

# %% tags=["hide-input"]
vit = slides["fine-grained"].query("model == 'ViT-B-16' and metric == 'ece'")
vit = vit.pivot(index="dataset", columns="method", values="value").drop("average")
table_1 = published_table("uc-tpt-table-01", folder, metrics=["ece"]).T
repeated = vit.index[vit["tpt"] == vit["c-tpt"]]
mended = vit.copy()
mended.loc[repeated, "tpt"] = table_1.loc[repeated, "tpt"]
mended.loc["eurosat", "zero-shot"] = table_1.loc["eurosat", "zero-shot"]
say(
    f"A few cells would account for both ECE gaps. TPT's cells for {' and '.join(map(written, repeated))} are "
    f"the same as C-TPT's. With Table 1's figures in their place, the row averages "
    f"{mended['tpt'].mean():.2f}. The zero-shot cell for EuroSAT is "
    f"{vit.loc['eurosat', 'zero-shot']:.2f}, where Table 1 has "
    f"{table_1.loc['eurosat', 'zero-shot']:.2f}. With the latter, that row averages "
    f"{mended['zero-shot'].mean():.2f}."
)

# %% tags=["hide-input"]
show(
    side_by_side(averages.query("table == 'a-tpt-coop' and not agrees"), "printed", "row mean"),
    "Published averages (%) in the slides' CoOp and CoCoOp table that differ from their rows.",
)

# %% [markdown]
# CoOp and CoCoOp are [learned prompts](11_prompts_and_seeds.ipynb) to start from. The larger gaps are all in
# the rows of A-TPT's rivals. Most would be explained if those averages also counted ImageNet, for which
# this table has no column, but the slides do not say so.
#
# ### Table 2 against Table 10
#
# Table 2, in the main text, gives the RN50 averages. Table 10, in the appendix, gives the rows
# behind them, with averages of its own.

# %% tags=["hide-input"]
rn50 = shared_cells(table[2], table[10])
show(
    side_by_side(rn50.query("not agrees"), "Table 2", "Table 10"),
    f"Published RN50 averages (%) that differ. The other {rn50['agrees'].sum()} agree.",
)

# %% tags=["hide-input"]
tuned = "dataset == 'average' and metric == 'ece' and method != 'zero-shot'"
in_2, in_10 = (table[n].query(tuned).set_index("method").value.nsmallest(2) for n in (2, 10))
assert list(in_2.index) == ["uc-tpt", "o-tpt"] and list(in_10.index) == ["uc-tpt", "a-tpt"]
say(
    f"UC-TPT has the lowest ECE in both, but its lead differs. In Table 2 it is {in_2['o-tpt'] - in_2['uc-tpt']:.2f} "
    f"points ahead of O-TPT. In Table 10, A-TPT comes second, only {in_10['a-tpt'] - in_10['uc-tpt']:.2f} behind."
)

# %% [markdown]
# ### Table 3 against Tables 11 and 12
#
# Table 3 gives the averages under natural shift, and Tables 11 and 12 the rows behind them.

# %% tags=["hide-input"]
shift = shared_cells(table[3], pd.concat([table[11], table[12]]))
show(
    side_by_side(shift.query("not agrees"), "Table 3", "Table 11 or 12"),
    f"Published natural-shift averages (%) that differ. The other {shift['agrees'].sum()} agree.",
)

# %% tags=["hide-input"]
accuracy = shift.query("model == 'ViT-B-16' and metric == 'accuracy'").set_index("method")
gain = accuracy.loc["uc-tpt", ["first", "second"]] - accuracy.loc["zero-shot", ["first", "second"]]
say(
    f"With ViT-B/16, UC-TPT gains {gain['first']:.2f} points of accuracy over zero-shot in "
    f"Table 3, and {gain['second']:.2f} in Table 12."
)

# %% [markdown]
# ### Table 1 against Tables 7 and 13
#
# All three give ECE with ViT-B/16; Table 13 names no model, but shares cells with Table 1. It leaves out ImageNet, so we compare its cells and not
# its averages.

# %% tags=["hide-input"]
with_7 = shared_cells(table[1], table[7])
with_13 = shared_cells(table[1], table[13].query("dataset != 'average'"))
a_tpt = with_13.query("method == 'a-tpt'")
others = with_13.query("method != 'a-tpt'")
say(
    f"Tables 1 and 7 share {len(with_7)} figures, and {with_7['agrees'].sum()} agree. Tables 1 and "
    f"13 agree on {others['agrees'].sum()} of {len(others)} cells for R-TPT, C-TPT and O-TPT. "
    f"For A-TPT they agree on {a_tpt['agrees'].sum()} of {len(a_tpt)}."
)

# %% tags=["hide-input"]
versions = side_by_side(a_tpt, "Table 1", "Table 13")
versions["ACE, Table 7"] = published_table("uc-tpt-table-07", folder, metrics=["ace"]).loc["a-tpt"]
show(versions, "Published ECE (%) of A-TPT with ViT-B/16 in two tables, and its published ACE.")

# %% tags=["hide-input"]
distance = versions.sub(versions["ACE, Table 7"], axis="index").abs().mean()
say(
    f"The adaptive calibration error (ACE) is ECE with other bins, so the two are usually close. "
    f"A-TPT's ACE in Table 7 lies {distance['Table 1']:.2f} points on average from the ECE of "
    f"Tables 1 and 7, and {distance['Table 13']:.2f} from that of Table 13. Two different runs "
    f"of A-TPT would give this pattern."
)

# %% [markdown]
# ### A-TPT in the two papers
#
# The UC-TPT authors ran each baseline again, so their figures need not equal those of
# its own authors ([Ahamed et al., 2026](../book/references.bib "ahamed2026")). We average over the datasets that both report. O-TPT serves as a control:
# it shows how far apart the two sources are on a method that neither proposes.

# %% tags=["hide-input"]
suites = {
    "CLIP ViT-B/16": (table[1], slides["fine-grained"]),
    "RN50": (table[10], slides["fine-grained"]),
    "CLIP ViT-B/16, shift": (table[12], slides["natural-shift"]),
    "RN50, shift": (table[11], slides["natural-shift"]),
    "CLIP ViT-B/16, CoOp": (table[15].query("setting == 'CoOp'"), slides["coop"]),
}
across, own = {}, {}
for suite, (paper, slide) in suites.items():
    ece = paper.query("metric == 'ece' and dataset != 'average'")
    across[suite] = shared_cells(ece, slide).groupby("method")[["first", "second"]].mean()
    own[suite] = figure(row_means(ece), method="uc-tpt")
across = pd.concat(across).set_axis(["UC-TPT paper", "slides"], axis="columns")
rival = across.xs("a-tpt", level="method")
control = across.xs("o-tpt", level="method")
show(
    pd.concat(
        {"A-TPT": rival, "O-TPT": control, "UC-TPT": pd.DataFrame({"UC-TPT paper": own})}, axis=1
    ),
    "Means of published ECE (%), by method and source, on the same datasets.",
)

# %% tags=["hide-input"]
rival_gap = (rival["UC-TPT paper"] - rival["slides"]).abs()
control_gap = (control["UC-TPT paper"] - control["slides"]).abs()
ahead_of_rerun = (pd.Series(own) < rival["UC-TPT paper"]).sum()
ahead_of_slides = (pd.Series(own) < rival["slides"]).sum()
say(
    f"On A-TPT the two sources are {rival_gap.min():.2f} to {rival_gap.max():.2f} points apart. "
    f"On O-TPT they are {control_gap.min():.2f} to {control_gap.max():.2f} apart."
)

# %% [markdown]
# ### R-TPT against zero-shot
#
# R-TPT tunes the prompt and pools many views. We would expect that to move its accuracy, as
# tuning moves TPT's. Here is each method's distance from zero-shot over Tables 1, 10, 11 and 12.

# %% tags=["hide-input"]
main = pd.concat(table[number] for number in (1, 10, 11, 12)).query("dataset != 'average'")
zero_shot = main.query("method == 'zero-shot'")
moves = pd.concat(
    {
        name: shared_cells(main[main["method"] == name], zero_shot, ignore=["method"])
        for name in ("tpt", "r-tpt")
    },
    names=["method", None],
)
moves["distance"] = moves["gap"].abs()
show(
    moves.pivot_table("distance", index="method", columns="metric", aggfunc="median"),
    "Median absolute difference from zero-shot in the published figures, in points.",
)

# %% tags=["hide-input"]
r_tpt = moves.loc["r-tpt"].query("metric == 'accuracy'").sort_values("distance", ascending=False)
largest, rest = r_tpt.iloc[0], r_tpt.iloc[1:]
say(
    f"R-TPT's accuracy is within {rest['distance'].max():.2f} points of zero-shot in {len(rest)} "
    f"of {len(r_tpt)} cells. The exception is {written(largest['dataset'])} with {written(largest['model'])}, at "
    f"{largest['distance']:.2f}. Yet its ECE moves nearly as far as TPT's. R-TPT's own script "
    "prints the untuned accuracy first and the tuned one second, so the paper probably took the first."
)

# %% [markdown]
# ### The ablations against the main tables
#
# Each ablation has a row for the full method. That row should match a main table on the same
# datasets. Table 8 names no datasets; we try those of Table 4.

# %% tags=["hide-input"]
six = ["dtd", "pets", "caltech101", "ucf101", "flowers102", "aircraft"]
nine = [*six, "food101", "eurosat", "cars"]
gates = published("uc-tpt-figure-11", folder)
on_six, on_nine = row_means(table[1], six), row_means(table[1], nine)
defaults = {
    "Table 4": (table[4], "align+variance+jacobian", on_nine),
    "Table 5": (table[5], "full", on_six),
    "Table 8": (table[8], "additive", on_nine),
    "Table 9": (table[9], "hutchinson", table[12]),
    "Table 16": (table[16], "", on_six),
    "Table 19": (table[19], "views=64", on_six),
    "Table 20": (table[20], "steps=1", table[11]),
    "Figure 11": (gates, "gate=sigmoid", on_six),
}
ablations = pd.concat(
    {
        name: shared_cells(rows[rows["setting"] == setting], source, ignore=["setting"])
        for name, (rows, setting, source) in defaults.items()
    }
).droplevel(1)
shown = ablations.query("metric == 'ece'")[["first", "second"]]
show(
    shown.set_axis(["ablation", "main table"], axis="columns"),
    f"Published ECE (%) of the full method. With accuracy there are {len(ablations)} pairs, and "
    f"{ablations['agrees'].sum()} agree.",
)

# %% [markdown]
# ### Was there a validation split?
#
# Appendix K says that the settings were chosen on a held-out validation split. Appendix S calls
# the protocol "validation-free". Both can hold if the second means only that one set of values
# serves every dataset. Choosing those values by ECE still took labels.
#
# Appendix K sweeps the numeric settings on some of Table 1's datasets. We can ask whether
# UC-TPT's lead is confined to them. The others are not all untouched: the choice of gate used
# Aircraft, Caltech101 and UCF101 too.

# %% tags=["hide-input"]
swept = ["dtd", "flowers102", "pets", "eurosat", "cars"]
parts = pd.DataFrame(
    {"swept": table_1.loc[swept].mean(), "others": table_1.drop([*swept, "average"]).mean()}
)
show(
    parts.loc[["zero-shot", "o-tpt", "uc-tpt"]],
    "Means of the published ECE (%) in Table 1, on the datasets of the sweeps and on the others.",
)

# %% tags=["hide-input"]
lead = parts.loc["o-tpt"] - parts.loc["uc-tpt"]
say(
    f"UC-TPT leads O-TPT by {lead['swept']:.2f} points on the swept datasets and by "
    f"{lead['others']:.2f} on the others.\n\n"
    f"Appendix K also compares shapes for UC-TPT's gate, on {len(six)} datasets. For the sigmoid, which "
    f"the paper goes on to use, it reports an ECE of {figure(gates, setting='gate=sigmoid'):.2f}. "
    f"Table 1 averages {figure(on_six, method='uc-tpt', metric='ece'):.2f} on those datasets. "
    f"The match suggests that this comparison used the images of Table 1."
)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
in_paper = averages[averages["table"].str.startswith("uc-tpt")]["agrees"]
in_slides = averages[averages["table"].str.startswith("a-tpt")]["agrees"]
for number in (2, 3, 10, 11, 12):
    means = table[number].query("dataset == 'average' and metric == 'ece'").set_index("method")
    assert set(means.groupby("model").value.idxmin()) == {"uc-tpt"}
assert in_paper.mean() > 0.8 and in_slides.mean() > 0.5 and ahead_of_rerun > ahead_of_slides
say(
    f"Most of the figures agree. Of the UC-TPT paper's {len(in_paper)} averages that can be "
    f"checked, {in_paper.sum()} follow from their rows. In the slides, {in_slides.sum()} of "
    f"{len(in_slides)} do. UC-TPT has the lowest mean ECE of Tables 2 and 3 whether we read those "
    f"tables or their appendix versions.\n\n"
    f"A-TPT is the least settled baseline. The UC-TPT paper gives two sets of figures for it with "
    f"each backbone, and the slides give a third. UC-TPT has the lower ECE in {ahead_of_rerun} of "
    f"{len(suites)} comparisons with A-TPT as the UC-TPT paper's detailed tables give it, and in {ahead_of_slides} of "
    f"{len(suites)} with the slides' figures. A comparison with a published A-TPT figure should "
    f"therefore name its table."
)

# %% [markdown]
# ## Limits
#
# - Arithmetic shows that two figures differ. It does not show which is right, or why. The causes
#   we suggest are guesses that fit.
# - Agreement does not show that a figure can be reproduced. Two tables may copy one run.
# - We read a text version of each source, and a slip may have entered in the conversion. For
#   A-TPT we read the slides, not the paper. The UC-TPT paper is under review and may change.
# - Our text has no plots, so of those we have only the numbers that the prose quotes. Most cells are printed only once, and an average printed without its
#   row cannot be recomputed.
# - The allowance covers rounding only. A gap can exceed it and still be too small to matter.
