# %% [markdown]
# # CLIP on complete test sets
#
# On a complete test set we have the paper's own images, so no sampling error lies between its figures
# and ours. This page has the methods that need only one view of each image, with OpenAI's ViT-B/16 on
# all of Flowers102, Caltech101 and EuroSAT. The tuned methods, which need 64 views, are not recorded on
# these sets yet. Under every profile, the page shows the stored records.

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
import pandas as pd

import uctpt_core as uctpt
from uctpt_book.display import say, show
from uctpt_book.published import published
from uctpt_book.study import Study

study = Study(profile)
SETS = {"flowers102": "Flowers102", "caltech101": "Caltech101", "eurosat": "EuroSAT"}
HEADINGS = {"accuracy": "Accuracy", "ece": "ECE"}

runs = study.reproduction("fixed-prompts")
frame = uctpt.compare(runs).frame
ours = {
    metric: frame.pivot(index="method", columns="dataset", values=metric)[list(SETS)]
    for metric in HEADINGS
}
source = f"Ours are measured in float32 on {runs[0].manifest['environments'][0]['hardware']}."


def theirs(method, metric, table="01"):
    cells = published(f"uc-tpt-table-{table}", study.published_folder).fillna({"setting": ""})
    own = cells[(cells.method == method) & (cells.metric == metric) & (cells.setting == "")]
    return own[own.model == "ViT-B-16"].set_index("dataset").value.reindex(list(SETS))


def side_by_side(rows, caption):
    table = pd.DataFrame(rows).T
    table = table.assign(Average=table.mean(axis=1)).rename(columns=SETS)
    show(table, f"{caption} CLIP ViT-B/16 on the complete test sets, in percent. {source}")


# %% [markdown]
# ## Zero-shot

# %% tags=["hide-input"]
rows = {}
for metric, heading in HEADINGS.items():
    rows[f"{heading}, published"] = theirs("zero-shot", metric)
    rows[f"{heading}, ours"] = ours[metric].loc["zero-shot"]
side_by_side(rows, "Zero-shot beside the paper's Table 1.")

gap = rows["Accuracy, ours"] - rows["Accuracy, published"]
assert abs(gap.flowers102) < 0.05 and gap.caltech101 > 0.3 and gap.eurosat > 0.3
say(
    f"Our accuracy is the paper's on Flowers102. It is {gap.caltech101:.1f} points higher on "
    f"Caltech101 and {gap.eurosat:.1f} higher on EuroSAT, and **we cannot explain why**. "
    "Our class names and template are those of C-TPT's released code."
)

# %% [markdown]
# ## What a fixed prompt achieves
#
# C-TPT, O-TPT, A-TPT and UC-TPT each add a *regulariser* to their loss, which spreads the classes'
# text features apart. A step on the regulariser alone never looks at the image. So it gives one *fixed
# prompt* for the whole set, and costs what zero-shot does. UC-TPT's regulariser reads the classes
# that an image's views name, so here it runs over all pairs of classes.

# %% tags=["hide-input"]
FIXED = "regulariser-only regularisers="
PAIRS = {
    "c-tpt": f"{FIXED}dispersion",
    "o-tpt": "regulariser-only",
    "a-tpt": f"{FIXED}angular-released",
    "uc-tpt": f"{FIXED}topology pairs=all",
}
for metric, heading in HEADINGS.items():
    rows = {
        "Zero-shot, ours": ours[metric].loc["zero-shot"],
        "TPT, published": theirs("tpt", metric),
    }
    for method, fixed in PAIRS.items():
        rows[f"{method.upper()}, published"] = theirs(method, metric)
        rows[f"{method.upper()}'s fixed prompt, ours"] = ours[metric].loc[fixed]
    side_by_side(rows, f"{heading} of each method in Table 1, beside its fixed prompt.")

apart = [abs(ours["ece"].loc[f].mean() - theirs(m, "ece").mean()) for m, f in PAIRS.items()]
lost = [theirs(m, "accuracy").mean() - ours["accuracy"].loc[f].mean() for m, f in PAIRS.items()]
assert max(apart) < 1.1 and ours["ece"].mean(axis=1).idxmin() == "zero-shot"
assert min(lost[0], lost[1], lost[3]) > 1 and lost[2] < 0
say(
    f"Averaged over the three sets, each fixed prompt's ECE is within {max(apart):.1f} points of its "
    "method's published one, and none is as low as zero-shot's. The fixed prompts do not give the "
    f"methods' accuracy: those of C-TPT, O-TPT and UC-TPT lie {min(lost[0], lost[1], lost[3]):.1f} to "
    f"{max(lost):.1f} points below the published rows, mostly on EuroSAT."
)

# %% [markdown]
# ## Which sign of A-TPT is in which table?
#
# A-TPT's slides widen the angles between classes, and one of its released scripts narrows them. The
# paper prints A-TPT twice, with different figures.

# %% tags=["hide-input"]
rows = {
    "Table 1, published": theirs("a-tpt", "ece"),
    "Fixed prompt with the script's sign, ours": ours["ece"].loc[f"{FIXED}angular-released"],
    "Table 13, published": theirs("a-tpt", "ece", "13"),
    "Fixed prompt with the slides' sign, ours": ours["ece"].loc[f"{FIXED}angular"],
}
side_by_side(rows, "A-TPT's ECE.")

table_1, script, table_13, slides = rows.values()
matched = max((table_1 - script).abs().mean(), (table_13 - slides).abs().mean())
crossed = min((table_1 - slides).abs().mean(), (table_13 - script).abs().mean())
assert 4 * matched < crossed
say(
    "**Table 1 appears to follow the script's sign, and Table 13 the slides'.** Paired so, the ECEs differ "
    f"by at most {matched:.1f} points on average; paired the other way, by at least {crossed:.1f}."
)

# %% [markdown]
# ## Limits
#
# A fixed prompt stands in for its method here, and the method's own step may differ. Three sets are
# not the paper's ten. [Your own method](19_your_method.ipynb) has TDA on the same images.
