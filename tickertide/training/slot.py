"""`train slot`: the embedder from a history's tweets, then the predictor from the engine's own inputs."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path

import numpy as np

from tickertide import limits
from tickertide.errors import InputError
from tickertide.models.embedder import Embedder
from tickertide.models.folder import check_destination, open_model, writing_part
from tickertide.models.predictor import Predictor, PredictorConfig
from tickertide.models.spans import Span
from tickertide.operators.annotator import with_names
from tickertide.operators.decoding import Post, decode
from tickertide.operators.loaded_models import Models
from tickertide.operators.market import Closed
from tickertide.operators.mentions import MentionFinder
from tickertide.operators.prices import ADJUSTED_RETURN
from tickertide.operators.trading_days import calendar, to_date, to_day
from tickertide.settings import EngineSettings
from tickertide.streams.files.history import History, Record
from tickertide.streams.replay import Replay
from tickertide.streams.runtime import choose_device
from tickertide.training.embedder import train_embedder
from tickertide.training.predictor import Examples, train_predictor

Progress = Callable[[str, int, int], None]
_FEWEST_MENTIONS = 5  # a stock with fewer gets its embedding from its mentions as the engine runs


def train_slot(
    history: History,
    settings: EngineSettings,
    out: Path,
    *,
    until: date | None,
    seed: int,
    progress: Progress,
) -> dict[str, float]:
    """Write a model folder: this SLOT, with the other parts of `settings.model`. Nothing after `until` is read."""
    check_destination(out)
    base, device = open_model(settings.model), choose_device(settings.device)
    last = calendar().before((to_day(until) if until else history.last_day or 0) + 1)
    texts, spans, stocks, first = _tweets(history, settings, last)
    with writing_part(out, "slot", base) as folder:
        figures = train_embedder(texts, spans, stocks, folder, seed=seed, device=device, progress=progress)
        config = PredictorConfig(trained_until=to_date(min(last, history.last_day or last)))
        models = Models.with_slot(base, device, Embedder(folder, device), Predictor(config).to(device))
        examples = collect_examples(Replay(history, models, settings, progress), first, last)
        predictor, more = train_predictor(examples, config, seed=seed, device=device, progress=progress)
        predictor.save(folder)
    return {"stocks": len(stocks), "tweets": len(texts), "stock_days": len(examples.days), **figures, **more}


def collect_examples(replay: Replay, first: int, last: int) -> Examples:
    """What the engine gave its predictor at each close, for the predicted days from `first` through `last`."""
    days, windows, moves = [], [], []
    before = None
    for closed in (one for one in replay if isinstance(one, Closed)):
        if closed.day > last:
            break
        if before and closed.day >= first and closed.day == calendar().after(before.day):
            then, now = before.windows, closed.windows
            _, rows, later = np.intersect1d(then.symbols, now.symbols, True, return_indices=True)
            known = then.scored[rows] & now.scored[later]
            days.append(np.full(known.sum(), closed.day))
            windows.append(then.inputs[rows[known]])
            moves.append(now.inputs[later[known], -1, ADJUSTED_RETURN])
        before = closed
    if not days:
        raise InputError("the bars and the tweets have no trading days in common")
    return Examples(*map(np.concatenate, (days, windows, moves)))


def _tweets(
    history: History, settings: EngineSettings, last: int
) -> tuple[list[str], list[list[Span]], list[str], int]:
    """The distinct texts in time order, their spans, the stocks to learn, and the first tweet's day."""
    finder, priced, first = MentionFinder(settings.names), set(), None
    found: dict[str, list[Span]] = {}
    for record in _through(history, last):
        if record.source == "bars":
            priced.add(record.key.decode())
        elif record.source == "tweets":
            post = decode("tweets", record.value, record.time)
            assert isinstance(post, Post)
            first = record.day if first is None else first
            if (
                post.text not in found
                and len(cashtags := finder.in_tweet(post.text)) <= limits.MENTIONS_A_POST
            ):
                found[post.text] = with_names(finder, post.text, cashtags)
    if first is None or not priced:
        raise InputError(
            f"there are no {'--bars' if first else '--tweets'} through {to_date(last)} to learn from"
        )
    mentions = Counter(symbol for spans in found.values() for symbol in {span.symbol for span in spans})
    stocks = sorted(one for one in priced & (settings.symbols or priced) if mentions[one] >= _FEWEST_MENTIONS)
    if len(stocks) < 2:
        raise InputError(
            f"training needs 2 stocks that have bars and are named in {_FEWEST_MENTIONS} tweets; the bars are of "
            f"{', '.join(sorted(priced)[:5])} and the tweets name "
            + (", ".join(one for one, _ in mentions.most_common(5)) or "none")
        )
    return list(found), list(found.values()), stocks, first


def _through(history: History, last: int) -> Iterator[Record]:
    for chunk in history.chunks(8192):
        yield from (record for record in chunk if record.day <= last)
        if chunk[-1].day > last:
            return
