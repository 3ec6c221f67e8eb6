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
    # Tokenisers never merge across a space, so these three can be tokenised apart.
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
        before_words, holder, after_words = split_template(template)
        before, after = tower.tokenize(before_words), tower.tokenize(after_words)
        prompt_ids = (before + after[: len(after) - after_words.endswith(".")])[:tuned]
        self.prompt: Tensor = tower.words[prompt_ids].detach()  # [m, w]
        self.prefix = 1 + len(before)
        slots = [at + 1 if at < len(prompt_ids) else 0 for at in range(len(before + after))]
        self.sentences = []
        for name in names:
            middle = tower.tokenize(holder.replace("{}", name.replace("_", " ")))
            ids = (tower.start_id, *before, *middle, *after, tower.end_id)
            if len(ids) > tower.context_length:
                raise InputError(
                    f"Class name {name[:40]!r} is too long: its sentence has {len(ids)} tokens, "
                    f"and the model reads {tower.context_length}."
                )
            own = (0, *slots[: len(before)], *[0] * len(middle), *slots[len(before) :], 0)
            self.sentences.append(Sentence(ids, own))

    def chunks(self, separate: bool = False) -> list[Rows]:
        """Packed for one prompt [m, w], or for a ``separate`` one for each class, [C, m, w]."""
        sentences, hardware, size = self.sentences, self.tower.hardware, len(self.prompt)
        if separate:
            sentences = [
                Sentence(sentence.ids, tuple(slot and slot + c * size for slot in sentence.slots))
                for c, sentence in enumerate(sentences)
            ]
        shared = self.prefix if self.tower.causal and not separate else 0
        return list(pack(sentences, shared, hardware.token_chunk, hardware.device))


@torch.no_grad()
def manual_features(tower: TextTower, names: Sequence[str]) -> Tensor:
    """Unit features [C, d] of "a photo of a {name}."."""
    sentences = Sentences(tower, names, MANUAL)
    return torch.cat([tower.encode(rows, sentences.prompt) for rows in sentences.chunks()])
