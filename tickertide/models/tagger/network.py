"""The one-pass tagger in PyTorch, for training. `tagger.py` runs the same weights without it."""

from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from tickertide.models.tagger.layout import FEATURE_VALUES, FEATURES, REACH, Layout
from tickertide.models.tagger.passages import CATEGORIES, SENTIMENTS
from tickertide.models.tagger.tagger import PIECES_FILE, VECTOR_SIZE, WEIGHTS_FILE
from tickertide.models.tagger.tokens import TaggerTokenizer

_SUMMARY, _HEAD = 128, 64


class Logits(NamedTuple):
    texts: Tensor  # [posts, 3]
    mentions: Tensor  # [mentions, 3]
    pairs: Tensor  # [pairs]
    categories: Tensor  # [figures, len(CATEGORIES)]
    vectors: Tensor  # [posts, VECTOR_SIZE], unit length


class TaggerNetwork(nn.Module):
    """A BiLSTM reads the post once. Small heads then read its states at each stock and numeral."""

    def __init__(self, vocabulary: int, width: int, hidden: int, dropout: float = 0.0) -> None:
        super().__init__()
        state = 2 * hidden
        self.embedding = nn.Embedding(vocabulary, width)
        self.bag = nn.Embedding(vocabulary, VECTOR_SIZE)
        self.lstm = nn.LSTM(width, hidden, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(dropout)
        self.summary = nn.Linear(2 * state, _SUMMARY)
        self.text = nn.Linear(_SUMMARY, len(SENTIMENTS))
        self.vector = nn.Linear(_SUMMARY, VECTOR_SIZE)
        self.clause = nn.Linear(2 * state + _SUMMARY, _HEAD)
        self.stock = nn.Linear(state, _HEAD)
        self.mention = nn.Linear(_HEAD, len(SENTIMENTS))
        self.figure = nn.Linear(state + _SUMMARY, 2 * _HEAD)
        self.category = nn.Linear(_HEAD, len(CATEGORIES))
        self.owner = nn.Linear(state, _HEAD)
        self.features = nn.Embedding(FEATURES * FEATURE_VALUES, _HEAD)
        self.pair = nn.Linear(_HEAD, 1)
        self.word_cues = nn.Buffer(torch.zeros(vocabulary, 2 + 2 * REACH))
        self.place_cues = nn.Buffer(torch.zeros(FEATURES * FEATURE_VALUES))
        nn.init.normal_(self.features.weight, std=0.05)

    def forward(self, ids: Tensor, layout: Layout) -> Logits:
        """`ids` is [posts, length]: a batch's posts are equally long, so nothing is padded."""
        starts, clauses, stocks, figures, pairs, features = (
            torch.from_numpy(a).to(ids.device) for a in layout
        )
        counts = starts.diff(dim=0)
        states = self.lstm(self.dropout(self.embedding(ids)))[0].float()
        flat = states.flatten(0, 1)

        pooled = torch.segment_reduce(flat, "max", offsets=clauses)
        peaks = torch.segment_reduce(pooled, "max", offsets=starts[:, 0].contiguous())
        summary = self.summary(self.dropout(torch.cat([peaks, states.mean(1)], 1))).relu()
        texts = self.text(summary)
        vectors = nn.functional.normalize(self.vector(summary) + self.bag(ids).mean(1), dim=1)

        before = pooled.roll(1, 0).index_fill(0, starts[:-1, 0], 0)
        around = torch.cat([before, pooled, summary.repeat_interleave(counts[:, 0], 0)], 1)
        at_stocks = self.dropout(flat[stocks[:, 0]])
        votes = self.mention((self.clause(self.dropout(around))[stocks[:, 1]] + self.stock(at_stocks)).relu())
        mentions = votes.new_zeros(int(starts[-1, 3]), len(SENTIMENTS)).index_add(0, stocks[:, 2], votes)
        mentions = mentions / stocks[:, 2].bincount()[:, None]

        at_figures = torch.cat([flat[figures], summary.repeat_interleave(counts[:, 2], 0)], 1)
        for_category, for_pair = self.figure(self.dropout(at_figures)).chunk(2, 1)
        joined = self.owner(at_stocks)[pairs[:, 0]] + for_pair[pairs[:, 1]] + self.features(features).sum(1)
        cues = cue_logits(ids.flatten(), layout, self.word_cues, self.place_cues)
        attached = self.pair(joined.relu())[:, 0] + cues
        return Logits(texts, mentions, attached, self.category(for_category.relu()), vectors)

    @classmethod
    def load(cls, folder: Path, dropout: float = 0.0) -> Self:
        weights = load_file(folder / WEIGHTS_FILE)
        vocabulary, width = weights["embedding.weight"].shape
        network = cls(vocabulary, width, weights["lstm.weight_hh_l0"].shape[1], dropout)
        network.load_state_dict(weights)
        return network

    def save(self, folder: Path, tokenizer: TaggerTokenizer) -> None:
        save_file(
            {name: weight.half().cpu() for name, weight in self.state_dict().items()}, folder / WEIGHTS_FILE
        )
        (folder / PIECES_FILE).write_bytes(tokenizer.model)


def cue_logits(ids: Tensor, layout: Layout, word_cues: Tensor, place_cues: Tensor) -> Tensor:
    """[pairs]: a linear model of attachment. A token's first cue counts anywhere in the post, and each of its
    others at one distance from the figure."""
    starts, clauses, _, figures, pairs, features = (torch.from_numpy(a).to(ids.device) for a in layout)
    rows, bounds = word_cues[ids], clauses[starts[:, 0]]
    of_posts = torch.segment_reduce(rows[:, 0], "sum", offsets=bounds) / bounds.diff().sqrt()
    posts = torch.repeat_interleave(starts[:, 2].diff())
    around = figures[:, None] + torch.arange(-REACH, REACH + 1, device=ids.device)
    inside = (bounds[posts, None] <= around) & (around < bounds[posts + 1, None])
    of_figures = of_posts[posts] + (rows[:, 1:].gather(0, around * inside) * inside).sum(1)
    return of_figures[pairs[:, 1]] + place_cues[features].sum(1)
