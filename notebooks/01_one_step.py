# %% [markdown]
# # UC-TPT in plain PyTorch
#
# What happens between the photograph going in and the probabilities coming out? This page writes one
# step of UC-TPT ([Anonymous, under review](../book/references.bib "uctpt")) by hand, equation by equation, on open_clip's copy of OpenAI's CLIP
# ([Radford et al., 2021](../book/references.bib "radford2021")). It ends by checking itself against [`uc_tpt`](../uctpt_core/uc_tpt.py "uctpt_core.uc_tpt.uc_tpt"), the
# library's one-page version.
#
# The step lowers one loss,
#
# $$ L = L_\text{ent} + \lambda L_\text{div}. \tag{21} $$ <!-- eq-total -->
#
# The first term asks each view of the image for a certain entropy, and listens most to the views it
# trusts. The second pushes apart the classes that the views disagree about. The page runs on the CPU
# under every profile, in a minute or two. "Eq." numbers are the paper's.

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
import logging
import math

import open_clip
import pandas as pd
import torch
from PIL import Image
from skimage import data
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import normalize

from uctpt_book import plots
from uctpt_book.display import draw, say, show
from uctpt_core.data.views import ViewSettings, make_views

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It advises getting a token.
warnings.filterwarnings("ignore", ".*torch.jit.script")
source = "Measured on one photograph with CLIP ViT-B/16."

# %% [markdown]
# ## 1. The model
#
# A vision-language model has two *towers*. One turns an image into a vector, and the other a
# sentence. Both stay frozen.

# %%
network = open_clip.create_model("ViT-B-16-quickgelu", pretrained="openai")
network.eval().requires_grad_(False)
scale = float(network.logit_scale.exp())  # turns cosines into logits

# %% [markdown]
# ## 2. How the prompt enters the text tower
#
# The text tower first looks up a vector for each token. Every sentence has a start mark and then
# "a photo of a". The four vectors of those words are the *prompt*. A hook puts our
# own vectors in their place, which lets a gradient reach them (Eq. 2).

# %%
classes = ["tabby", "Abyssinian", "Bengal"]  # three kinds of cat
sentences = [f"a photo of a {name}." for name in classes]
tokens = open_clip.tokenize(sentences)  # [C, 77]

lookup = network.token_embedding
start = lookup(tokens[0, 1:5])  # [4, 512]


def encode_text(prompt):
    """From a prompt [4, 512] to a unit vector for each class, [C, 512]."""

    def put_prompt(module, inputs, words):
        return torch.cat([words[:, :1], prompt.expand(len(words), -1, -1), words[:, 5:]], dim=1)

    with lookup.register_forward_hook(put_prompt):
        return normalize(network.encode_text(tokens), dim=-1)


# %% [markdown]
# ## 3. Views, and a first prediction
#
# One image is too little to learn from, so we make 64 *views* of it. The first, the *plain view*, is the square at the picture's centre.
# The others are random crops, mixed with distorted copies of themselves
# ([Hendrycks et al., 2020](../book/references.bib "hendrycks2020augmix")). Each is classified on its own, by its cosine with each class (Eq. 3).

# %%
settings = ViewSettings(64, mean=open_clip.OPENAI_DATASET_MEAN, std=open_clip.OPENAI_DATASET_STD)
views = make_views(Image.fromarray(data.chelsea()), settings)  # [64, 3, 224, 224]
image = torch.cat([network.encode_image(some) for some in views.split(4)])
image = normalize(image, dim=-1)  # [64, 512]


def predict(prompt):
    """Each view's probabilities, [64, C]."""
    return (scale * image @ encode_text(prompt).T).softmax(-1)


prompt = start.clone().requires_grad_()
text = encode_text(prompt)  # [C, 512]
cosines = image @ text.T  # [64, C]
p = (scale * cosines).softmax(-1)

# %% [markdown]
# The paper next conditions the prompt on the image (Eq. 7). As printed, that changes nothing on CLIP
# ([Shallow conditioning](05_conditioning.ipynb)), so we pass over it.
#
# ## 4. Three uncertainties
#
# How risky would each view be to learn from? UC-TPT asks three questions. Does the view resemble any
# class at all (Eq. 9)?

# %%
u_align = 1 - cosines.amax(-1)  # [64]

# %% [markdown]
# Does its prediction wobble when a little noise is added to its vector (Eq. 10 to 12)?

# %%
random = torch.Generator().manual_seed(0)
noise = torch.randn(64, 5, 512, generator=random)

noisy = normalize(image[:, None] + 0.01 * noise, dim=-1)  # five noisy copies of each view
u_variance = (scale * noisy @ text.T).softmax(-1).var(1, correction=0).sum(-1)  # [64]

# %% [markdown]
# And does it swing when the prompt moves (Eq. 13)? Trying every direction would be slow, so the paper
# tries one random direction (Eq. 36), which we fill with ±1. It counts only the classes that hold 99.9% of a view's
# probability.

# %%
probe = torch.randn(4, 512, generator=random).sign()
with sdpa_kernel(SDPBackend.MATH):  # The faster kinds of attention lack this derivative.
    _, moved = torch.func.jvp(predict, (start,), (probe,))  # how p moves along the probe, [64, C]

mass_of_likelier = (p[:, None, :] * (p[:, None, :] > p[:, :, None])).sum(-1)
is_likely = mass_of_likelier < 0.999
u_jacobian = ((1 - cosines) * moved**2 * is_likely).sum(-1)  # [64]

# %% [markdown]
# ## 5. The gate
#
# The three are added (Eq. 14) and stretched to run from 0 to 1 over the views. A falling sigmoid turns
# that into each view's weight, its *gate* (Eq. 17). No gradient passes through the gate.

# %%
u = (u_align + u_variance + u_jacobian).detach()
u = (u - u.min()) / (u.max() - u.min() + 1e-8)
gate = torch.sigmoid(-10 * (u - 0.01))  # [64]

# %% tags=["hide-input"]
order = gate.argsort(descending=True)
shown = [*order[:4], *order[-4:]]
titles = [f"{classes[p[i].argmax()]} {p[i].max().item():.2f}\ngate {gate[i]:.2f}" for i in shown]
figure, axes = plots.panels(4, 2, height=2)
pixels = views.permute(0, 2, 3, 1) * torch.tensor(settings.std) + torch.tensor(settings.mean)
plots.pictures(axes, [pixels[i].clamp(0, 1) for i in shown], titles)
draw(
    figure,
    f"The four most trusted views, above the four least trusted, each with its answer. {source}",
    "Eight crops of a cat's face. The upper row has high gates, and the lower row gates of zero.",
)

# %% [markdown]
# ## 6. The two losses
#
# TPT pushes entropy down to zero, which makes any answer more confident. UC-TPT pushes it to a
# *target*, which is high for a hesitant view and zero for a certain one (Eq. 15, 16 and 18).

# %%
entropy = -(p * (p + 0.1).log()).sum(-1)
target = math.log(len(classes)) * (1 - p.amax(-1))
entropy_loss = (gate * (entropy - target) ** 2).mean()

# %% [markdown]
# The second loss looks at every pair of views. Where two name different classes, it pushes those
# classes apart, and the harder the less alike they were to begin with (Eq. 19 and 20).

# %%
named = text[p.argmax(-1)]  # the vector of the class that each view names, [64, 512]
first, second = torch.triu_indices(64, 64, offset=1)
similarity = (named @ named.T)[first, second]
diversity_loss = ((1 - similarity.detach()) * similarity).mean()

# %% [markdown]
# ## 7. The step, and the answer
#
# One AdamW step on the sum (Eq. 21) moves the prompt. Then the plain view is classified again.

# %%
loss = entropy_loss + 80 * diversity_loss
loss.backward()
torch.optim.AdamW([prompt], lr=5e-3).step()

with torch.no_grad():
    after = predict(prompt)[0]

# %% tags=["hide-input"]
before = p[0].detach()
show(pd.DataFrame({"before": before, "after": after}, classes), f"Probabilities. {source}")

# %% [markdown]
# That is the whole method. Given the same random draws, the library's version agrees.

# %%
from uctpt_core.uc_tpt import uc_tpt

with sdpa_kernel(SDPBackend.MATH):
    theirs = uc_tpt(image, encode_text, start, scale, noise, probe)
assert torch.allclose(after, theirs, atol=1e-4)

# %% [markdown]
# ## Finding

# %% tags=["hide-input"]
answer, dissenters = classes[after.argmax()], int((p.argmax(-1) != before.argmax()).sum())
# Undo the weight decay, to see the move itself.
move = (prompt.detach() - start * (1 - 5e-3 * 0.01)).abs()
assert answer == classes[before.argmax()] != "tabby"
assert dissenters > 0 and abs(move.median() - 5e-3) < 1e-4
say(
    f"The cat is a tabby, and CLIP takes it for an {answer}. "
    f"The step took that answer's probability from {before[after.argmax()]:.2f} to {after.max():.2f}. "
    f"Of the 64 views, {dissenters} named another class, which is what the second loss acts on.\n\n"
    f"The median coordinate of the prompt moved by {move.median():.4f}, which is the learning rate. "
    "AdamW's first step has that length whatever the size of the gradient. So the loss chooses only "
    "each coordinate's *direction*: the gate decides which views are heard, but it cannot make the "
    "step shorter."
)

# %% [markdown]
# ## Limits
#
# This is one photograph, with classes among which the model hesitates. Two
# lines above depart from the printed equations: Eq. 11 has no `scale`, and Eq. 20 is a sum.
# [Methods and options](../book/methods.md) gives our reasons, and [What decides the step?](15_what_holds.ipynb) measures what they change.
