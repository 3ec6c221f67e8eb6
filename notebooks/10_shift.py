# %% [markdown]
# # Shifted and specialised images
#
# Calibration matters most where a model is least at home. Does UC-TPT's advantage survive unusual
# photographs, drawings, medical scans and aerial images?
#
# ## The protocol
#
# The loss is {eq}`eq-total` and the comparison is {eq}`eq-paired`. One thing changes: on ImageNet's
# variants the papers use a smaller λ. The dataset table selects it.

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
import pandas as pd

from uctpt_core.method.presets import preset
from uctpt_core.method.regularisers import penalties
from uctpt_core.study.book import Study, resolved
from uctpt_core.study.display import say, show

study = Study(profile)

# %% [markdown]
# ## A case to check by hand
#
# The paper's Appendix D gives O-TPT 18 and then 2, and A-TPT 80 and then 10. It gives no second
# value for UC-TPT. We follow A-TPT's, as the paper does for the first.

# %%
weights = {
    method: [penalties(preset(method, natural_shift=shift))[0].weight for shift in (False, True)]
    for method in ("c-tpt", "o-tpt", "a-tpt", "uc-tpt")
}
show(pd.DataFrame(weights, ["usual", "natural shift"]), "The regularisers' weights.", 0)

# %% [markdown]
# ## The experiments
#
# ### Domain shift
#
# PACS {cite:p}`li2017pacs` shows seven classes as photographs, paintings, cartoons and sketches.
# The GPU profiles add DomainNet. The paper gives these results only as bar charts, Figures 12 and
# 13, in which UC-TPT has a lower ECE than O-TPT on every domain.

# %%
found = study.benchmark("domain-shift")

# %% tags=["hide-input"]
study.differences(found, against="zero-shot")

# %% [markdown]
# ### Natural shift

# %% tags=["hide-input"]
study.published("uc-tpt-table-12", "ImageNet's variants with CLIP ViT-B/16, in percent")
study.published("uc-tpt-table-11", "the same with CLIP RN50; Table 3 repeats the averages")
study.published("a-tpt-natural-shift", "ECE in percent", ["ece"])

# %%
found += study.benchmark("natural-shift")

# %% [markdown]
# ### Biomedical images
#
# Eleven sets, with BiomedCLIP {cite:p}`zhang2024biomedclip`. Its text tower is a BERT, so here the
# conditioning of {doc}`05_conditioning` does act.

# %%
study.published("uc-tpt-figure-06", "mean ECE in percent")
found += study.benchmark("biomedical")

# %% [markdown]
# ### Remote sensing
#
# Seven sets, with RemoteCLIP {cite:p}`liu2024remoteclip`.

# %%
study.published("uc-tpt-figure-16", "ECE in percent")
found += study.benchmark("remote-sensing")

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
for results in found:
    rivals = ["zero-shot", "tpt", "c-tpt", "o-tpt", "a-tpt", "r-tpt"]
    say(f"{resolved(results, rivals, 'ece', against='uc-tpt')} {results.source}")

# %% [markdown]
# ## Limits
#
# The small model knows only ImageNet's photographs, so on drawings it is often wrong and still
# confident. The paper names neither RemoteCLIP's architecture nor its test splits;
# {doc}`../book/datasets` gives ours.
