"""`train slot`: the embedder from a history's tweets, then the predictor from the engine's own inputs."""

from collections import Counter
from datetime import date
from pathlib import Path

from tickertide.errors import InputError
from tickertide.evaluation.tables import period
from tickertide.models.folder import open_model
from tickertide.models.folder_writing import check_destination, writing_part
from tickertide.models.slot.embedder import Embedder
from tickertide.models.slot.predictor import Predictor, PredictorConfig, initial_weights
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.trading_days import NO_DAY, calendar, to_date, to_day
from tickertide.settings import EngineSettings
from tickertide.streams.files.history import History
from tickertide.streams.progress import Progress
from tickertide.streams.replay import Replay
from tickertide.streams.runtime import choose_device
from tickertide.training.slot.embedder import train_embedder
from tickertide.training.slot.masked_tweets import MaskedTweets, read_tweets
from tickertide.training.slot.predictor import FEWEST_DAYS, train_predictor
from tickertide.training.slot.stock_days import closes, collect_stock_days, slot_alone

_FEWEST_MENTIONS = 5  # a stock with fewer gets its embedding from its mentions as the engine runs


def train_slot(
    history: History,
    settings: EngineSettings,
    out: Path,
    *,
    until: date | None,
    seed: int,
    progress: Progress,
) -> dict[str, object]:
    """Write a model folder: this SLOT, with the other parts of `settings.model`. Nothing after `until` counts."""
    check_destination(out)
    base, device = open_model(settings.model), choose_device(settings.device)
    last = to_day(until) if until else history.last_day or NO_DAY
    tweets = read_tweets(history, MentionFinder.of(settings), last, progress)
    stocks = _stocks(tweets, settings, f" through {until}" if until else "")
    last = min(calendar().before(last + 1), calendar().after(max(tweets.days)), history.last_day or NO_DAY)
    first, texts = min(tweets.days), len(tweets.spans)
    with writing_part(out, "slot", base) as folder:
        masked = train_embedder(
            list(tweets.spans),
            list(tweets.spans.values()),
            stocks,
            folder,
            seed=seed,
            device=device,
            progress=progress,
        )
        del tweets
        config = PredictorConfig(trained_until=to_date(last))
        Predictor(config, initial_weights(config, seed)).save(folder)  # the inputs do not depend on it
        models = slot_alone(base, device, Embedder(folder, device), Predictor.load(folder, device))
        stock_days = collect_stock_days(
            closes(Replay(history, models, settings, progress), last), first, last
        )
        trained = train_predictor(stock_days, config, seed=seed, device=device, progress=progress)
        trained.predictor.save(folder)
    return {
        "trained until": config.trained_until,
        "stocks": len(set(stocks.values())),
        "distinct tweets": texts,
        "stock days": len(stock_days),
        "masked stock top-1 on the latest tweets": masked["top1"],
        "walk-forward accuracy on large moves, %": trained.accuracy.written(".1f", 100),
        "calibration slope, 0 if no skill shows": trained.predictor.config.slope,
    }


def _stocks(tweets: MaskedTweets, settings: EngineSettings, through: str) -> dict[str, str]:
    """The symbols to learn and their companies, once it is clear that the tweets and the bars can teach something."""
    if not (tweets.days and tweets.priced):
        raise InputError(f"there are no {'--bars' if tweets.days else '--tweets'}{through} to learn from")
    if (shared := len(tweets.days & tweets.priced_days)) < FEWEST_DAYS:
        raise InputError(
            f"training needs {FEWEST_DAYS} trading days with both tweets and bars, and there are {shared}{through}: "
            f"the tweets run from {period(min(tweets.days), max(tweets.days))}, "
            f"and the bars from {period(min(tweets.priced_days), max(tweets.priced_days))}"
        )
    mentions, watched = tweets.mentions(), tweets.priced & (settings.symbols or tweets.priced)
    companies, named = tweets.companies(), Counter[str]()
    for symbol in watched:
        named[companies[symbol]] += mentions[symbol]
    stocks = {one: companies[one] for one in sorted(watched) if named[companies[one]] >= _FEWEST_MENTIONS}
    if len(set(stocks.values())) < 2:
        raise InputError(
            f"training needs 2 stocks that have bars and a cashtag in {_FEWEST_MENTIONS} tweets: the bars are of "
            f"{', '.join(sorted(watched)[:5]) or 'none of the --symbols'}, and the tweets name "
            + (", ".join(one for one, _ in mentions.most_common(5)) or "none")
        )
    return stocks
