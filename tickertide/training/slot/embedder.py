"""Trains SLOT's tweet embedder by stock identification (equations 6 and 7): name the masked stock."""

import copy
import io
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import torch
from safetensors.numpy import save
from sentencepiece import SentencePieceTrainer
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from tickertide.errors import InputError
from tickertide.models.slot.embedder import NAMES, PIECES, WEIGHTS, Names
from tickertide.models.slot.masking import Passes, SlotTokenizer, is_handle, masked_passes, plain_words
from tickertide.models.spans import Span
from tickertide.streams.progress import Progress

FEWEST_TWEETS = 200
HELD_OUT = 0.05

# Chosen on ACL18's validation period.
VOCABULARY = 3000  # SentencePiece's
WHOLE_NAMES = 2000  # symbols and handles with a token of their own
WIDTH, HIDDEN = 128, 64
EPOCHS, LAST_EPOCHS, BATCH = 8, 2, 256
RECENCY = 2.0  # in the last epochs, the log odds of the newest mention over the oldest
LEARNING_RATE, WEIGHT_DECAY = 0.03, 0.2
TOKEN_DROPOUT, INPUT_DROPOUT, OUTPUT_DROPOUT = 0.1, 0.4, 0.1

# A long history is sampled, so that it still trains in minutes.
_STEPS_AN_EPOCH = 800
_DISTINCT_WORDS = 200_000


@dataclass(frozen=True)
class _Mentions:
    """Mention m reads sequence m of each direction, and its answer is `labels[m]`."""

    directions: tuple[Passes, Passes]
    labels: Tensor


class _Network(nn.Module):
    def __init__(self, vocabulary: int, stocks: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, WIDTH)
        self.directions = nn.ModuleList(nn.LSTM(WIDTH, HIDDEN) for _ in range(2))
        self.stocks = nn.Parameter(0.05 * torch.randn(stocks, 2 * HIDDEN))
        nn.init.normal_(self.tokens.weight, std=0.1)
        for lstm in self.directions:  # the forget gates start open
            nn.init.constant_(lstm.get_parameter("bias_ih_l0")[HIDDEN : 2 * HIDDEN], 3.0)

    def forward(self, mentions: _Mentions, chosen: np.ndarray) -> Tensor:
        """Equation 6's logits [chosen, S]."""
        pairs = zip(self.directions, mentions.directions, strict=True)
        embeddings = torch.cat([self._last_states(lstm, passes, chosen) for lstm, passes in pairs], 1)
        return functional.dropout(embeddings, OUTPUT_DROPOUT, self.training) @ self.stocks.T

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
            inputs = inputs * (torch.rand_like(inputs[:, :1]) >= TOKEN_DROPOUT)
            inputs = inputs * (torch.rand_like(inputs) >= INPUT_DROPOUT) / (1 - INPUT_DROPOUT)
        states = [
            lstm(padded.view(*block.shape, -1))[0][lengths[run] - 1, np.arange(len(run))]
            for run, block, padded in zip(runs, places, inputs.split([b.size for b in places]), strict=True)
        ]
        return torch.cat(states)[order.argsort()]


def train_embedder(
    texts: Sequence[str],
    spans: Sequence[Sequence[Span]],
    symbols: Mapping[str, str],
    folder: Path,
    *,
    seed: int,
    device: str,
    progress: Progress,
) -> dict[str, float]:
    """Learn `symbols` from distinct `texts` in time order, and write the embedder's files to `folder`.

    Symbols that map to the same company, as before and after a rename, share one embedding.
    The latest tweets choose the epoch before they are trained on. Returns, for their `mentions` then, the `loss`,
    `top1`, and the share of the `commonest` stock, with the chosen `epoch`.
    """
    companies = {company: label for label, company in enumerate(dict.fromkeys(symbols.values()))}
    labels = {symbol: companies[company] for symbol, company in symbols.items()}
    targets = [list(dict.fromkeys(span.symbol for span in found if span.symbol in labels)) for found in spans]
    _require_enough(targets, symbols)
    progress("Learning the vocabulary", 0, 1)
    pieces, whole = learn_vocabulary(texts, spans)
    progress("Learning the vocabulary", 1, 1)

    tokenizer = SlotTokenizer(pieces, whole)
    batch = tokenizer.encode(texts, spans, targets)
    mentions = _Mentions(
        (masked_passes(batch, backward=False, share=False), masked_passes(batch, backward=True, share=False)),
        torch.tensor([labels[symbol] for named in targets for symbol in named], device=device),
    )
    cut = int(batch.target_counts[: round(len(batch.ends) * (1 - HELD_OUT))].sum())
    torch.manual_seed(seed)
    network = _Network(tokenizer.size, len(companies)).to(device)
    figures = _fit(network, mentions, cut, np.random.default_rng(seed), progress)

    weights = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    weights["tokens.weight"] = weights["tokens.weight"].astype(np.float16)  # nearly all of the file
    weights["stocks"] = weights["stocks"][list(labels.values())]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(save(weights))
    (folder / PIECES).write_bytes(pieces)
    (folder / NAMES).write_bytes(msgspec.json.encode(Names(list(symbols), whole)))
    return figures


def _require_enough(targets: list[list[str]], symbols: Mapping[str, str]) -> None:
    usable = sum(map(bool, targets))
    if usable < FEWEST_TWEETS:
        raise InputError(
            f"only {usable:,} of {len(targets):,} distinct tweets name one of the {len(symbols):,} stocks to "
            f"learn, and training needs {FEWEST_TWEETS}: add tweets, or bars for the stocks that they name"
        )
    named = {symbols[symbol] for found in targets for symbol in found}
    if len(named) < 2:
        raise InputError(
            f"the tweets name only {named.pop()} among the stocks to learn, and training tells stocks apart: "
            "add tweets and bars for at least one more"
        )


def learn_vocabulary(texts: Sequence[str], spans: Sequence[Sequence[Span]]) -> tuple[bytes, list[str]]:
    """The SentencePiece model, and the commonest symbols and handles."""
    words = Counter(
        word for text, found in zip(texts, spans, strict=True) for word in plain_words(text, found)
    )
    names = Counter(span.symbol for found in spans for span in found)
    names.update({word: words.pop(word) for word in list(words) if is_handle(word)})
    if not words:
        raise InputError("the tweets hold only cashtags, links and handles: training needs some words")
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=(
            f"{word}\t{count}".encode(errors="replace") for word, count in words.most_common(_DISTINCT_WORDS)
        ),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=VOCABULARY,
        hard_vocab_limit=False,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue(), [name for name, count in names.most_common(WHOLE_NAMES) if count >= 5]


def _fit(
    network: _Network,
    mentions: _Mentions,
    cut: int,
    random: np.random.Generator,
    progress: Progress,
) -> dict[str, float]:
    """Train on the mentions before `cut`, and go back to the epoch that does best on the rest, whose figures
    are returned. Talk changes, so the last epochs go on from there with all the mentions, the later more often."""
    count = len(mentions.labels)
    size = min(BATCH, max(16, cut // 32))
    steps = min(math.ceil(cut / size), _STEPS_AN_EPOCH)
    total = steps * (EPOCHS + LAST_EPOCHS)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    # What is scored and kept is an average over about an epoch, which is free of the steps' noise.
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - 1 / steps))

    def train(epoch: int, order: np.ndarray) -> None:
        for step in range(steps):
            done = epoch * steps + step
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(
                1 - 0.5 * done / total, 30 * (done + 1) / total
            )
            chosen = order[step * size : (step + 1) * size]
            optimiser.zero_grad()
            functional.cross_entropy(network(mentions, chosen), mentions.labels[chosen]).backward()
            optimiser.step()
            average.update_parameters(network)
            progress("Training the tweet embedder", done + 1, total)

    best, kept = {"loss": math.inf}, network.state_dict()
    for epoch in range(EPOCHS):
        train(epoch, random.permutation(cut))
        figures = _score(average, mentions, np.arange(cut, count)) | {"epoch": epoch + 1}
        if figures["loss"] < best["loss"]:
            best, kept = figures, copy.deepcopy(average.module.state_dict())
    for one in (network, average.module):
        one.load_state_dict(kept)
    odds = np.exp(RECENCY * np.arange(count) / count)
    for epoch in range(EPOCHS, EPOCHS + LAST_EPOCHS):
        train(epoch, random.choice(count, steps * size, p=odds / odds.sum()))
    network.load_state_dict(average.module.state_dict())
    return best


@torch.no_grad()
def _score(network: nn.Module, mentions: _Mentions, chosen: np.ndarray) -> dict[str, float]:
    network.eval()
    loss = right = 0.0
    for part in np.array_split(chosen, math.ceil(len(chosen) / 1024)):
        logits, labels = network(mentions, part), mentions.labels[part]
        loss += functional.cross_entropy(logits, labels, reduction="sum").item()
        right += (logits.argmax(1) == labels).sum().item()
    commonest = mentions.labels[chosen].bincount().max().item()
    count = len(chosen)
    return {"loss": loss / count, "top1": right / count, "commonest": commonest / count, "mentions": count}
