"""`evaluate direction` and `evaluate signals`: forecasts of days that the model never saw, beside baselines."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tickertide.errors import InputError
from tickertide.models.embedder import Embedder
from tickertide.models.folder import open_model
from tickertide.models.predictor import FEATURES, Predictor
from tickertide.operators.mentions import MentionFinder
from tickertide.operators.trading_days import calendar, to_date, to_day
from tickertide.settings import EngineSettings
from tickertide.streams.files.history import History
from tickertide.streams.progress import Progress
from tickertide.streams.replay import Replay
from tickertide.streams.runtime import choose_device
from tickertide.training import direction_tables as tables
from tickertide.training import plots
from tickertide.training.embedding_study import Attention, study_embeddings
from tickertide.training.forecasts import Forecasts, Scored, read_signals
from tickertide.training.masked_tweets import read_tweets
from tickertide.training.outcomes import read_outcomes
from tickertide.training.predictor import GLOBAL, LOCAL, is_enough, seed_scores, train_predictor
from tickertide.training.report import Report
from tickertide.training.stock_days import (
    StockDays,
    closes,
    collect_stock_days,
    is_large,
    slot_alone,
)

SLOT, PRICES_ALONE = "SLOT", "ALSTM, prices alone"
_ABLATIONS = {
    "SLOT-G, no global trend": [GLOBAL],
    "SLOT-L, no local trend": [LOCAL],
    PRICES_ALONE: [GLOBAL, LOCAL],
}
_LOGISTIC_C = 0.01  # the inverse of its penalty


@dataclass(frozen=True)
class Terms:
    """The test period, in days predicted, and the cost of a trade as a share of its value."""

    first: date | None = None
    last: date | None = None
    cost: float = 0.0005

    def span(self, first: int, last: int) -> tuple[int, int]:
        """The test period's part of the days from `first` through `last`."""
        start = max(first, to_day(self.first or date.min))
        end = min(last, to_day(self.last or date.max))
        if start > end:
            raise InputError(
                f"the days that can be scored run from {to_date(first)} to {to_date(last)}, "
                "and none is between --test-from and --test-until"
            )
        return start, end


def evaluate_signals(path: Path, history: History, terms: Terms) -> Report:
    forecasts, in_sample = read_signals(path)
    scored = Scored.against(forecasts, read_outcomes(history, calendar().before(forecasts.days[0])))
    if not len(scored.days):
        raise InputError(
            f"no signal has a bar on its day and on the next: they predict {to_date(forecasts.days[0])} to "
            f"{to_date(forecasts.days[-1])} for {', '.join(np.unique(forecasts.symbols)[:5])}"
        )
    test = {"Signals": scored.between(*terms.span(scored.days[0], scored.days[-1]))}
    summary = [
        f"Scores {len(scored.days):,} close signals. Left out: {in_sample:,} of days that the model was trained on, "
        f"and {len(forecasts.days) - len(scored.days):,} that lack a bar on their day or the next."
    ]
    return _report(f"Signals in {path.name}", summary, test, [], {"Signals": scored}, "", terms.cost)


def evaluate_direction(
    history: History,
    settings: EngineSettings,
    terms: Terms,
    seed: int,
    progress: Progress,
    *,
    baselines: bool,
) -> Report:
    base, device = open_model(settings.model), choose_device(settings.device)
    embedder, predictor = Embedder(base.part("slot"), device), Predictor.load(base.part("slot"), device)
    learned = to_day(predictor.config.trained_until)
    unseen = calendar().after(calendar().after(learned))  # the first day that a signal not in sample predicts
    wanted = range(max(unseen, to_day(terms.first or date.min)), to_day(terms.last or date.max) + 1)
    tweets = read_tweets(history, MentionFinder(settings.names), history.last_day or 0, progress, wanted)
    if not (tweets.days and tweets.priced):
        raise InputError("evaluation needs --tweets and --bars")
    last = min(calendar().after(max(tweets.days)), max(tweets.priced_days))
    if last < unseen:
        raise InputError(
            f"the model was trained through {to_date(learned)}, and the tweets and bars together end on "
            f"{to_date(last)}: give later ones, or train with an earlier --until"
        )
    start, end = terms.span(max(unseen, calendar().after(min(tweets.days))), last)

    replay = Replay(history, slot_alone(base, device, embedder, predictor), settings, progress)
    attention = Attention(replay.market.state.direction, embedder, start, end)
    stock_days = collect_stock_days(attention.watch(closes(replay, last)), min(tweets.days), last)
    past, ahead = stock_days.through(learned), stock_days.between(unseen, last)
    if not len(test := ahead.between(start, end)):
        raise InputError(f"no stock has a score and a bar from {to_date(start)} to {to_date(end)}")
    outcomes = read_outcomes(history, calendar().before(ahead.days[0]))
    score = partial(Scored.against, outcomes=outcomes)

    def fit(known: StockDays, name: str) -> Predictor:
        def labelled(label: str, done: int, total: int) -> None:
            progress(f"{name}, through {to_date(known.days[-1])}: {label}", done, total)

        without = _ABLATIONS.get(name, [])
        return train_predictor(
            known, predictor.config, seed=seed, device=device, progress=labelled, without=without
        ).predictor

    summary = [f"Model {base.id} learned from the days through {to_date(learned)}, which are left out."]
    if baselines and is_enough(past):
        predictors = {SLOT: predictor} | {name: fit(past, name) for name in _ABLATIONS}
        simple = {"Logistic regression": _logistic(past, test), "Base rate": _base_rate(past, test)}
        walked = {
            name: _walk(predictors[name], stock_days, ahead, partial(fit, name=name))
            for name in (SLOT, PRICES_ALONE)
        }
        how = "Walk-forward: the predictor is trained again before each quarter but the first; the embeddings stay."
    else:
        predictors, simple, walked = {SLOT: predictor}, {}, {SLOT: _forecast(predictor, ahead)}
        how = "The model stays as it is."
        if baselines:
            summary.append(
                "The history has too few of those days to train baselines: `train slot --until` on it."
            )
    methods = {name: _forecast(one, test) for name, one in predictors.items()} | simple
    seeds = [score(methods[SLOT]._replace(scores=one)) for one in seed_scores(predictor, test.windows)]
    report = _report(
        "Direction",
        summary,
        {name: score(one) for name, one in methods.items()},
        seeds,
        {name: score(one) for name, one in walked.items()},
        how,
        terms.cost,
    )
    more_tables, more_plots = study_embeddings(attention, tweets, score(methods[SLOT]))
    return report._replace(tables=[*report.tables, *more_tables], plots=[*report.plots, *more_plots])


def _report(
    title: str,
    summary: list[str],
    test: tables.Methods,
    seeds: list[Scored],
    walked: tables.Methods,
    how: str,
    cost: float,
) -> Report:
    first = next(iter(walked.values()))
    drawn: list[Callable[[], plots.Plot]] = []
    if not np.isnan(first.forecasts.p_up).all():
        drawn.append(partial(plots.calibration, first))
    if len(first.trading.days):
        drawn.append(partial(plots.cumulative_return, walked, cost))
    made = [
        tables.paper_table(test, seeds, PRICES_ALONE if PRICES_ALONE in test else None),
        tables.all_days_table(test),
        tables.trading_table(test, cost),
        tables.quarters_table(walked, cost, how),
    ]
    return Report(title, summary, made, drawn)


def _forecast(predictor: Predictor, stock_days: StockDays) -> Forecasts:
    scores = seed_scores(predictor, stock_days.windows).mean(0).astype(float)
    return Forecasts(stock_days.days, stock_days.symbols, scores, predictor.p_up(scores))


def _walk(
    predictor: Predictor, stock_days: StockDays, ahead: StockDays, fit: Callable[[StockDays], Predictor]
) -> Forecasts:
    parts: list[Forecasts] = []
    for days in tables.quarters(ahead.days).values():
        predictor = fit(stock_days.through(days[0] - 1)) if parts else predictor
        parts.append(_forecast(predictor, ahead.between(days[0], days[-1])))
    return Forecasts.joined(parts)


def _logistic(past: StockDays, test: StockDays) -> Forecasts:
    """On the window of a stock's own features, as in the paper. Its chances are not calibrated on all days."""
    large = is_large(past.moves)
    known, asked = (one.windows[..., :FEATURES].reshape(len(one), -1) for one in (past, test))
    model = make_pipeline(StandardScaler(), LogisticRegression(C=_LOGISTIC_C, max_iter=1000))
    scores = model.fit(known[large], past.moves[large] > 0).decision_function(asked)
    return Forecasts(test.days, test.symbols, scores, expit(scores))


def _base_rate(past: StockDays, test: StockDays) -> Forecasts:
    p_up = np.full(len(test), (past.moves > 0).mean())
    return Forecasts(test.days, test.symbols, p_up - 0.5, p_up)
