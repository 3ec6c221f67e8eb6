# %% [markdown]
# # Shifted and specialised images
#
# Calibration matters most where a model is least at home. Does UC-TPT's advantage survive unusual
# photographs, drawings, medical scans and aerial images? We have run CLIP on drawings and paintings. The rest
# needs data or weights that we lack, so those sections give the published figures, and fill in under a GPU profile.
#
# ## The protocol
#
# The loss is [UC-TPT's own](01_one_step.ipynb "eq-total") and the comparison is [the paired difference](09_main_results.ipynb "eq-paired"). One thing changes. Under
# *natural shift*, meaning on ImageNet's four variants, O-TPT and A-TPT give their regularisers a smaller
# weight λ. The library selects it from the dataset's name.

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

from uctpt_book.display import show
from uctpt_book.study import Study
from uctpt_core.method.presets import preset
from uctpt_core.method.regularisers import penalties

study = Study(profile)
study.record("domain-shift", "natural-shift", "biomedical", "remote-sensing")

# %% [markdown]
# The paper gives UC-TPT the same usual weight as A-TPT, and names none for natural shift. So we take
# A-TPT's there too.

# %%
weights = {
    method: [penalties(preset(method, natural_shift=shift))[0].weight for shift in (False, True)]
    for method in ("c-tpt", "o-tpt", "a-tpt", "uc-tpt")
}
show(pd.DataFrame(weights, ["usual", "natural shift"]), "The regularisers' weights.", 0)

# %% [markdown]
# ## Domain shift
#
# ### Figure 12
#
# PACS ([Li et al., 2017](../book/references.bib "li2017pacs")) shows seven classes as photographs, paintings, cartoons and sketches. The
# paper's bars give UC-TPT a lower ECE than O-TPT on every domain. Our images are too few for ECE, so
# the first table has the confidence and the NLL in its place.

# %% tags=["hide-input"]
study.claims("Figure 12")
found = study.benchmark("domain-shift")

# %% tags=["hide-input"]
study.differences(found, against="zero-shot")

# %% [markdown]
# ### Figure 13
#
# The same on DomainNet's six domains.

# %% tags=["hide-input"]
study.claims("Figure 13")

# %% [markdown]
# ## Natural shift
#
# ### Table 3
#
# Averages over four variants of ImageNet. Two of them differ from those of Tables 11 and 12
# ([Do the published tables agree?](16_published.ipynb)).

# %% tags=["hide-input"]
study.claims("Table 3")
study.published("uc-tpt-table-03", "averages in percent")
study.published("a-tpt-natural-shift", "ECE in percent", ["ece"])
_ = study.benchmark("natural-shift")

# %% [markdown]
# ### Table 11
#
# Each variant with RN50.

# %% tags=["hide-input"]
study.claims("Table 11")
study.published("uc-tpt-table-11", "ImageNet's variants with CLIP RN50, in percent")

# %% [markdown]
# ### Table 12
#
# Each variant with ViT-B/16.

# %% tags=["hide-input"]
study.claims("Table 12")
study.published("uc-tpt-table-12", "ImageNet's variants with CLIP ViT-B/16, in percent")

# %% [markdown]
# ## Specialised images
#
# ### Figure 6
#
# The paper has eleven biomedical sets, with BiomedCLIP ([Zhang et al., 2024](../book/references.bib "zhang2024biomedclip")). Its text tower is a BERT, so
# there [the conditioning on the image](05_conditioning.ipynb) does act.

# %% tags=["hide-input"]
study.claims("Figure 6")
study.published("uc-tpt-figure-06", "mean ECE in percent")
_ = study.benchmark("biomedical")

# %% [markdown]
# ### Figure 16
#
# Seven remote-sensing sets, with RemoteCLIP ([Liu et al., 2024](../book/references.bib "liu2024remoteclip")).

# %% tags=["hide-input"]
study.claims("Figure 16")
study.published("uc-tpt-figure-16", "ECE in percent")
_ = study.benchmark("remote-sensing")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
pacs = study.stored.clip("domain-shift")
accuracy = pacs.interval("zero-shot", "accuracy").value
assert accuracy > 90 and pacs.direction("uc-tpt", "nll", "o-tpt") == "unresolved"
study.finding(
    f"**Our images are too few to tell.** Zero-shot CLIP gets {accuracy:.0f}% of our {pacs.images} PACS images "
    "right, which leaves too few errors to show whether UC-TPT or O-TPT handles them better."
)

# %% [markdown]
# ## Limits
#
# The paper names neither RemoteCLIP's architecture nor its test splits; [Datasets](../book/datasets.md) gives ours.
