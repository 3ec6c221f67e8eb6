"""From templates and class names to sentences with a tunable prompt."""

from collections.abc import Sequence

import torch
from open_clip import OPENAI_IMAGENET_TEMPLATES, SIMPLE_IMAGENET_TEMPLATES
from torch import Tensor

from uctpt_core.errors import InputError
from uctpt_core.models.packing import Rows, Sentence, pack
from uctpt_core.models.text import TextEncoder

MANUAL = "a photo of a {}."
NAMED_TEMPLATES = {
    "openai-7": tuple(fill("{}") for fill in SIMPLE_IMAGENET_TEMPLATES),
    "openai-80": tuple(fill("{}") for fill in OPENAI_IMAGENET_TEMPLATES),
}


def split_template(template: str) -> tuple[str, str, str]:
    """The words before the class name, the word that holds it, and the words after."""
    words = template.replace("{name}", "{}").split()
    places = [index for index, word in enumerate(words) if "{}" in word]
    if len(places) != 1 or words[places[0]].count("{}") != 1:
        raise InputError(
            f"A template needs {{}} exactly once, for the class name: {template!r}. "
            f"The named lists are {' and '.join(NAMED_TEMPLATES)}."
        )
    # Tokenisers never merge across a space, so each of the three keeps its own tokens.
    return " ".join(words[: places[0]]), words[places[0]], " ".join(words[places[0] + 1 :])


class Template:
    """One template on one tower.

    Its prompt is its tokens, less the class name, any punctuation joined to the name and a
    final full stop; or only the first ``tuned`` of those.
    """

    def __init__(self, tower: TextEncoder, template: str, tuned: int | None = None) -> None:
        self.tower = tower
        self.before, self.holder, self.after = split_template(template)
        self.leading, self.trailing = tower.tokenize(self.before), self._after_a_name(self.after)
        # SigLIP's tokeniser drops punctuation, so its sentences have no full stop to leave out.
        has_full_stop = self.trailing != self._after_a_name(self.after.removesuffix("."))
        trailing = self.trailing[:-1] if has_full_stop else self.trailing
        self.prompt_ids = (self.leading + trailing)[:tuned]

    def sentence(self, name: str, first_slot: int) -> Sentence:
        """The sentence for a class, whose prompt tokens take the slots from ``first_slot`` on."""
        filled = self.holder.replace("{}", name.replace("_", " "))
        text = " ".join(f"{self.before} {filled} {self.after}".split())
        start = self.tower.start_tokens
        end = start + _count_words(self.tower, text, f"Class name {name[:40]!r}")
        places = [*range(start, start + len(self.leading)), *range(end - len(self.trailing), end)]
        ids = self.tower.sentence_ids(text)
        slots = [0] * len(ids)
        for slot, place in enumerate(places[: len(self.prompt_ids)], first_slot):
            slots[place] = slot
        return Sentence(tuple(ids), tuple(slots))

    def _after_a_name(self, words: str) -> list[int]:
        """A word's tokens may depend on whether a space precedes it."""
        tokenize = self.tower.tokenize
        return tokenize(f"name {words}".strip())[len(tokenize("name")) :]


class Sentences:
    """One sentence for each class and template. The prompt is every template's, end to end."""

    def __init__(
        self,
        tower: TextEncoder,
        names: Sequence[str],
        template: str | Sequence[str],
        tuned: int | None = None,
    ) -> None:
        given = [template] if isinstance(template, str) else template
        texts = [text for one in given for text in NAMED_TEMPLATES.get(one, [one])]
        templates = [Template(tower, text, tuned) for text in texts]
        prompt_ids: list[int] = []
        first_slots = []
        for one in templates:
            first_slots.append(1 + len(prompt_ids))
            prompt_ids += one.prompt_ids
        self.tower, self.per_class = tower, len(templates)
        self.prompt: Tensor = tower.words[prompt_ids].detach()  # [m, w]
        # How many tokens all sentences start with.
        self.prefix = tower.start_tokens + (len(templates[0].leading) if len(texts) == 1 else 0)
        self.sentences = [
            one.sentence(name, first_slot)
            for name in names
            for one, first_slot in zip(templates, first_slots, strict=True)
        ]

    def chunks(self, separate: bool = False) -> list[Rows]:
        """Packed for one prompt [m, w], or for a ``separate`` one for each class, [C, m, w]."""
        sentences = self.sentences
        if separate:
            sentences = [
                sentence.with_slots_moved(index // self.per_class * len(self.prompt))
                for index, sentence in enumerate(sentences)
            ]
        shared = self.prefix if self.tower.causal and not separate else 0
        return _chunks(self.tower, sentences, shared, group=self.per_class)


@torch.no_grad()
def manual_features(tower: TextEncoder, names: Sequence[str]) -> Tensor:
    """Unit features [C, d] of "a photo of a {name}."."""
    sentences = Sentences(tower, names, MANUAL)
    return torch.cat([tower.encode(rows, sentences.prompt) for rows in sentences.chunks()])


@torch.no_grad()
def summed_features(tower: TextEncoder, descriptions: Sequence[Sequence[str]]) -> Tensor:
    """For each class, the sum of the unit features of its sentences as they stand: [C, d]."""
    sentences = []
    for text in (text for texts in descriptions for text in texts):
        _count_words(tower, text, f"The description {text[:40]!r}")
        ids = tower.sentence_ids(text)
        sentences.append(Sentence(tuple(ids), slots=(0,) * len(ids)))
    no_prompt = tower.words[:0]
    features = torch.cat([tower.encode(rows, no_prompt) for rows in _chunks(tower, sentences, 0)])
    by_class = features.split([len(texts) for texts in descriptions])
    return torch.stack([own.sum(0) for own in by_class])


def _chunks(
    tower: TextEncoder, sentences: list[Sentence], shared: int, group: int = 1
) -> list[Rows]:
    size, device = tower.hardware.token_chunk, tower.hardware.device
    return list(pack(sentences, shared, size, device, tower.row_tokens, group))


def _count_words(tower: TextEncoder, text: str, subject: str) -> int:
    """How many tokens the words of ``text`` make. A tokeniser would cut off too many in silence."""
    words = len(tower.tokenize(text))
    total = tower.start_tokens + words + 1
    if total > tower.context_length:
        raise InputError(
            f"{subject} is too long: its sentence has {total} tokens, "
            f"and the model reads {tower.context_length}."
        )
    return words
