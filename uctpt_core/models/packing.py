"""Many short sentences packed into dense rows, with a mask that keeps them apart.

A causal tower reads the same prefix for every class, so a row holds it once::

    <start> a photo of a | cat . <end> | great dane . <end> | pug . <end>
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

ROW_TOKENS = 96  # Wider rows repeat the prefix less often, and spend more on attention.
PREFIX, PADDING = -1, -2


@dataclass(frozen=True)
class Sentence:
    """Token ids, and for each the prompt vector that replaces it (from 1; 0 for none)."""

    ids: tuple[int, ...]
    slots: tuple[int, ...]

    def with_slots_moved(self, distance: int) -> "Sentence":
        """The same sentence, reading prompt vectors that lie ``distance`` further on."""
        return Sentence(self.ids, tuple(slot + distance if slot else 0 for slot in self.slots))


@dataclass(frozen=True)
class Rows:
    """A chunk of c sentences in R rows of W tokens."""

    ids: Tensor  # [R, W]
    slots: Tensor  # [R, W]
    positions: Tensor  # [R, W] within the token's own sentence
    owners: Tensor  # [R, W] the sentence's index in the chunk, or PREFIX or PADDING
    first: Tensor  # [c] each sentence's first token past the prefix, in the flattened rows
    last: Tensor  # [c] and its last

    def mask(self, causal: bool) -> Tensor:
        """[R, 1, W, W]: 0 where a token may read another, -inf elsewhere."""
        reader, read = self.owners[:, :, None], self.owners[:, None, :]
        allowed = (reader == read) | (read == PREFIX)
        return torch.where(allowed.tril() if causal else allowed, 0.0, -math.inf)[:, None]

    def spread(self, vectors: Tensor) -> Tensor:
        """Prompt vectors [..., m, w] at their slots and zero elsewhere: [R, W, w]."""
        return embedding(self.slots, pad(vectors.flatten(0, -2), (0, 0, 1, 0)))

    def place(self, vectors: Tensor, x: Tensor) -> Tensor:
        """Tokens ``x`` [R, W, w] with prompt vectors in place of those at the slots."""
        return torch.where(self.slots[..., None] > 0, self.spread(vectors), x)


def pack(
    sentences: Sequence[Sentence],
    shared: int,
    chunk_tokens: int,
    device: torch.device,
    row_tokens: int = ROW_TOKENS,
    group: int = 1,
) -> Iterator[Rows]:
    """Chunks of about ``chunk_tokens``, in order. Each row holds the first ``shared`` once.

    Each ``group`` of consecutive sentences stays in one chunk.
    """
    total = sum(len(sentence.ids) - shared for sentence in sentences)
    chunks = math.ceil(total / chunk_tokens)
    size = group * math.ceil(len(sentences) / group / chunks)
    for start in range(0, len(sentences), size):
        yield _pack_chunk(sentences[start : start + size], shared, device, row_tokens)


def _pack_chunk(
    sentences: Sequence[Sentence], shared: int, device: torch.device, row_tokens: int
) -> Rows:
    """All of ``sentences`` in rows of about ``row_tokens``, after the ``shared`` prefix."""

    def tokens(index: int, start: int, stop: int, owner: int) -> list[tuple[int, ...]]:
        sentence = sentences[index]
        return [(sentence.ids[at], sentence.slots[at], at, owner) for at in range(start, stop)]

    lengths = [len(sentence.ids) - shared for sentence in sentences]
    count = min(len(sentences), math.ceil(sum(lengths) / row_tokens))
    rows = [tokens(0, 0, shared, PREFIX) for _ in range(count)]
    # Longest sentence into the shortest row leaves almost no padding.
    shortest = [(shared, row) for row in range(count)]
    starts = {}
    for index in sorted(range(len(sentences)), key=lambda index: -lengths[index]):
        used, row = shortest[0]
        starts[index] = (row, used)
        rows[row] += tokens(index, shared, shared + lengths[index], index)
        heapq.heapreplace(shortest, (len(rows[row]), row))
    width = max(map(len, rows))
    table = torch.tensor([row + [(0, 0, 0, PADDING)] * (width - len(row)) for row in rows])
    first = torch.tensor([row * width + at for _, (row, at) in sorted(starts.items())])
    ids, slots, positions, owners = table.permute(2, 0, 1).contiguous().to(device)
    last = first + torch.tensor(lengths) - 1
    return Rows(ids, slots, positions, owners, first.to(device), last.to(device))
