"""`evaluate direction`: a model's forecasts of days that it never saw, beside baselines."""

from datetime import date
from functools import partial

from tickertide.errors import InputError
from tickertide.evaluation.forecasts import Scored
from tickertide.evaluation.outcomes import read_outcomes
from tickertide.evaluation.report import Report
from tickertide.evaluation.studies.embeddings import Attention, study_embeddings
from tickertide.evaluation.studies.signals import SLOT, Terms, direction_report
from tickertide.models.folder import open_model
from tickertide.models.slot.embedder import Embedder
from tickertide.models.slot.predictor import Predictor
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.trading_days import calendar, to_date, to_day
from tickertide.settings import EngineSettings
from tickertide.streams.files.history import History
from tickertide.streams.progress import Progress
from tickertide.streams.replay import Replay
from tickertide.streams.runtime import choose_device
from tickertide.training.slot.masked_tweets import read_tweets
from tickertide.training.slot.stock_days import closes, collect_stock_days, slot_alone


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
    tweets = read_tweets(history, MentionFinder.of(settings), history.last_day or 0, progress, wanted)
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
    ahead = stock_days.between(unseen, last)
    if not len(test := ahead.between(start, end)):
        raise InputError(f"no stock has a score and a bar from {to_date(start)} to {to_date(end)}")
    outcomes = read_outcomes(history, calendar().before(ahead.days[0]))
    score = partial(Scored.against, outcomes=outcomes)

    summary = [f"Model {base.id} learned from the days through {to_date(learned)}, which are left out."]
    methods, walked = {SLOT: test.forecast(predictor)}, {SLOT: ahead.forecast(predictor)}
    how = "The model stays as it is."
    if baselines:  # only they need torch, which takes seconds to import
        from tickertide.evaluation.studies.direction_baselines import train_baselines

        if trained := train_baselines(predictor, stock_days, learned, ahead, test, seed, device, progress):
            methods, walked = methods | trained[0], trained[1]
            how = "Walk-forward: the predictor is trained again before each quarter but the first; the embeddings stay."
        else:
            summary.append(
                "The history has too few of those days to train baselines: `train slot --until` on it."
            )
    seeds = [score(methods[SLOT]._replace(scores=one)) for one in test.seed_scores(predictor)]
    report = direction_report(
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
