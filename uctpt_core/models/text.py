"""Text towers: what every one offers, and the packed fast paths for CLIP and BERT.

:mod:`uctpt_core.models.general` has the tower for any other network.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn.functional import embedding, normalize

from uctpt_core.models.hardware import Hardware
from uctpt_core.models.layers import Select, every_token, post_norm_layer, pre_norm_layer
from uctpt_core.models.packing import ROW_TOKENS, Rows


class TextEncoder(ABC):
    """A frozen text encoder with prompt vectors in place of some tokens."""

    causal: bool  # whether sentences that start alike can share the work on that start
    ignores_scalars: bool  # whether adding one number to all of a token's channels does nothing
    row_tokens: int  # how many tokens to pack into a row; a row holds at least one sentence
    tokenize: Callable[[str], list[int]]  # the words alone, with no start or end token
    start_tokens: int  # how many tokens come before the first word
    context_length: int
    table: Any  # the word embedding
    blocks: Sequence[Any]
    hardware: Hardware

    @property
    def words(self) -> Tensor:
        """The word vectors, [vocabulary, w]."""
        return self.table.weight

    @abstractmethod
    def sentence_ids(self, sentence: str) -> list[int]:
        """The tokens that the tower reads for a sentence: start, words, end and any padding."""

    @abstractmethod
    def encode(
        self,
        rows: Rows,
        prompt: Tensor,
        offset: Tensor | None = None,
        *,
        layer: int = 1,
        deep: Sequence[Tensor] = (),
    ) -> Tensor:
        """Unit features [c, d] for a prompt [m, w] (Eq. 2).

        ``offset`` [m, w] is added to the prompt's tokens after block ``layer`` (Eq. 7 and 8).
        ``deep`` holds MaPLe's prompts, which replace them before the second block, and so on.
        """


class TextTower(TextEncoder):
    """A tower run from its weights, on rows that hold several sentences and no padding."""

    row_tokens = ROW_TOKENS
    start_tokens = 1
    run_layer: Callable[[Any, Tensor, Tensor, Select], Tensor]
    start_id: int
    end_id: int

    def sentence_ids(self, sentence: str) -> list[int]:
        return [self.start_id, *self.tokenize(sentence), self.end_id]

    @abstractmethod
    def enter(self, x: Tensor, rows: Rows) -> Tensor:
        """Word vectors [R, W, w] to the first block's input."""

    @abstractmethod
    def pooled_tokens(self, rows: Rows) -> Tensor | None:
        """The one token of each sentence that is read at the end, or None if all are."""

    @abstractmethod
    def leave(self, x: Tensor, rows: Rows) -> Tensor:
        """The last block's output to features [c, d]."""

    def encode(
        self,
        rows: Rows,
        prompt: Tensor,
        offset: Tensor | None = None,
        *,
        layer: int = 1,
        deep: Sequence[Tensor] = (),
    ) -> Tensor:
        mask, pooled = rows.mask(self.causal), self.pooled_tokens(rows)

        def pooled_only(x: Tensor) -> Tensor:
            return x if pooled is None else x.flatten(0, 1).index_select(0, pooled)

        with self.hardware.autocast():
            x = self.enter(rows.place(prompt, embedding(rows.ids, self.words)), rows)
            for done, block in enumerate(self.blocks):
                if 0 < done <= len(deep):
                    x = rows.place(deep[done - 1], x)
                if offset is not None and done == layer:
                    x = x + rows.spread(offset)
                is_last = done == len(self.blocks) - 1
                x = self.run_layer(block, x, mask, pooled_only if is_last else every_token)
            return normalize(self.leave(x, rows).float(), dim=-1)


class ClipText(TextTower):
    """open_clip's causal, pre-norm transformer, read at the end token."""

    causal = True
    ignores_scalars = True  # Every read of a token passes a LayerNorm, which removes its mean.
    run_layer = staticmethod(pre_norm_layer)

    def __init__(self, network: Any, tokenizer: Any, hardware: Hardware) -> None:
        self.network, self.hardware = network, hardware
        self.tokenize = partial(tokenizer.encode, add_special_tokens=False)
        self.start_id, self.end_id = tokenizer.bos_token_id, tokenizer.eos_token_id
        self.context_length = network.context_length
        self.table = network.token_embedding
        self.blocks = network.transformer.resblocks

    def enter(self, x: Tensor, rows: Rows) -> Tensor:
        return x + embedding(rows.positions, self.network.positional_embedding)

    def pooled_tokens(self, rows: Rows) -> Tensor:
        return rows.last

    def leave(self, x: Tensor, rows: Rows) -> Tensor:
        x, projection = self.network.ln_final(x), self.network.text_projection
        if projection is None:
            return x
        return x @ projection if isinstance(projection, Tensor) else projection(x)


class BertText(TextTower):
    """transformers' post-norm BERT, read at the first token or averaged, then a ``head``."""

    causal = False
    ignores_scalars = False
    run_layer = staticmethod(post_norm_layer)

    def __init__(
        self, bert: Any, tokenizer: Any, hardware: Hardware, head: Select, mean_pooled: bool
    ) -> None:
        self.embeddings, self.hardware = bert.embeddings, hardware
        self.head, self.mean_pooled = head, mean_pooled
        self.tokenize = lambda text: tokenizer.encode(text, add_special_tokens=False, verbose=False)
        self.start_id, self.end_id = tokenizer.cls_token_id, tokenizer.sep_token_id
        self.context_length = min(256, bert.config.max_position_embeddings)
        self.table = bert.embeddings.word_embeddings
        self.blocks = bert.encoder.layer

    def enter(self, x: Tensor, rows: Rows) -> Tensor:
        tables = self.embeddings
        x = x + tables.token_type_embeddings.weight[0]
        return tables.LayerNorm(x + tables.position_embeddings(rows.positions))

    def pooled_tokens(self, rows: Rows) -> Tensor | None:
        return None if self.mean_pooled else rows.first

    def leave(self, x: Tensor, rows: Rows) -> Tensor:
        if self.mean_pooled:
            owners = rows.owners.flatten()
            members = (owners[rows.first, None] == owners).float()  # [c, R W]
            x = (members @ x.flatten(0, 1)) / members.sum(1, keepdim=True)
        return self.head(x)
