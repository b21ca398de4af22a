"""`train opinions`: a VAE with a mixture-of-basis decoder, whose bases are the groups of opinions.

Each group has its own basis network from the latent code to the sentence vector. The encoder gives the
code and the chance of each group, and the bound sums over the groups exactly.
"""

from datetime import date
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from tickertide.errors import InputError
from tickertide.models.folder import open_model
from tickertide.models.folder_writing import check_destination, writing_part
from tickertide.models.opinions import GROUPS, WEIGHTS, Grouper
from tickertide.models.tagger.tagger import VECTOR_SIZE
from tickertide.operators.annotate.annotation import annotate
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.annotate.tagging import Tagging
from tickertide.operators.decoding import Post, decode
from tickertide.operators.trading_days import to_day
from tickertide.records import Annotation
from tickertide.settings import EngineSettings
from tickertide.streams.files.history import History
from tickertide.streams.progress import Progress
from tickertide.streams.runtime import choose_device

FEWEST_POSTS, MOST_POSTS = 200, 200_000
_HIDDEN, _LATENT, _STEPS, _BATCH = 32, 4, 2500, 256
_NOISE = 0.12  # of each coordinate of a unit vector, around its basis
_BALANCE = 10.0  # how strongly the groups are held to equal sizes


class BasisVae(nn.Module):
    def __init__(self, centres: Tensor) -> None:
        """`centres` [GROUPS, VECTOR_SIZE] are where the bases start."""
        super().__init__()
        self.encoder = nn.Linear(VECTOR_SIZE, _HIDDEN)
        self.group = nn.Linear(_HIDDEN, GROUPS)
        self.code = nn.Linear(_HIDDEN, 2 * _LATENT)
        self.bases = nn.Sequential(
            nn.Linear(_LATENT, _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, GROUPS * VECTOR_SIZE)
        )
        self.centres = nn.Parameter(centres.clone())
        nn.init.zeros_(self.get_parameter("bases.2.weight"))

    def forward(self, vectors: Tensor) -> Tensor:
        """The negative evidence lower bound of `vectors` [N, VECTOR_SIZE], with the penalty on unequal groups."""
        hidden = self.encoder(vectors).tanh()
        mean, log_variance = self.code(hidden).chunk(2, 1)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        decoded = self.centres + _NOISE * self.bases(code).view(-1, GROUPS, VECTOR_SIZE)
        error = (decoded - vectors[:, None]).square().sum(2) / (2 * _NOISE**2)
        log_groups = self.group(hidden).log_softmax(1)
        groups = log_groups.exp()
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
        sizes = groups.mean(0)
        bound = (groups * (error + log_groups)).sum(1) + divergence
        return bound.mean() + _BALANCE * (sizes * (sizes + 1e-9).log()).sum()


def train_opinions(
    history: History,
    settings: EngineSettings,
    out: Path,
    *,
    until: date | None,
    seed: int,
    progress: Progress,
) -> dict[str, float]:
    """Write a model folder: these groups, with the other parts of `settings.model`."""
    check_destination(out)
    base = open_model(settings.model)
    vectors = _stances(history, Tagging(base, choose_device(settings.device)), settings, until, progress)
    with writing_part(out, "opinions", base) as folder:
        return fit_groups(vectors, folder, seed, progress)


def fit_groups(vectors: np.ndarray, folder: Path, seed: int, progress: Progress) -> dict[str, float]:
    """Fit the groups to a tagger's sentence `vectors`, and save them in `folder`."""
    torch.manual_seed(seed)
    data = torch.from_numpy(vectors)
    vae = BasisVae((data[torch.randperm(len(data)).repeat(GROUPS)[:GROUPS]] + data.mean(0)) / 2)
    optimiser = torch.optim.Adam(vae.parameters(), 0.005, fused=True)
    for step in range(_STEPS):
        optimiser.zero_grad()
        vae(data[torch.randint(len(data), (_BATCH,))]).backward()
        optimiser.step()
        progress("Fitting the groups", step + 1, _STEPS)
    (folder / WEIGHTS).write_bytes(save(vae.state_dict()))
    shares = np.bincount(Grouper(folder)(vectors), minlength=GROUPS) / len(vectors)
    return {
        "posts": len(vectors),
        "smallest group": float(shares.min()),
        "largest group": float(shares.max()),
    }


def _stances(
    history: History, tagging: Tagging, settings: EngineSettings, until: date | None, progress: Progress
) -> np.ndarray:
    """The sentence vectors of the distinct posts that take a side on a stock."""
    finder, vectors, done = MentionFinder.of(settings), [], 0
    for chunk in history.chunks(4096):
        records = [
            one for one in chunk if one.source != "bars" and (until is None or one.day <= to_day(until))
        ]
        posts = [post for one in records if isinstance(post := decode(one.source, one.value, one.time), Post)]
        tagged = annotate(posts, finder, tagging)
        sided = [
            isinstance(one, Annotation) and any(mention.sentiment != "neutral" for mention in one.mentions)
            for one in tagged.annotations
        ]
        vectors.append(tagged.vectors[np.array(sided, bool)])
        progress("Reading the posts", done := done + len(chunk), history.total)
        if sum(map(len, vectors)) >= MOST_POSTS:
            break
    distinct = np.unique(np.concatenate(vectors), axis=0)
    if len(distinct) < FEWEST_POSTS:
        raise InputError(
            f"training needs {FEWEST_POSTS} distinct posts with a stance; these have {len(distinct)}"
        )
    return distinct
