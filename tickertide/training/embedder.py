"""Trains SLOT's tweet embedder by stock identification (equations 6 and 7): name the masked stock."""

import copy
import io
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import torch
from safetensors.numpy import save
from sentencepiece import SentencePieceTrainer
from torch import Tensor, nn
from torch.nn import functional

from tickertide.errors import InputError
from tickertide.models.embedder import NAMES, PIECES, WEIGHTS, Names
from tickertide.models.masking import Passes, Tokenizer, masked_passes, plain_words
from tickertide.models.spans import Span

FEWEST_TWEETS = 200


@dataclass(frozen=True)
class Recipe:
    pieces: int = 6000
    whole: int = 2000  # symbols and handles with a token of their own
    width: int = 64  # of a token's embedding
    hidden: int = 64
    epochs: int = 8
    steps: int = 8000  # at most, so that a long history still trains in minutes
    batch: int = 256
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    token_dropout: float = 0.1
    input_dropout: float = 0.2
    output_dropout: float = 0.2
    held_out: float = 0.05
    refit: float = 0.0


@dataclass(frozen=True)
class _Mentions:
    """Mention m reads sequence m of each direction, and its answer is `labels[m]`."""

    directions: tuple[Passes, Passes]
    labels: Tensor


class _Network(nn.Module):
    def __init__(self, vocabulary: int, stocks: int, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.tokens = nn.Embedding(vocabulary, recipe.width)
        self.directions = nn.ModuleList(nn.LSTM(recipe.width, recipe.hidden) for _ in range(2))
        self.stocks = nn.Parameter(0.05 * torch.randn(stocks, 2 * recipe.hidden))
        nn.init.normal_(self.tokens.weight, std=0.1)
        for lstm in self.directions:  # start by remembering
            nn.init.constant_(lstm.get_parameter("bias_ih_l0")[recipe.hidden : 2 * recipe.hidden], 2.0)

    def forward(self, mentions: _Mentions, chosen: np.ndarray) -> Tensor:
        """Equation 6's logits [chosen, S]."""
        pairs = zip(self.directions, mentions.directions, strict=True)
        embeddings = torch.cat([self._last_states(lstm, passes, chosen) for lstm, passes in pairs], 1)
        return functional.dropout(embeddings, self.recipe.output_dropout, self.training) @ self.stocks.T

    def _last_states(self, lstm: nn.Module, passes: Passes, chosen: np.ndarray) -> Tensor:
        """Padded runs of similar length: on the CPU, several times as fast as a packed sequence."""
        starts = passes.offsets[chosen]
        lengths = passes.offsets[chosen + 1] - starts
        order = lengths.argsort(kind="stable")
        runs = np.array_split(order, math.ceil(len(order) / 64))
        places = [
            starts[run] + np.minimum(np.arange(lengths[run[-1]])[:, None], lengths[run] - 1) for run in runs
        ]
        tokens = passes.tokens[np.concatenate([block.ravel() for block in places])]
        inputs = self.tokens(torch.from_numpy(tokens).to(self.stocks.device))
        if self.training:
            inputs = inputs * (torch.rand_like(inputs[:, :1]) >= self.recipe.token_dropout)
            inputs = (
                inputs
                * (torch.rand_like(inputs) >= self.recipe.input_dropout)
                / (1 - self.recipe.input_dropout)
            )
        states = [
            lstm(padded.view(*block.shape, -1))[0][lengths[run] - 1, np.arange(len(run))]
            for run, block, padded in zip(runs, places, inputs.split([b.size for b in places]), strict=True)
        ]
        return torch.cat(states)[order.argsort()]


def train_embedder(
    texts: Sequence[str],
    spans: Sequence[Sequence[Span]],
    symbols: Sequence[str],
    folder: Path,
    *,
    seed: int,
    device: str,
    progress: Callable[[str, int, int], None],
    recipe: Recipe = Recipe(),
) -> dict[str, float]:
    """Learn `symbols` from distinct `texts` in time order, and write the embedder's files to `folder`.

    Returns figures on the latest tweets, which choose the epoch.
    """
    labels = {symbol: label for label, symbol in enumerate(symbols)}
    targets = [list(dict.fromkeys(span.symbol for span in found if span.symbol in labels)) for found in spans]
    _require_enough(targets, symbols)
    progress("Learning the vocabulary", 0, 1)
    pieces, whole = _learn_vocabulary(texts, spans, recipe)
    progress("Learning the vocabulary", 1, 1)

    tokenizer = Tokenizer(pieces, whole)
    batch = tokenizer.encode(texts, spans, targets)
    mentions = _Mentions(
        (masked_passes(batch, backward=False, share=False), masked_passes(batch, backward=True, share=False)),
        torch.tensor([labels[symbol] for named in targets for symbol in named], device=device),
    )
    cut = int(batch.target_counts[: round(len(batch.ends) * (1 - recipe.held_out))].sum())
    torch.manual_seed(seed)
    network = _Network(tokenizer.size, len(symbols), recipe).to(device)
    figures = _fit(network, mentions, cut, np.random.default_rng(seed), progress)

    weights = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    weights["tokens.weight"] = weights["tokens.weight"].astype(np.float16)  # nearly all of the file
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(save(weights))
    (folder / PIECES).write_bytes(pieces)
    (folder / NAMES).write_bytes(msgspec.json.encode(Names(list(symbols), whole)))
    return figures


def _require_enough(targets: list[list[str]], symbols: Sequence[str]) -> None:
    usable = sum(map(bool, targets))
    if usable < FEWEST_TWEETS:
        raise InputError(
            f"only {usable:,} of {len(targets):,} distinct tweets name one of the {len(symbols):,} stocks to "
            f"learn, and training needs {FEWEST_TWEETS}: add tweets, or bars for the stocks that they name"
        )
    named = {symbol for found in targets for symbol in found}
    if len(named) < 2:
        raise InputError(
            f"the tweets name only {named.pop()} among the stocks to learn, and training tells stocks apart: "
            "add tweets and bars for at least one more"
        )


def _learn_vocabulary(
    texts: Sequence[str], spans: Sequence[Sequence[Span]], recipe: Recipe
) -> tuple[bytes, list[str]]:
    """The SentencePiece model, and the commonest symbols and handles."""
    words = Counter(
        word for text, found in zip(texts, spans, strict=True) for word in plain_words(text, found)
    )
    names = Counter(span.symbol for found in spans for span in found)
    names.update({word: words.pop(word) for word in list(words) if word.startswith("@")})
    if not words:
        raise InputError("the tweets hold only cashtags, links and handles: training needs some words")
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{count}".encode(errors="replace") for word, count in words.items()),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=recipe.pieces,
        hard_vocab_limit=False,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue(), [name for name, count in names.most_common(recipe.whole) if count >= 5]


def _fit(
    network: _Network,
    mentions: _Mentions,
    cut: int,
    random: np.random.Generator,
    progress: Callable[[str, int, int], None],
) -> dict[str, float]:
    """Train on the mentions before `cut`, and leave `network` at the epoch that does best on the rest."""
    recipe, held_out = network.recipe, np.arange(cut, len(mentions.labels))
    size = min(recipe.batch, max(16, cut // 32))
    steps = min(math.ceil(cut / size), recipe.steps // recipe.epochs)
    total = steps * recipe.epochs
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=recipe.weight_decay, fused=True)
    best, kept = {"loss": math.inf}, network.state_dict()
    for epoch in range(recipe.epochs):
        network.train()
        order = random.permutation(cut)
        for step in range(steps):
            done = epoch * steps + step
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * min(
                1 - done / total, 30 * (done + 1) / total
            )
            chosen = order[step * size : (step + 1) * size]
            optimiser.zero_grad()
            functional.cross_entropy(network(mentions, chosen), mentions.labels[chosen]).backward()
            optimiser.step()
            progress("Training the tweet embedder", done + 1, total)
        figures = _score(network, mentions, held_out) | {"epoch": epoch + 1}
        if figures["loss"] < best["loss"]:
            best, kept = figures, copy.deepcopy(network.state_dict())
    network.load_state_dict(kept)
    return best


@torch.no_grad()
def _score(network: _Network, mentions: _Mentions, chosen: np.ndarray) -> dict[str, float]:
    network.eval()
    loss = right = 0.0
    for part in np.array_split(chosen, math.ceil(len(chosen) / 1024)):
        logits, labels = network(mentions, part), mentions.labels[part]
        loss += functional.cross_entropy(logits, labels, reduction="sum").item()
        right += (logits.argmax(1) == labels).sum().item()
    commonest = mentions.labels[chosen].bincount().max().item()
    count = len(chosen)
    return {"loss": loss / count, "top1": right / count, "commonest": commonest / count, "mentions": count}
