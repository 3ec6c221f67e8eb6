"""UC-TPT, whole: one step on one image, in the order of the paper's Section 3. Read this first.

``engine/`` computes the same step faster and with options, and a test holds it to this one.

Shapes: N views, C classes, d feature channels, and a prompt of m tokens of width w.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from uctpt_core.method.gates import sigmoid_gate
from uctpt_core.method.objectives import target_loss
from uctpt_core.method.regularisers import topology
from uctpt_core.method.uncertainty import (
    alignment_uncertainty,
    jacobian_uncertainty,
    likely_classes,
    min_max,
    variance_uncertainty,
)


def uc_tpt(
    image: Tensor,
    encode_text: Callable[[Tensor], Tensor],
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
    if noise is None:
        noise = torch.randn(len(image), 5, image.shape[1], device=image.device)
    if probe is None:
        probe = torch.randn_like(prompt).sign()

    def predict(prompt: Tensor) -> Tensor:
        return (scale * image @ encode_text(prompt).T).softmax(-1)  # Eq. 3

    # Section 3.1 conditions the prompt on the image by adding one number to each token (Eq. 7).
    # The LayerNorms of CLIP and SigLIP remove that number again, so there is nothing to do.
    prompt = prompt.detach().clone().requires_grad_()
    text = encode_text(prompt)  # Eq. 2, [C, d]
    cosines = image @ text.T  # [N, C]

    # Section 3.2: how uncertain is each view? No gradient passes through the answer.
    with torch.no_grad():
        u_align = alignment_uncertainty(cosines)  # Eq. 9
        u_variance = variance_uncertainty(image, text, 0.01 * noise, scale)  # Eq. 10 to 12

        # How far do the probabilities move when the prompt moves along the probe?
        with sdpa_kernel(SDPBackend.MATH):  # Faster attention has no forward-mode derivative.
            p, moved = torch.func.jvp(predict, (prompt.detach(),), (probe,))[:2]
        sensitivity = likely_classes(p, mass=0.999) * moved.square()
        u_jacobian = jacobian_uncertainty(cosines, sensitivity)  # Eq. 13, estimated by Eq. 36

        uncertainty = u_align + u_variance + u_jacobian  # Eq. 14, [N]

    # Section 3.3.1: pull each view's entropy towards a target, and listen most to sure views.
    gate = sigmoid_gate(min_max(uncertainty), k0=10, u0=0.01)  # Eq. 17, [N]
    entropy_loss = target_loss(scale * cosines, gate, nu=0.1)  # Eq. 15, 16 and 18

    # Section 3.3.2: push apart the classes that the views disagree about. The prompt is still
    # the manual one, so its features are also the frozen ones of Eq. 19.
    labels = cosines.argmax(-1)  # [N]
    diversity_loss = topology(text, manual=text.detach(), labels=labels)  # Eq. 19 and 20

    # One AdamW step on their sum, and then the plain view decides.
    loss = entropy_loss + 80 * diversity_loss  # Eq. 21
    loss.backward()
    torch.optim.AdamW([prompt], lr=5e-3).step()
    with torch.no_grad():
        return predict(prompt)[0]
