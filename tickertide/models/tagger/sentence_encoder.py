"""The pretrained sentence encoder that the tagger's vectors imitate."""

from collections.abc import Sequence

import numpy as np
import torch

from tickertide.models.tagger.passages import Passage, clean, cut
from tickertide.models.tagger.teachers import like_lengths, load_pretrained


def wording(post: Passage) -> str:
    """What is compared: the text without its links, and with the one word "stock" for every stock."""
    parts = (part if isinstance(part, str) else " stock " for part in cut(post, at_figures=False))
    return " ".join(clean("".join(parts)).split())


class SentenceEncoder:
    def __init__(self, source: str, device: str = "cpu") -> None:
        self._tokenizer, encoder = load_pretrained(source)
        self._encoder = encoder.to(device).eval()

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [texts, hidden]: the mean of the tokens' states."""
        ids = self._tokenizer(list(texts), truncation=True, max_length=256)["input_ids"]
        vectors = np.empty((len(texts), self._encoder.config.hidden_size), np.float32)
        for batch in like_lengths([len(one) for one in ids], 2048):
            inputs = self._tokenizer.pad({"input_ids": [ids[index] for index in batch]}, return_tensors="pt")
            inputs = inputs.to(self._encoder.device)
            states = self._encoder(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]
            vectors[batch] = torch.nn.functional.normalize(states.sum(1), dim=1).cpu().numpy()
        return vectors
