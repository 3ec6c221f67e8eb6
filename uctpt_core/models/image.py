"""Image towers. Each gives a view's feature, and the mean token of each early stage."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from uctpt_core.models.layers import every_token, pre_norm_layer


class ImageTower(Protocol):
    """Views [B, 3, S, S] to features [B, d] and one mean [B, w] for each stage (Eq. 5)."""

    def __call__(self, views: Tensor) -> tuple[Tensor, list[Tensor]]: ...


class ClipViT:
    """open_clip's vision transformer. Its last block runs for the pooled token alone."""

    def __init__(self, network: Any) -> None:
        self.network, self.stages = network, list(network.transformer.resblocks)[:-1]

    def __call__(
        self, views: Tensor, prompts: Sequence[Tensor] = ()
    ) -> tuple[Tensor, list[Tensor]]:
        """``prompts`` are MaPLe's: [n, w] tokens appended before each of the first blocks."""
        vit, count = self.network, len(views)
        patches = vit.conv1(views).flatten(2).mT.float()
        x = torch.cat([vit.class_embedding.expand(count, 1, -1), patches], dim=1)
        x, length = x + vit.positional_embedding, x.shape[1]
        blocks, means = vit.transformer.resblocks, []
        for done, block in enumerate(blocks):
            if done < len(prompts):
                x = torch.cat([x[:, :length], prompts[done].expand(count, -1, -1)], dim=1)
            if done == 0:
                x = vit.ln_pre(x)
            else:
                means.append(x.mean(1))
            is_last = done == len(blocks) - 1
            x = pre_norm_layer(block, x, None, (lambda x: x[:, 0]) if is_last else every_token)
        return vit.ln_post(x) @ vit.proj, means


class Staged:
    """A network run as it is, with its ``stages`` read on the way: ResNets and timm's ViTs."""

    def __init__(self, network: Callable[[Tensor], Tensor], stages: Sequence[nn.Module]) -> None:
        self.network, self.stages = network, stages

    def __call__(self, views: Tensor) -> tuple[Tensor, list[Tensor]]:
        means = []

        def read(stage: nn.Module, inputs: Any, x: Tensor) -> None:
            means.append(x.float().mean((2, 3) if x.ndim == 4 else 1))

        hooks = [stage.register_forward_hook(read) for stage in self.stages]
        try:
            return self.network(views.contiguous(memory_format=torch.channels_last)), means
        finally:
            for hook in hooks:
                hook.remove()


def resnet_stages(network: Any) -> list[nn.Module]:
    """The four stages of a ResNet, under the names that open_clip and timm share."""
    return [network.layer1, network.layer2, network.layer3, network.layer4]
