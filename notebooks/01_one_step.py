# %% [markdown]
# # One photograph through a UC-TPT step
#
# What happens between the photograph going in and the probabilities coming out? This page follows
# one step of UC-TPT {cite:p}`uctpt`. Later chapters take each part in turn.
#
# The step lowers one loss,
#
# $$ L = L_\text{ent} + \lambda L_\text{div}. $$ (eq-total)
#
# The first term asks each view of the image for a certain entropy, and listens most to the views it
# trusts. The second pushes apart the classes that the views disagree about.
# {py:func}`~uctpt_core.engine.loss.differentiate` computes both, and their gradient.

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
from uctpt_core.data.images import read_image
from uctpt_core.data.views import ViewSettings, make_views
from uctpt_core.study import plots
from uctpt_core.study.book import Study
from uctpt_core.study.display import draw, say, show

study = Study(profile)

# %%
classes = ["cat", "tiger", "lynx", "fox", "dog", "rabbit"]
result = uctpt.Classifier(study.model, classes, method="uc-tpt")(data.chelsea())
step = result.steps[0]
source = f"Measured on one photograph with {study.model.label}."

# %% [markdown]
# ## 1. Views
#
# The first view is the plain centre crop. The other 63 are random crops, flipped at random and
# mixed with distorted copies of themselves {cite:p}`hendrycks2020augmix`. We chose classes among
# which the small model hesitates, so that the views disagree. Each is classified on its own.

# %% tags=["hide-input"]
views = make_views(read_image(data.chelsea()), ViewSettings(count=8, size=study.model.size))
confidences, labels = result.outcome.view_logits.cpu().softmax(1).max(1)
titles = [f"{i}: {classes[labels[i]]} {confidences[i]:.2f}" for i in range(8)]
figure, axes = plots.panels(4, 2, height=1.85)
plots.pictures(axes, views.permute(0, 2, 3, 1).clamp(0, 1), titles)
draw(
    figure,
    f"The first eight views, each with its label and confidence before the step. {source}",
    "Eight crops of a cat's face, some of them showing little but fur.",
)

# %% [markdown]
# ## 2. Uncertainty, and the gate
#
# Each view gets three uncertainties: how far it lies from every class, how much its prediction
# wobbles under noise, and how much it moves with the prompt ({doc}`06_uncertainty`). Their sum is
# stretched to run from 0 to 1 over the views. A sigmoid turns that into a weight, the *gate*.

# %%
weights = step.weights
per_view = {**weights.terms, "normalised": weights.normalised, "gate": weights.gate}
table = pd.DataFrame({name: values.cpu() for name, values in per_view.items()})
show(table.head(8), f"The first eight views. {source}", 3)

# %% tags=["hide-input"]
figure, axis = plots.panels(height=2.8)
axis.plot(table.normalised, table.gate, "o", color=plots.colour("uc-tpt"), alpha=0.6)
axis.set(xlabel="Normalised uncertainty", ylabel="Gate")
draw(figure, f"All 64 views. {source}", "Points on a falling curve: uncertain views get no weight.")

# %% tags=["hide-input"]
share = table.gate.nlargest(16).sum() / table.gate.sum()
say(f"The 16 most trusted views carry {share:.0%} of the weight.")

# %% [markdown]
# ## 3. The loss and its gradient

# %%
first, second = step.losses["objective"], step.losses["topology"]
say(f"The entropy term is {first:.1g}. The regulariser, times λ = 80, is {second:.3g}. {source}")

# %% [markdown]
# ## 4. The step
#
# From a fresh state, AdamW's first step is almost exactly the learning rate times minus the sign of
# the gradient. We can check that by hand: undo the weight decay, and every coordinate has moved by
# 0.005.

# %%
start = uctpt.Classifier(study.model, classes, method="zero-shot")(data.chelsea())
moved = result.prompt - start.prompt * (1 - 5e-3 * 0.01)
as_expected = (moved + 5e-3 * step.gradient.cpu().sign()).abs() < 5e-5
say(f"{as_expected.float().mean():.0%} of the {moved.numel():,} coordinates moved by that step.")

# %% [markdown]
# ## 5. The prediction
#
# The tuned prompt gives new text features, and the plain view is classified with them.

# %%
both = {"before": start.probabilities, "after": result.probabilities}
show(pd.DataFrame(both, classes), f"Probabilities of the plain view. {source}")

# %% [markdown]
# ## Finding
#
# The loss chooses only the *direction* of each coordinate's move. So the gate can decide which
# views are heard, but it cannot make the step shorter. {doc}`15_what_holds` measures what follows
# from it.
#
# ## Limits
#
# UC-TPT also conditions the prompt on the image. That changes nothing on CLIP
# ({doc}`05_conditioning`), so it plays no part here.
