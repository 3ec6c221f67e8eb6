# %% [markdown]
# # The geometry of C-TPT, O-TPT and A-TPT
#
# Three methods keep TPT's loss and add a penalty on the text features alone. All three spread the
# classes out. How do they differ?
#
# ## The equations
#
# The rows $v_c$ of $V$ are unit vectors, and $G = V V^\top$ holds their cosines. C-TPT
# ([Yoon et al., 2024](../book/references.bib "yoon2024")) moves them away from their mean
# ([`dispersion`](../uctpt_core/method/regularisers.py "uctpt_core.method.regularisers.dispersion")):
#
# $$ R_\text{C} = -\operatorname{mean}_c \lVert v_c - \bar v \rVert. $$ <!-- eq-dispersion -->
#
# O-TPT ([Sharifdeen et al., 2025](../book/references.bib "sharifdeen2025")) moves them towards right angles
# ([`orthogonality`](../uctpt_core/method/regularisers.py "uctpt_core.method.regularisers.orthogonality")). Its released code takes a longer route, through
# reflection matrices, but for unit vectors it comes down to the length of each row of $G$:
#
# $$ R_\text{O} = \operatorname{mean}_c \bigl( \lVert G_c \rVert - 1 \bigr). $$ <!-- eq-orthogonality -->
#
# A-TPT ([Ahamed et al., 2026](../book/references.bib "ahamed2026")) widens the angle from each class to its nearest neighbour
# ([`nearest_angle`](../uctpt_core/method/regularisers.py "uctpt_core.method.regularisers.nearest_angle")):
#
# $$ R_\text{A} = -\operatorname{mean}_c \arccos \max_{j \ne c} G_{cj}. $$ <!-- eq-angular -->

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
from torch.nn.functional import normalize

from uctpt_book import plots
from uctpt_book.display import draw, show
from uctpt_book.study import Study
from uctpt_core.method.regularisers import angular, dispersion, orthogonality

study = Study(profile)

# %% [markdown]
# ## A case to check by hand
#
# For two classes 60° apart, each lies $\sin 30° = 0.5$ from their mean, each row of $G$ has length
# $\sqrt{1.25} = 1.118$, and the angle is $\pi / 3 = 1.047$.

# %%
penalties = {"c-tpt": dispersion, "o-tpt": orthogonality, "a-tpt": angular}


def pair(angle):
    return torch.stack([torch.tensor([1.0, 0.0]), torch.stack([angle.cos(), angle.sin()])])


sixty = pair(torch.tensor(torch.pi / 3))
{name: round(float(penalty(sixty)), 3) for name, penalty in penalties.items()}

# %% [markdown]
# ## The experiment
#
# ### Gradient against angle
#
# In their slides, A-TPT's authors argue that a penalty on cosines fades for the closest pairs, where it is most
# needed, because the slope of $\cos\theta$ has the size $\sin\theta$. A penalty on the angle does not.

# %%
degrees = np.arange(2, 180, 2)
slopes = {
    name: [
        abs(float(torch.func.grad(lambda a, f=f: f(pair(a)))(a)))
        for a in torch.tensor(np.radians(degrees)).float()
    ]
    for name, f in penalties.items()
}
slopes = pd.DataFrame(slopes, degrees)
show(slopes.loc[[2, 30, 90, 150]], "Computed: each penalty's slope, at some angles in degrees.")

# %% tags=["hide-input"]
figure, axis = plots.panels(height=3)
plots.curves(
    axis, degrees, dict(slopes.items()), xlabel="Angle (degrees)", ylabel="Size of the slope"
)
draw(
    figure,
    "Computed: how hard each penalty turns two classes, against the angle between them.",
    "A-TPT's slope is constant, C-TPT's falls steadily, and O-TPT's is zero at 0, 90 and 180 degrees.",
)

# %% [markdown]
# ### The Tammes problem
#
# How far apart can $C$ points lie on a sphere in $d$ dimensions? With $C \le d + 1$ they form a
# simplex, at $\arccos(-1 / (C - 1))$, which is more than a right angle. With more points than
# dimensions, right angles soon become impossible: twelve points in three dimensions form an
# icosahedron. We let each penalty arrange free points, and report the smallest angle it leaves.


# %%
def arrange(penalty, count, dimensions):
    random = np.random.default_rng(0)
    points = torch.tensor(random.normal(size=(count, dimensions)), requires_grad=True)
    optimiser = torch.optim.Adam([points], lr=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 600)
    for _ in range(600):
        optimiser.zero_grad()
        penalty(normalize(points)).backward()
        optimiser.step()
        schedule.step()
    return normalize(points.detach())


def smallest_angle(points):
    return float((points @ points.T).fill_diagonal_(-1).max().arccos().rad2deg())


optima = {(4, 8): np.arccos(-1 / 3), (6, 3): np.pi / 2, (12, 3): np.arccos(5**-0.5)}
angles = {}
for (count, dimensions), best in optima.items():
    arranged = {name: arrange(penalty, count, dimensions) for name, penalty in penalties.items()}
    found = {name: smallest_angle(points) for name, points in arranged.items()}
    angles[f"C = {count}, d = {dimensions}"] = {"best possible": np.degrees(best), **found}
show(pd.DataFrame(angles), "Computed: the smallest angle in degrees, from one random start.", 0)

# %% tags=["hide-input"]
figure, axes = plots.panels(3, height=2.4, subplot_kw={"projection": "3d"})
for axis, (name, points) in zip(axes, arranged.items(), strict=True):
    plots.sphere(axis, points.numpy(), name)
draw(
    figure,
    "Computed: the twelve points in three dimensions, each joined to its nearest neighbours.",
    "Three spheres. C-TPT and O-TPT leave some points in close pairs; A-TPT makes an icosahedron.",
)

# %% tags=["remove-cell"]
assert slopes["o-tpt"][2] < 0.1 and np.allclose(slopes["a-tpt"], 1, atol=0.01)
assert abs(angles["C = 4, d = 8"]["o-tpt"] - 90) < 1
assert found["a-tpt"] > 60 > 1.5 * max(found["o-tpt"], found["c-tpt"])

# %% [markdown]
# ## Finding
#
# The slides' geometry holds. O-TPT's push vanishes as two classes meet, and it stops at right
# angles even when there is room for more. With more classes than dimensions, only A-TPT keeps the
# closest pair apart. C-TPT is content as soon as the mean is zero.
#
# ## Limits
#
# These points are free and take 600 steps. Real text features move only through four word vectors,
# for one step, so no method comes near these arrangements. Whether a wider angle improves
# calibration is a separate question, for [Main results](09_main_results.ipynb).
