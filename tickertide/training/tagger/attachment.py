"""The last step of the tagger's training: steadies its attachments with a linear model, and calibrates them.

The BiLSTM learns the few labelled pairs by heart. A penalised sum of cues cannot, and the two together do better.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from tickertide.models.tagger.layout import lay_out
from tickertide.models.tagger.network import TaggerNetwork, cue_logits
from tickertide.models.tagger.tokens import TaggerTokenizer
from tickertide.training.tagger.examples import Example
from tickertide.training.tagger.phrases import invent_levels
from tickertide.training.tagger.scores import NumeralModel, numeral_answers

_FEWEST = 30  # pairs of each kind

# Chosen on FinNum-2's training file. Each spread is the standard deviation of a cue's prior.
_REAL_FOR_EACH_INVENTED = 18
_IN_THE_POST, _NEARBY, _AT_ONE_DISTANCE, _PLACE = 1.0, 0.15, 0.25, 0.5


def add_cues(network: TaggerNetwork, tokenizer: TaggerTokenizer, examples: Sequence[Example]) -> None:
    """Fit the cues by logistic regression, and average their logits with the network's. With few labels, do nothing."""
    given = [label for example in examples for label in example.attached.values()]
    if min(given.count(False), given.count(True)) < _FEWEST:
        return
    # FinNum-2 alone would teach that a post's two stocks share all its numerals.
    examples = [example for example in examples if example.attached]
    examples += invent_levels(len(examples) // _REAL_FOR_EACH_INVENTED, 0)
    labels = [
        e.attached.get((symbol, at), -1)
        for e in examples
        for symbol in e.post.symbols
        for at in range(len(e.post.figures))
    ]
    tokens, wanted = tokenizer([example.post for example in examples]), torch.tensor(labels).float()
    ids, layout = torch.from_numpy(tokens.ids), lay_out(tokens, tokenizer.kinds)
    vocabulary, columns = network.word_cues.shape
    shapes = (vocabulary, 1), (vocabulary, 1), (vocabulary, columns - 1), network.place_cues.shape
    in_the_post, nearby, at_one_distance, place = free = [torch.zeros(s, requires_grad=True) for s in shapes]
    optimizer = torch.optim.LBFGS(free, max_iter=200, history_size=10, line_search_fn="strong_wolfe")

    def tables() -> tuple[torch.Tensor, torch.Tensor]:
        beside = _NEARBY * nearby + _AT_ONE_DISTANCE * at_one_distance
        return torch.cat([_IN_THE_POST * in_the_post, beside], 1), _PLACE * place

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = cue_logits(ids, layout, *tables())[wanted >= 0]
        total = functional.binary_cross_entropy_with_logits(logits, wanted[wanted >= 0], reduction="sum")
        total += sum(weights.square().sum() for weights in free) / 2
        total.backward()
        return total

    optimizer.step(loss)
    with torch.no_grad():
        for table, fitted in zip((network.word_cues, network.place_cues), tables(), strict=True):
            table.copy_(fitted / 2)
        for weight in network.pair.parameters():
            weight.div_(2)


@torch.no_grad()
def remove_cues(network: TaggerNetwork) -> None:
    if network.place_cues.any():
        network.word_cues.zero_()
        network.place_cues.zero_()
        for weight in network.pair.parameters():
            weight.mul_(2)


def attachment_excess(model: NumeralModel, examples: Sequence[Example]) -> float:
    """By how much the logits must fall for as many pairs to be attached as the labels say.

    Having fitted the few unattached pairs that it has seen, a model expects too few elsewhere.
    """
    pairs, _ = numeral_answers(model, examples)
    unattached = sum(not label for _, label, _ in pairs)
    if min(unattached, len(pairs) - unattached) < _FEWEST:
        return 0.0
    chance = np.quantile([chance for _, _, chance in pairs], unattached / len(pairs)).clip(0.1, 0.9)
    return float(np.log(chance / (1 - chance)))
