"""The usual recipe, written plainly: 77 padded tokens, all classes at once, nothing reused.

It shares no code with the tuned path, so the tests use it as their oracle.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import normalize


class Baseline:
    """Table 1's six tuned methods, at their default settings, on an open_clip network."""

    def __init__(self, network: Any, tokenizer: Any, classes: Sequence[str]) -> None:
        self.network, self.scale = network, float(network.logit_scale.exp())
        sentences = [f"a photo of a {name.replace('_', ' ')}." for name in classes]
        self.tokens = tokenizer(sentences).to(network.logit_scale.device)
        self.words = network.token_embedding(self.tokens)  # [C, 77, w]

    def text(self, prompt: Tensor) -> Tensor:
        """Unit features [C, d], with ``prompt`` [4, w] in place of "a photo of a"."""
        network, words = self.network, self.words
        x = torch.cat([words[:, :1], prompt.expand(len(words), -1, -1), words[:, 5:]], dim=1)
        x = network.transformer(x + network.positional_embedding, attn_mask=network.attn_mask)
        ends = network.ln_final(x)[torch.arange(len(x)), self.tokens.argmax(-1)]
        return normalize(ends @ network.text_projection, dim=-1).float()

    def image(self, views: Tensor) -> Tensor:
        """Unit features [N, d]."""
        return normalize(self.network.encode_image(views), dim=-1).float()

    def __call__(
        self, views: Tensor, method: str, noise: Tensor | None = None, probe: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The logits [C] and the tuned prompt. UC-TPT's draws are made here unless given."""
        prompt = self.words[0, 1:5].clone().requires_grad_()
        optimiser = torch.optim.AdamW([prompt], lr=5e-3)
        image, text = self.image(views), self.text(prompt)
        if method == "uc-tpt":
            noise = image.new_empty(5, *image.shape).normal_() if noise is None else noise
            probe = torch.randn_like(prompt).sign() if probe is None else probe
            loss = self.uc_tpt_loss(image, text, self.gate(image, prompt.detach(), noise, probe))
        else:
            loss = self.rival_loss(image, text, method)
        loss.backward()
        optimiser.step()
        with torch.no_grad():
            if method != "r-tpt":
                return self.scale * (self.image(views[:1]) @ self.text(prompt).T)[0], prompt.data
            others = (image @ image.T).fill_diagonal_(-1).topk(min(20, len(image) - 1)).values
            weights = (others.mean(1) / 0.01).softmax(0)
            return weights @ (self.scale * image @ self.text(prompt).T), prompt.data

    def rival_loss(self, image: Tensor, text: Tensor, method: str) -> Tensor:
        """TPT's loss, R-TPT's, or TPT's with a regulariser."""
        p = (self.scale * image @ text.T).softmax(-1)
        entropies = torch.special.entr(p).sum(-1)
        chosen = entropies.argsort()[: max(1, len(p) // 10)]
        if method == "r-tpt":
            return entropies[chosen].mean()
        gram = text @ text.T
        others = gram - 3 * torch.eye(len(gram), device=gram.device)
        regularisers: dict[str, Callable[[], Tensor | float]] = {
            "tpt": lambda: 0.0,
            "c-tpt": lambda: -50 * (text - text.mean(0)).norm(dim=1).mean(),
            "o-tpt": lambda: 18 * (gram.norm(dim=1) - 1).mean(),
            "a-tpt": lambda: -80 * others.amax(1).clamp(-0.99999, 0.99999).arccos().mean(),
        }
        return torch.special.entr(p[chosen].mean(0)).sum() + regularisers[method]()

    @torch.no_grad()
    def gate(self, image: Tensor, prompt: Tensor, noise: Tensor, probe: Tensor) -> Tensor:
        """α [N] from standard normal ``noise`` [K, N, d] and a ±1 ``probe`` [4, w]."""

        def predict(prompt: Tensor) -> tuple[Tensor, Tensor]:
            text = self.text(prompt)
            return (self.scale * image @ text.T).softmax(-1), text

        with sdpa_kernel(SDPBackend.MATH):
            p, moved, text = torch.func.jvp(predict, (prompt,), (probe,), has_aux=True)  # type: ignore[misc]
        distance = 1 - image @ text.T
        noisy = (self.scale * normalize(image + 0.01 * noise, dim=-1) @ text.T).softmax(-1)
        ordered = p.sort(descending=True).values
        cut = ordered.gather(1, (ordered.cumsum(1) < 0.999).sum(1, keepdim=True))
        u = distance.amin(1) + noisy.var(0, correction=0).sum(1)
        u += (distance * moved**2 * (p >= cut)).sum(1)
        return 1 / (1 + torch.exp(10 * ((u - u.min()) / (u.max() - u.min() + 1e-8) - 0.01)))

    def uc_tpt_loss(self, image: Tensor, text: Tensor, gate: Tensor) -> Tensor:
        """Eq. 21 at the manual prompt, with Eq. 20 averaged over every pair of views."""
        p = (self.scale * image @ text.T).softmax(-1)
        residual = -(p * (p + 0.1).log()).sum(1) - math.log(len(text)) * (1 - p.amax(1))
        chosen = text[p.argmax(1)]
        first, second = torch.triu_indices(len(p), len(p), offset=1)
        cosines = (chosen @ chosen.T)[first, second]
        return (gate * residual**2).mean() + 80 * ((1 - cosines.detach()) * cosines).mean()
