"""The usual recipe, written plainly: padded sentences, all classes at once, nothing reused.

It runs the library's own network. UC-TPT is ``uc_tpt.py``, and the rivals are written out here.
So are UC-TPT's gate and loss, with none of the library's equations, as a check on those.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import normalize

from uctpt_core.uc_tpt import tune_prompt

PROMPT = "a photo of a"


class Baseline:
    """Table 1's six tuned methods, at their default settings.

    The network is open_clip's CLIP with its tokeniser, or transformers' with its processor.
    """

    def __init__(self, network: Any, tokenizer: Any, classes: Sequence[str]) -> None:
        self.network, self.scale = network, float(network.logit_scale.exp())
        self.is_transformers = hasattr(network, "text_model")
        sentences = [f"{PROMPT} {name.replace('_', ' ')}." for name in classes]
        if self.is_transformers:
            tokenizer, length = (
                tokenizer.tokenizer,
                network.config.text_config.max_position_embeddings,
            )
            batch = tokenizer(sentences, padding="max_length", max_length=length)
            tokens, self.table = (
                torch.tensor(batch.input_ids),
                network.text_model.get_input_embeddings(),
            )
        else:
            tokens, self.table = tokenizer(sentences), network.token_embedding
        prompt_ids = tokenizer.encode(PROMPT, add_special_tokens=False)
        self.start = tokens[0].tolist().index(prompt_ids[0])  # after any start token
        self.tokens = tokens.to(network.logit_scale.device)
        self.words = self.table(self.tokens)  # [C, T, w]
        self.prompt = self.words[0, self.start : self.start + len(prompt_ids)]  # [m, w]

    def text(self, prompt: Tensor) -> Tensor:
        """Unit features [C, d], with ``prompt`` [m, w] in place of "a photo of a"."""

        def put_prompt(table: Any, inputs: Any, words: Tensor) -> Tensor:
            before, after = words[:, : self.start], words[:, self.start + len(prompt) :]
            return torch.cat([before, prompt.expand(len(words), -1, -1), after], dim=1)

        with self.table.register_forward_hook(put_prompt):
            if self.is_transformers:
                features = self.network.get_text_features(self.tokens).pooler_output
            else:
                features = self.network.encode_text(self.tokens)
        return normalize(features, dim=-1).float()

    def image(self, views: Tensor) -> Tensor:
        """Unit features [N, d]."""
        if self.is_transformers:
            return normalize(self.network.get_image_features(views).pooler_output, dim=-1).float()
        return normalize(self.network.encode_image(views), dim=-1).float()

    def __call__(
        self, views: Tensor, method: str, noise: Tensor | None = None, probe: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The logits [C] and the tuned prompt.

        UC-TPT's ``noise`` [K, N, d] and ``probe`` [m, w] are drawn here unless given.
        """
        image = self.image(views)
        if method == "uc-tpt":
            return self._uc_tpt(image, noise, probe)
        prompt = self.prompt.clone().requires_grad_()
        self.rival_loss(image, self.text(prompt), method).backward()
        torch.optim.AdamW([prompt], lr=5e-3).step()
        with torch.no_grad():
            if method != "r-tpt":
                return self.scale * (self.image(views[:1]) @ self.text(prompt).T)[0], prompt.data
            nearest = (image @ image.T).fill_diagonal_(-1).topk(min(20, len(image) - 1)).values
            weights = (nearest.mean(1) / 0.01).softmax(0)
            return weights @ (self.scale * image @ self.text(prompt).T), prompt.data

    def rival_loss(self, image: Tensor, text: Tensor, method: str) -> Tensor:
        """TPT's loss, R-TPT's, or TPT's with a regulariser."""
        p = (self.scale * image @ text.T).softmax(-1)
        entropies = torch.special.entr(p).sum(-1)
        chosen = entropies.argsort()[: max(1, len(p) // 10)]
        if method == "r-tpt":
            return entropies[chosen].mean()
        loss, gram = torch.special.entr(p[chosen].mean(0)).sum(), text @ text.T
        if method == "c-tpt":
            return loss - 50 * (text - text.mean(0)).norm(dim=1).mean()
        if method == "o-tpt":
            return loss + 18 * (gram.norm(dim=1) - 1).mean()
        if method == "a-tpt":
            nearest = (gram - 3 * torch.eye(len(gram), device=gram.device)).amax(1)
            return loss - 80 * nearest.clamp(-0.99999, 0.99999).arccos().mean()
        return loss

    @torch.no_grad()
    def gate(self, image: Tensor, prompt: Tensor, noise: Tensor, probe: Tensor) -> Tensor:
        """Eq. 9 to 17: α [N], from standard normal ``noise`` [K, N, d] and a ``probe`` [m, w]."""

        def predict(prompt: Tensor) -> Tensor:
            return (self.scale * image @ self.text(prompt).T).softmax(-1)

        with sdpa_kernel(SDPBackend.MATH):
            p, moved = torch.autograd.functional.jvp(predict, prompt, probe)
        text = self.text(prompt)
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

    def _uc_tpt(
        self, image: Tensor, noise: Tensor | None, probe: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        noise = None if noise is None else noise.transpose(0, 1)
        prompt = tune_prompt(image, self.text, self.prompt, self.scale, noise, probe).detach()
        return self.scale * self.text(prompt) @ image[0], prompt
