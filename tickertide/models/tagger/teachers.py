"""The two full-size models: a pretrained transformer, with linear heads on chosen tokens' states."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn

from tickertide.errors import ModelError
from tickertide.models.spans import Span
from tickertide.models.tagger.passages import (
    CATEGORIES,
    SENTIMENTS,
    Attachments,
    Figure,
    Passage,
    Sentiments,
    clean,
    cut,
)

WINDOW = 254  # tokens between the two that open and close a pass
NUMERAL_MARKER, STOCK_MARKER = "xxnum", "xxtag"

_EMOJI = re.compile("([\u2190-\u2bff\U0001f000-\U0001faff])\\1*")
_SPACES = re.compile(r"[^\S\n]+")


class Pass(NamedTuple):
    """One input of the transformer, and for each output the positions whose states it reads."""

    ids: list[int]
    reads: list[list[int]]


class Settings(msgspec.Struct):
    normalise: bool = False


def load_pretrained(source: str | Path) -> tuple[Any, Any]:
    """The tokenizer and encoder of a model on the Hugging Face hub or in a folder."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return transformers.AutoTokenizer.from_pretrained(source), transformers.AutoModel.from_pretrained(
            source,
            add_pooling_layer=False,
            attention_probs_dropout_prob=0.0,
            attn_implementation="eager",  # on texts this short, faster than the fused kinds
            use_safetensors=True,
            dtype=torch.float32,
        )
    except (OSError, ValueError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise ModelError(f"{source} is not a BERT or RoBERTa model that can be loaded: {cause}") from None


class Teacher(nn.Module):
    """Outputs are rows of logits, one for each of a pass's `reads`."""

    outputs: int

    def __init__(self, source: str | Path, settings: Settings | None = None) -> None:
        super().__init__()
        self.tokenizer, self.encoder = load_pretrained(source)
        self.settings = settings or Settings()
        self.head = nn.Linear(self.encoder.config.hidden_size, self.outputs)

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> Self:
        teacher = cls(folder, msgspec.json.decode((folder / "settings.json").read_bytes(), type=Settings))
        teacher.head.load_state_dict(load_file(folder / "head.safetensors"))
        return teacher.to(device).eval()

    def save(self, folder: Path) -> None:
        self.encoder.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        save_file(self.head.state_dict(), folder / "head.safetensors")
        (folder / "settings.json").write_bytes(msgspec.json.encode(self.settings))

    def forward(self, passes: Sequence[Pass]) -> torch.Tensor:
        """[reads, outputs]"""
        return self.head(self.states(passes)).float()

    def states(self, passes: Sequence[Pass]) -> torch.Tensor:
        """[reads, hidden]: each the mean over its positions."""
        device = self.head.weight.device
        lengths = torch.tensor([len(one.ids) for one in passes])
        width = int(lengths.max())
        ids = torch.tensor(
            [one.ids + [self.tokenizer.pad_token_id] * (width - len(one.ids)) for one in passes]
        )
        mask = torch.arange(width) < lengths[:, None]
        hidden = self.encoder(input_ids=ids.to(device), attention_mask=mask.to(device)).last_hidden_state
        bags = [[row * width + at for at in read] for row, one in enumerate(passes) for read in one.reads]
        starts = torch.tensor([0] + [len(bag) for bag in bags[:-1]], device=device).cumsum(0)
        positions = torch.tensor([at for bag in bags for at in bag], device=device)
        return nn.functional.embedding_bag(positions, hidden.flatten(0, 1).float(), starts, mode="mean")

    @torch.no_grad()
    def logits(self, passes: Sequence[Pass]) -> list[torch.Tensor]:
        """One [reads, outputs] a pass, computed in batches of like length."""
        rows: dict[int, torch.Tensor] = {}
        for batch in like_lengths([len(one.ids) for one in passes], 2048):
            chosen = [passes[index] for index in batch]
            rows.update(zip(batch, self(chosen).cpu().split([len(one.reads) for one in chosen]), strict=True))
        return [rows[index] for index in range(len(passes))]

    def _ids(self, text: str) -> list[int]:
        words = _SPACES.sub(" ", _EMOJI.sub(_emoji_name, clean(text))).rstrip(" ")
        return self.tokenizer.encode(
            words, add_special_tokens=False, split_special_tokens=True, verbose=False
        )

    def _window(self, ids: list[int], reads: list[list[int]], centre: int = 0) -> Pass:
        """Keep `WINDOW` tokens around `centre`. A read that loses all its positions reads the opening one."""
        low = max(0, min(centre - WINDOW // 2, len(ids) - WINDOW))
        kept = [[at - low + 1 for at in read if low <= at < low + WINDOW] or [0] for read in reads]
        return Pass(
            [self.tokenizer.cls_token_id, *ids[low : low + WINDOW], self.tokenizer.sep_token_id], kept
        )


class SentimentTeacher(Teacher):
    """RoBERTa. Every stock becomes the mask token, so no answer depends on which one is named."""

    outputs = len(SENTIMENTS)

    def encode(self, post: Passage) -> Pass:
        """Reads the whole text, then each mention."""
        ids: list[int] = []
        reads: dict[str, list[int]] = {symbol: [] for symbol in post.symbols}
        for part in cut(post, at_figures=False):
            if isinstance(part, Span):
                reads[part.symbol].append(len(ids))
                ids.append(self.tokenizer.mask_token_id)
            elif isinstance(part, str):
                ids += self._ids(part)
        return self._window(ids, [[], *reads.values()])

    def sentiments(self, posts: Sequence[Passage]) -> Sentiments:
        rows = [logits.softmax(-1).numpy() for logits in self.logits([self.encode(post) for post in posts])]
        return Sentiments(np.stack([row[0] for row in rows]), np.concatenate([row[1:] for row in rows]))


class NumeralTeacher(Teacher):
    """Jiang, Chen and Wu's model: a pass for each pair, with a marker token before its numeral and cashtag.

    With `normalise`, their BERT run, all cashtags read alike and so do all numerals.
    Output 0 is the attachment's logit, and the rest are the categories'.
    """

    outputs = 1 + len(CATEGORIES)

    def __init__(self, source: str | Path, settings: Settings | None = None) -> None:
        super().__init__(source, settings)
        added = self.tokenizer.add_tokens([NUMERAL_MARKER, STOCK_MARKER], special_tokens=True)
        if added:
            spread = self.encoder.get_input_embeddings().weight[:4096].std().item()
            embeddings = self.encoder.resize_token_embeddings(len(self.tokenizer), mean_resizing=False)
            nn.init.normal_(embeddings.weight[-added:], std=spread)
        self._markers = self.tokenizer.convert_tokens_to_ids([NUMERAL_MARKER, STOCK_MARKER])

    def encode(self, post: Passage, pairs: Sequence[tuple[str, int]]) -> Iterator[Pass]:
        """A pass for each (symbol, figure's index). It reads the pair, then every figure."""
        parts = [(part, self._ids(self._spelling(post, part))) for part in cut(post)]
        for symbol, target in pairs:
            ids: list[int] = []
            markers: list[int] = []
            figures: list[list[int]] = []
            for part, spelled in parts:
                marked_figure = isinstance(part, Figure) and len(figures) == target
                if marked_figure or (isinstance(part, Span) and part.symbol == symbol):
                    markers.append(len(ids))
                    ids.append(self._markers[0 if marked_figure else 1])
                if isinstance(part, Figure):
                    figures.append(list(range(len(ids), len(ids) + len(spelled))))
                ids += spelled
            yield self._window(ids, [markers + figures[target][:1], *figures], centre=figures[target][0])

    def attachments(self, posts: Sequence[Passage]) -> Attachments:
        pairs: list[float] = []
        categories = [np.empty((0, len(CATEGORIES)), np.float32)]
        wanted = [[(s, f) for s in post.symbols or [""] for f in range(len(post.figures))] for post in posts]
        passes = [
            one for post, its in zip(posts, wanted, strict=True) if its for one in self.encode(post, its)
        ]
        logits = iter(self.logits(passes))
        for post, its in zip(posts, wanted, strict=True):
            if its:
                rows = [(next(logits), figure) for _, figure in its]
                pairs += [float(row[0, 0].sigmoid()) for row, _ in rows if post.spans]
                votes = torch.stack([row[1 + figure, 1:].softmax(-1) for row, figure in rows])
                categories.append(votes.view(-1, len(post.figures), len(CATEGORIES)).mean(0).numpy())
        return Attachments(np.array(pairs, np.float32), np.concatenate(categories))

    def _spelling(self, post: Passage, part: str | Span | Figure) -> str:
        if isinstance(part, Span):
            return " ticker" if self.settings.normalise else " $" + part.symbol
        if isinstance(part, Figure):
            return (
                " number" if self.settings.normalise else " " + post.text[part.digits_start : part.digits_end]
            )
        return part


def like_lengths(lengths: Sequence[float], tokens: int) -> list[list[int]]:
    """Indices in batches of about `tokens` tokens, shortest first, so that little is padding."""
    batches: list[list[int]] = []
    for index in np.argsort(lengths, kind="stable").tolist():
        if not batches or (len(batches[-1]) + 1) * lengths[index] > tokens:
            batches.append([])
        batches[-1].append(index)
    return batches


def _emoji_name(match: re.Match[str]) -> str:
    """Pretraining saw few emoji, and plenty of the words for them."""
    return f" [{unicodedata.name(match[1], 'emoji').lower()}] "
