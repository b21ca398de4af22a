"""Trains the one-pass tagger on its training mix."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from tickertide.models.folder import ModelFolder
from tickertide.models.tagger.layout import lay_out
from tickertide.models.tagger.network import Logits, TaggerNetwork
from tickertide.models.tagger.sentence_encoder import wording
from tickertide.models.tagger.tagger import PIECES_FILE, VECTOR_SIZE, Tagger
from tickertide.models.tagger.tokens import WORD, TaggerTokenizer, learn_pieces
from tickertide.training.tagger.attachment import add_cues, attachment_excess, remove_cues
from tickertide.training.tagger.fine_tuning import half_precision
from tickertide.training.tagger.labelled_sets import LabelledSet
from tickertide.training.tagger.mix import TrainingMix
from tickertide.training.tagger.scores import numeral_scores, sentiment_scores
from tickertide.training.tagger.targets import TrainingPost
from tickertide.training.tagger.teacher_answers import Answers, meanings, word_feelings

log = logging.getLogger(__name__)

_FEELING_SIZE = 32


@dataclass(frozen=True)
class TaggerRecipe:
    sentence_encoder: str
    vocabulary: int = 16_000
    width: int = 256  # costs nothing to run, since the input weights are folded into the table
    hidden: int = 128
    epochs: int = 6
    rate: float = 4e-3
    table_rate: float = 8e-4  # at the full rate the token vectors memorise the labelled posts
    batch_posts: int = 128
    dropout: float = 0.2
    word_dropout: float = 0.05
    unattached_weight: float = 1.5
    seed: int = 0
    device: str = "cpu"
    adapt: bool = False  # go on from the teachers' tagger

    def adapting(self) -> "TaggerRecipe":
        return replace(self, adapt=True, epochs=3, rate=self.rate / 2, table_rate=self.table_rate / 2)


def distil(
    mix: TrainingMix,
    sets: Sequence[LabelledSet],
    teachers: ModelFolder,
    answers: Answers,
    recipe: TaggerRecipe,
) -> tuple[TaggerNetwork, TaggerTokenizer]:
    torch.manual_seed(recipe.seed)
    rng = np.random.default_rng(recipe.seed)
    if recipe.adapt:
        network = TaggerNetwork.load(teachers.part("tagger"), recipe.dropout)
        tokenizer = TaggerTokenizer((teachers.part("tagger") / PIECES_FILE).read_bytes())
        remove_cues(network)
    else:
        network, tokenizer = _primed(mix, teachers, answers, recipe)
    network.to(recipe.device)
    tables = [network.embedding.weight, network.bag.weight]
    layers = [weight for weight in network.parameters() if not any(weight is table for table in tables)]
    # Decay would wipe out what the pretrained models said of the rare words.
    groups = [{"params": tables, "weight_decay": 0.0}, {"params": layers, "weight_decay": 0.1}]
    optimizer = torch.optim.AdamW(groups, fused=True)

    for epoch in range(recipe.epochs):
        network.train()
        batches = _batches(mix.epoch(recipe.seed * 1000 + epoch + 1), tokenizer, recipe.batch_posts, rng)
        total = 0.0
        for step, batch in enumerate(batches):
            done = (epoch + (step + 1) / len(batches)) / recipe.epochs
            for group, peak in zip(optimizer.param_groups, (recipe.table_rate, recipe.rate), strict=True):
                group["lr"] = peak * min(done / 0.03, 1 - done + 1e-3)
            tokens = tokenizer([item.post for item in batch])
            dropped = (tokenizer.kinds[tokens.ids] == WORD) & (
                rng.random(len(tokens.ids)) < recipe.word_dropout
            )
            ids = torch.from_numpy(np.where(dropped, 0, tokens.ids)).view(len(batch), -1).to(recipe.device)
            with half_precision(recipe.device):
                logits = network(ids, lay_out(tokens, tokenizer.kinds))
            loss = sum(_losses(logits, batch, recipe), torch.zeros(())) / recipe.batch_posts
            loss.backward()
            torch.nn.utils.clip_grad_norm_(layers, 1.0, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            total += loss.item()
        scores = _tuning_scores(_runnable(network, tokenizer), sets)
        log.info(f"epoch {epoch + 1}/{recipe.epochs}: loss {total / len(batches):.3f}; {scores}")
    add_cues(network, tokenizer, [example for one in sets for example in one.train])
    tuning = [example for one in sets for example in one.tuning]
    network.pair.bias.data -= attachment_excess(_runnable(network, tokenizer), tuning)
    return network, tokenizer


def _primed(
    mix: TrainingMix, teachers: ModelFolder, answers: Answers, recipe: TaggerRecipe
) -> tuple[TaggerNetwork, TaggerTokenizer]:
    """A new tagger. Real posts get their target vectors, and tokens their first vectors, both by PCA."""
    tokenizer = TaggerTokenizer(learn_pieces((item.post for item in mix.epoch(0)), recipe.vocabulary))
    network = TaggerNetwork(len(tokenizer.kinds), recipe.width, recipe.hidden, recipe.dropout)
    real = mix.labelled + mix.unlabelled
    sentences = meanings([wording(item.post) for item in real], recipe.sentence_encoder, answers)
    axes = _principal_axes(sentences, VECTOR_SIZE)  # not centred, which would change the cosines
    for item, vector in zip(real, sentences @ axes, strict=True):
        item.vector[:] = vector / np.linalg.norm(vector)

    spellings = tokenizer.spellings()
    words = meanings(spellings, recipe.sentence_encoder, answers)
    embedding = _reduced(words, recipe.width)
    if "sentiment" in teachers.parts:
        feelings = word_feelings(spellings, teachers.part("sentiment"), answers)
        embedding[:, -_FEELING_SIZE:] = _reduced(feelings, _FEELING_SIZE)
    network.embedding.weight.data = torch.from_numpy(4.5 / recipe.width**0.5 * embedding)
    network.bag.weight.data = torch.from_numpy(8 * (words - words.mean(0)) @ axes)
    return network, tokenizer


def _principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """[columns, count], padded with zeros if the rows have fewer columns than that."""
    axes = np.linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :count]
    return np.pad(axes, ((0, 0), (0, count - axes.shape[1])))


def _reduced(rows: np.ndarray, count: int) -> np.ndarray:
    centred = rows - rows.mean(0)
    reduced = centred @ _principal_axes(centred, count)
    return reduced / reduced.std()


def _batches(
    items: list[TrainingPost], tokenizer: TaggerTokenizer, size: int, rng: np.random.Generator
) -> list[list[TrainingPost]]:
    lengths = np.diff(tokenizer([item.post for item in items]).offsets).tolist()
    by_length: dict[int, list[TrainingPost]] = defaultdict(list)
    for index in rng.permutation(len(items)):
        by_length[lengths[index]].append(items[index])
    batches = [alike[at : at + size] for alike in by_length.values() for at in range(0, len(alike), size)]
    return [batches[index] for index in rng.permutation(len(batches))]


def _losses(logits: Logits, batch: list[TrainingPost], recipe: TaggerRecipe) -> Iterator[torch.Tensor]:
    def joined(rows: list[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(np.concatenate(rows)).to(recipe.device)

    def surprise(scores: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        return -(wanted * scores.float().log_softmax(1)).sum()

    yield surprise(logits.texts, joined([item.text[None] for item in batch]))
    # Ten stocks in a list are one fact, not ten.
    yield surprise(logits.mentions, joined([one.mentions / max(len(one.mentions) / 2, 1) for one in batch]))
    pairs = joined([item.pairs.reshape(-1, 2) for item in batch])
    pairs[:, 0] *= recipe.unattached_weight
    yield surprise(functional.pad(logits.pairs[:, None], (1, 0)), pairs)
    yield surprise(logits.categories, joined([item.categories for item in batch]))
    vectors = joined([item.vector[None] for item in batch])
    yield 2 * (vectors * (vectors - logits.vectors)).sum()


def _runnable(network: TaggerNetwork, tokenizer: TaggerTokenizer) -> Tagger:
    with tempfile.TemporaryDirectory() as folder:
        network.save(Path(folder), tokenizer)
        return Tagger(Path(folder))


def _tuning_scores(tagger: Tagger, sets: Sequence[LabelledSet]) -> str:
    scorers = (sentiment_scores, numeral_scores)
    return "; ".join(
        str(score) for s in sets for scorer in scorers for score in scorer(tagger, s.name, s.tuning)
    )
