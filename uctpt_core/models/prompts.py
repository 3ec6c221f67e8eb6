"""From a template and class names to sentences with a tunable prompt."""

from collections.abc import Sequence

import torch
from torch import Tensor

from uctpt_core.errors import InputError
from uctpt_core.models.packing import Rows, Sentence, pack
from uctpt_core.models.text import TextTower

MANUAL = "a photo of a {}."


def split_template(template: str) -> tuple[str, str, str]:
    """The words before the class name, the word that holds it, and the words after."""
    words = template.replace("{name}", "{}").split()
    places = [index for index, word in enumerate(words) if "{}" in word]
    if len(places) != 1 or words[places[0]].count("{}") != 1:
        raise InputError(f"A template needs {{}} exactly once, for the class name: {template!r}.")
    # Tokenisers never merge across a space, so each of the three keeps its own tokens.
    return " ".join(words[: places[0]]), words[places[0]], " ".join(words[places[0] + 1 :])


class Sentences:
    """One sentence for each class.

    The prompt is the template's tokens, less the class name, any punctuation joined
    to it and a final full stop; or only the first ``tuned`` of those.
    """

    def __init__(
        self, tower: TextTower, names: Sequence[str], template: str, tuned: int | None = None
    ) -> None:
        self.tower = tower
        before, holder, after = split_template(template)

        def tokens_of(words: str) -> list[int]:
            return tower.tokenize(" ".join(words.split()))

        def tokens_past(start: str, rest: str) -> list[int]:
            # A word's tokens may depend on whether a space precedes it.
            return tokens_of(f"{start} {rest}")[len(tokens_of(start)) :]

        leading, trailing = tokens_of(before), tokens_past("name", after)
        # SigLIP's tokeniser drops punctuation, so its sentences have no full stop to leave out.
        has_full_stop = trailing != tokens_past("name", after.removesuffix("."))
        prompt_ids = (leading + (trailing[:-1] if has_full_stop else trailing))[:tuned]
        self.prompt: Tensor = tower.words[prompt_ids].detach()  # [m, w]
        self.prefix = tower.start_tokens + len(leading)
        self.sentences = []
        for name in names:
            filled = holder.replace("{}", name.replace("_", " "))
            sentence = " ".join(f"{before} {filled} {after}".split())
            end = tower.start_tokens + len(tower.tokenize(sentence))
            if end + 1 > tower.context_length:
                raise InputError(
                    f"Class name {name[:40]!r} is too long: its sentence has {end + 1} tokens, "
                    f"and the model reads {tower.context_length}."
                )
            ids = tower.sentence_ids(sentence)
            places = [*range(tower.start_tokens, self.prefix), *range(end - len(trailing), end)]
            slots = [0] * len(ids)
            for slot, place in enumerate(places[: len(prompt_ids)], start=1):
                slots[place] = slot
            self.sentences.append(Sentence(tuple(ids), tuple(slots)))

    def chunks(self, separate: bool = False) -> list[Rows]:
        """Packed for one prompt [m, w], or for a ``separate`` one for each class, [C, m, w]."""
        sentences, hardware, size = self.sentences, self.tower.hardware, len(self.prompt)
        if separate:
            sentences = [
                Sentence(sentence.ids, tuple(slot and slot + c * size for slot in sentence.slots))
                for c, sentence in enumerate(sentences)
            ]
        shared = self.prefix if self.tower.causal and not separate else 0
        return list(
            pack(sentences, shared, hardware.token_chunk, hardware.device, self.tower.row_tokens)
        )


@torch.no_grad()
def manual_features(tower: TextTower, names: Sequence[str]) -> Tensor:
    """Unit features [C, d] of "a photo of a {name}."."""
    sentences = Sentences(tower, names, MANUAL)
    return torch.cat([tower.encode(rows, sentences.prompt) for rows in sentences.chunks()])
