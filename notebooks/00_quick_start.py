# %% [markdown]
# # Quick start
#
# Test-time prompt tuning classifies one image at a time, with no labels and no training set. It
# takes one gradient step on the words "a photo of a", predicts, and forgets the step. This page
# does that to one photograph.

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
from skimage import data

import uctpt_core as uctpt
from uctpt_core.study import plots
from uctpt_core.study.book import Study
from uctpt_core.study.display import draw, show

study = Study(profile)

# %% [markdown]
# ## Classify a photograph
#
# In the `cpu` profile, `study.model_name` is `"small"`, a stand-in that is not CLIP (see
# {doc}`../book/models`). With no name, `load_model()` gives OpenAI's ViT-B/16. We chose classes
# that leave the small model in some doubt, so that the step has something to change.

# %%
model = uctpt.load_model(study.model_name)
classes = ["cat", "lynx", "fox", "dog", "rabbit"]

classify = uctpt.Classifier(model, classes, method="uc-tpt")
result = classify(data.chelsea())  # a path, a PIL image or an array
result

# %% tags=["hide-input"]
figure, (left, right) = plots.panels(2, height=2.5)
plots.pictures([left], [data.chelsea()], ["The photograph"])
right.barh(classes[::-1], result.probabilities.flip(0), color=plots.colour("uc-tpt"))
right.set(xlabel="Probability", xlim=(0, 1))
draw(
    figure,
    f"UC-TPT's prediction, measured with {model.label}. The photograph comes with scikit-image.",
    "A close-up of a tabby cat, beside a bar for each of five classes' probability.",
)

# %% [markdown]
# ## Compare methods
#
# A `Panel` runs several methods on one image. They share its 64 views and their encoding, which
# are most of the cost.

# %%
methods = ["zero-shot", "tpt", "c-tpt", "o-tpt", "a-tpt", "r-tpt", "uc-tpt"]
settings = {name: uctpt.settings_for(model, name) for name in methods}
panel = uctpt.Panel(model, classes, settings)

rows = {name: (one.label, one.confidence) for name, one in panel(data.chelsea()).items()}
table = pd.DataFrame(rows.values(), list(rows), ["label", "confidence"])
show(table, f"One photograph, with {model.label}.")

# %% [markdown]
# ## Change an option
#
# Every option in {doc}`../book/methods` is a keyword.

# %%
uctpt.Classifier(model, classes, method="tpt", steps=3, views=16)(data.chelsea())

# %% [markdown]
# ## Limits
#
# One photograph shows that the methods differ in confidence. It cannot show which confidence is
# right: that takes many labelled images, as {doc}`02_calibration` explains. To see inside the step
# first, go on to {doc}`01_one_step`.
