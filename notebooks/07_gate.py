# %% [markdown]
# # The gate and the entropy target
#
# UC-TPT changes TPT's loss in two ways. It weights each view by a gate, and it aims each view's
# entropy at a target instead of at zero. Does either hold back overconfidence?
#
# ## The equations
#
# The gate falls with the normalised uncertainty $u$, with $k_0 = 10$ and $u_0 = 0.01$
# ([`sigmoid_gate`](../uctpt_core/method/gates.py "uctpt_core.method.gates.sigmoid_gate")):
#
# $$ \alpha = \frac{1}{1 + e^{k_0 (u - u_0)}}. \tag{17} $$ <!-- eq-gate -->
#
# The entropy has a constant $\nu = 0.1$ inside its logarithm
# ([`entropy`](../uctpt_core/method/objectives.py "uctpt_core.method.objectives.entropy")):
#
# $$ H = -\sum_c p_c \log(p_c + \nu). \tag{15} $$ <!-- eq-entropy -->
#
# The target is high for a hesitant view and zero for a certain one
# ([`entropy_target`](../uctpt_core/method/objectives.py "uctpt_core.method.objectives.entropy_target")):
#
# $$ \phi = \log C \cdot (1 - \max_c p_c). \tag{16} $$ <!-- eq-target -->
#
# The loss is the gated square of their difference, averaged over the views
# ([`target_loss`](../uctpt_core/method/objectives.py "uctpt_core.method.objectives.target_loss")):
#
# $$ L_\text{ent} = \operatorname{mean}_i \; \alpha_i (H_i - \phi_i)^2. \tag{18} $$ <!-- eq-ent-loss -->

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

from uctpt_book import plots
from uctpt_book.display import draw, say, show
from uctpt_book.study import Study
from uctpt_core.method.gates import GATES
from uctpt_core.method.objectives import entropy, entropy_target, target_loss

study = Study(profile)

# %% [markdown]
# ## A case to check by hand
#
# For $p = (0.9, 0.1)$, $H = -0.9 \log 1 - 0.1 \log 0.2 = 0.161$ and $\phi = 0.1 \log 2 = 0.069$.
# With a gate of one half, the loss is $0.5 \cdot 0.092^2 = 0.0042$.

# %%
logits = torch.tensor([[0.9, 0.1]]).log()
values = entropy(logits, 0.1), entropy_target(logits), target_loss(logits, torch.tensor([0.5]), 0.1)
[round(float(value), 4) for value in values]

# %% [markdown]
# ## The experiment
#
# ### Figure 9
#
# The paper draws its gate. Here it is with the three others of its Appendix K.

# %%
u = torch.linspace(0, 1, 201)
gates = {name: gate(u, 10, 0.01) for name, gate in GATES.items()}
show(
    pd.DataFrame(gates, u.double().numpy().round(3)).loc[[0, 0.1, 0.5]],
    "Computed: the gates at some u.",
    3,
)

# %% tags=["hide-input"]
figure, axis = plots.panels(height=3)
plots.curves(axis, u, gates, xlabel="Normalised uncertainty u", ylabel="Gate α")
draw(
    figure,
    "Computed: the paper's Figure 9, with the three gates of its Appendix K.",
    "Four curves that fall to nearly zero by an uncertainty of one half.",
)

# %% [markdown]
# The exponential gate exceeds 1 below $u_0$. The tanh gate is no new shape: it is the sigmoid with
# $k_0$ doubled.

# %%
assert torch.allclose(GATES["tanh"](u, 10, 0.01), GATES["sigmoid"](u, 20, 0.01), atol=1e-6)

# %% [markdown]
# ### Which way does the target push?
#
# Take a view whose leading class has probability $p$ and whose rest is spread evenly. The loss is
# lowest where $H = \phi$, and a step changes $p$ in whichever direction brings the two closer.

# %%
top = torch.linspace(0.5, 0.999, 500, dtype=torch.float64)
residuals = {}
for count in (2, 10, 100, 1000):
    rest = ((1 - top) / (count - 1))[:, None].expand(-1, count - 1)
    logits = torch.cat([top[:, None], rest], dim=1).log()
    residuals[f"C = {count}"] = entropy(logits, 0.1) - entropy_target(logits)
residuals = pd.DataFrame(residuals, top.numpy().round(3))
show(residuals.loc[[0.5, 0.8, 0.95, 0.999]], "Computed: H − φ at some confidences.")

# %% tags=["hide-input"]
figure, axis = plots.panels(height=3)
plots.curves(axis, top, dict(residuals.items()), xlabel="Confidence", ylabel="H − φ")
axis.axhline(0, color=plots.GREY, linewidth=0.6)
draw(
    figure,
    "Computed: the residual of the entropy loss, for four numbers of classes.",
    "With many classes the residual is negative everywhere, and nears zero at full confidence.",
)

# %% [markdown]
# With few classes the residual crosses zero, so views above that confidence are softened, and those a little below it are sharpened. With many
# classes it never does: $\nu$ caps $H$ at $-\log \nu$, while $\phi$ grows with $\log C$. The loss
# then falls all the way to full confidence, and such views are sharpened, as under TPT.
#
# ### Appendix I, numerically
#
# Proposition 1 says that a Gaussian likelihood with variances $\sigma_i^2$ has the same minimum as
# least squares weighted by $1 / \sigma_i^2$. Proposition 2 says that those weights give the
# estimate with the least variance.

# %%
random = np.random.default_rng(0)
sigma = np.array([0.5, 1.0, 3.0])
samples = 2 + sigma * random.normal(size=(100_000, 3))

grid = np.linspace(0, 4, 4001)
likelihood = ((samples[0] - grid[:, None]) ** 2 / (2 * sigma**2) + np.log(sigma)).sum(1)
weighted = np.average(samples[0], weights=sigma**-2)
say(
    f"The likelihood is best at {grid[likelihood.argmin()]:.3f}; the weighted mean is {weighted:.3f}."
)

schemes = {"equal": sigma**0, "1 / σ": sigma**-1, "1 / σ²": sigma**-2, "1 / σ⁴": sigma**-4}
variances = {name: np.average(samples, 1, weights).var() for name, weights in schemes.items()}
show(pd.DataFrame(variances, ["variance"]), "Simulated: the estimate's variance, by weights.", 3)

# %% [markdown]
# Proposition 3 says that the gradient shrinks in proportion to the gate. It does. The paper
# concludes that the update shrinks too, so we also measure the step that AdamW takes.

# %%
rows = {}
for alpha in (1.0, 0.1, 0.01):
    logits = torch.tensor([[2.0, 0.5, 0.0]], requires_grad=True)
    before, optimiser = logits.detach().clone(), torch.optim.AdamW([logits], 5e-3, weight_decay=0)
    target_loss(logits, torch.tensor([alpha]), 0.1).backward()
    optimiser.step()
    rows[f"α = {alpha}"] = logits.grad.norm().item(), (logits - before).norm().item()
show(pd.DataFrame(rows, ["gradient norm", "step length"]).T, "Computed: one AdamW step.", 5)
assert np.ptp([length for _, length in rows.values()]) < 1e-5

# %% [markdown]
# ## Finding
#
# The three propositions hold as mathematics. Their conclusion, that uncertain inputs get cautious
# updates, does not follow with this optimiser: the step has the same length at any gate. The gate
# is also relative. The least uncertain view of *every* image gets the same weight, however doubtful
# the image. What the gate can do is choose among views, and shift the balance towards the
# regulariser.
#
# ## Limits
#
# The propositions assume that the gate is an inverse variance, which the paper offers as an
# analogy. Real views do not spread their remaining probability evenly. [Ablating the loss](12_ablating_the_loss.ipynb)
# measures the gate and the target on real images.
