"""The general text tower: a network's own forward pass, with our prompt put in by hooks.

It needs to know only where the word vectors are looked up, and which modules are the blocks.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn.functional import normalize

from uctpt_core.models.hardware import Hardware
from uctpt_core.models.packing import Rows
from uctpt_core.models.text import TextEncoder


@dataclass(eq=False, repr=False)
class GeneralText(TextEncoder):
    """Runs ``forward`` on one sentence to a row, padded as the network's tokeniser pads it."""

    forward: Callable[[Tensor], Tensor]  # token ids [c, T] to features [c, d]
    padded_ids: Callable[[str], list[int]]  # a sentence to its T token ids
    tokenize: Callable[[str], list[int]]
    table: Any
    blocks: Sequence[Any]
    ignores_scalars: bool
    hardware: Hardware

    causal = False
    row_tokens = 1

    def __post_init__(self) -> None:
        ids = self.padded_ids("photo")
        self.context_length = len(ids)
        self.start_tokens = ids.index(self.tokenize("photo")[0])

    def sentence_ids(self, sentence: str) -> list[int]:
        return self.padded_ids(sentence)

    def encode(
        self,
        rows: Rows,
        prompt: Tensor,
        offset: Tensor | None = None,
        *,
        layer: int = 1,
        deep: Sequence[Tensor] = (),
    ) -> Tensor:
        assert not deep, "load_checkpoint gives deep prompts to CLIP's packed tower only"

        def put_prompt(table: Any, inputs: Any, words: Tensor) -> Tensor:
            return rows.place(prompt, words)

        def add_offset(block: Any, inputs: Any, tokens: Tensor) -> Tensor:
            return tokens if offset is None else tokens + rows.spread(offset)

        with ExitStack() as hooks, self.hardware.autocast():
            hooks.enter_context(self.table.register_forward_hook(put_prompt))
            hooks.enter_context(self.blocks[layer - 1].register_forward_hook(add_offset))
            return normalize(self.forward(rows.ids).float(), dim=-1)
