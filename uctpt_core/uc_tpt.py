"""UC-TPT, whole: one step on one image, in the order of the paper's Section 3. Read this first.

It imports only torch, so you can paste it into your own project. Two lines depart from the printed
equations, and are marked DEPARTS. It leaves out the conditioning of Section 3.1, which adds one
number to each token of the prompt (Eq. 7): CLIP's and SigLIP's LayerNorms remove that number
again. It does act on BERT towers, such as BiomedCLIP's, and the library's ``Classifier`` has it.

Shapes: N views, C classes, d feature channels, and a prompt of m tokens of width w.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import normalize

EncodeText = Callable[[Tensor], Tensor]


def uc_tpt(
    image: Tensor,
    encode_text: EncodeText,
    prompt: Tensor,
    scale: float,
    noise: Tensor | None = None,
    probe: Tensor | None = None,
) -> Tensor:
    """Tune the prompt on one image's views, and return the image's probabilities [C].

    Args:
        image: The views' unit features [N, d]. View 0 is the plain image.
        encode_text: From a prompt [m, w] to the classes' unit features [C, d] (Eq. 2).
        prompt: The word vectors of "a photo of a", [m, w]. They are not changed.
        scale: The model's factor from cosines to logits.
        noise: Standard normal draws [N, K, d] for Eq. 10. By default K = 5 are drawn here.
        probe: Signs [m, w] for Eq. 36. By default they are drawn here.
    """
    tuned = tune_prompt(image, encode_text, prompt, scale, noise, probe)
    with torch.no_grad():
        return (scale * encode_text(tuned) @ image[0]).softmax(-1)  # The plain view decides.


@torch.enable_grad()
def tune_prompt(
    image: Tensor,
    encode_text: EncodeText,
    prompt: Tensor,
    scale: float,
    noise: Tensor | None = None,
    probe: Tensor | None = None,
) -> Tensor:
    """The tuned prompt [m, w], from the same arguments. Its ``grad`` is that of the step."""
    if noise is None:
        noise = torch.randn(len(image), 5, image.shape[1], device=image.device)
    if probe is None:
        probe = torch.randn_like(prompt).sign()

    def predict(prompt: Tensor) -> Tensor:
        return (scale * image @ encode_text(prompt).T).softmax(-1)  # Eq. 3, [N, C]

    prompt = prompt.detach().clone().requires_grad_()
    text = encode_text(prompt)  # Eq. 2, [C, d]
    cosines = image @ text.T  # [N, C]
    p = (scale * cosines).softmax(-1)

    # Section 3.2: how uncertain is each view? No gradient passes through the answer.
    with torch.no_grad():
        # Eq. 9: does the view resemble any class at all?
        u_align = 1 - cosines.amax(-1)

        # Eq. 10 to 12: does its prediction wobble when noise is added to its feature?
        # DEPARTS: Eq. 11 has no scale. Without one, this term would be too small to matter.
        noisy = normalize(image[:, None] + 0.01 * noise, dim=-1)  # [N, K, d]
        u_variance = (scale * noisy @ text.T).softmax(-1).var(1, correction=0).sum(-1)

        # Eq. 13, estimated by Eq. 36: does it swing when the prompt moves along the probe?
        # Only the fewest classes that hold 99.9% of the view's probability count.
        with sdpa_kernel(SDPBackend.MATH):  # Faster attention has no forward-mode derivative.
            moved = torch.func.jvp(predict, (prompt.detach(),), (probe,))[1]  # [N, C]
        ordered, order = p.sort(dim=-1, descending=True, stable=True)
        is_likely = ordered.cumsum(-1) - ordered < 0.999
        u_jacobian = (((1 - cosines) * moved**2).gather(-1, order) * is_likely).sum(-1)

        # Eq. 14, 30 and 17: add the three, stretch the sum from 0 to 1, and trust the low ones.
        u = u_align + u_variance + u_jacobian  # [N]
        u = (u - u.min()) / (u.max() - u.min() + 1e-8)
        gate = torch.sigmoid(-10 * (u - 0.01))

    # Section 3.3.1: pull each view's entropy towards a target, which is high where it hesitates.
    entropy = -(p * (p + 0.1).log()).sum(-1)  # Eq. 15
    target = torch.tensor(len(text)).log() * (1 - p.amax(-1))  # Eq. 16
    entropy_loss = (gate * (entropy - target) ** 2).mean()  # Eq. 18

    # Section 3.3.2: push apart the classes that two views name, and the harder the less alike
    # they were under the manual prompt, which is the present one (Eq. 19).
    named = text[p.argmax(-1)]  # [N, d]
    first, second = torch.triu_indices(len(p), len(p), offset=1, device=p.device)
    similarity = (named @ named.T)[first, second]  # one for each pair of views
    pairs = (1 - similarity.detach()) * similarity
    # DEPARTS: Eq. 20 is a sum. Over 2,016 pairs, it would leave the entropy loss no say.
    diversity_loss = pairs.sum() / max(1, len(pairs))

    # Eq. 21: one AdamW step on the two together.
    loss = entropy_loss + 80 * diversity_loss
    loss.backward(inputs=[prompt])
    torch.optim.AdamW([prompt], lr=5e-3).step()
    return prompt
