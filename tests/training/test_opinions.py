"""Fitting the opinions' groups, and scoring the picks."""

import numpy as np
import pytest

from tests.markets import bar, records_of, tweet
from tickertide.errors import InputError
from tickertide.evaluation.studies.opinions import evaluate_opinions, excursions
from tickertide.models.folder import open_model
from tickertide.settings import EngineSettings
from tickertide.streams.invented.market import invented_days
from tickertide.training import opinions

SETTINGS = EngineSettings(device="cpu")


def invented(days):
    return [record for day in invented_days(1, days=days, tweets=80) for record in records_of(day)]


def train(history, out):
    return opinions.train_opinions(history, SETTINGS, out, until=None, seed=0, progress=lambda *_: None)


def test_the_groups_share_the_posts_and_the_other_parts_stay(history_of, tmp_path, monkeypatch):
    monkeypatch.setattr(opinions, "_STEPS", 400)
    with history_of(invented(15)) as history:
        figures = train(history, tmp_path)
    assert figures["largest group"] < 0.4
    assert open_model(tmp_path).parts == open_model().parts
    assert open_model(tmp_path).id != open_model().id


def test_too_few_posts_with_a_stance_say_so(history_of, tmp_path):
    with (
        history_of(invented(1)) as history,
        pytest.raises(InputError, match="200 distinct posts with a stance"),
    ):
        train(history, tmp_path)


def test_mpp_and_ml_are_equations_6_and_7():
    days = [[100, 104, 99, 103], [np.nan] * 4, [103, 112, 93, 105]]
    unfinished = [days[0], days[2], days[1]]
    figures = excursions(np.array([days, days, unfinished]), np.array([True, False, True]))
    np.testing.assert_allclose(figures.T, [[0.12, -0.07, 0.05], [0.07, -0.12, -0.05], [np.nan] * 3])


def test_a_pick_is_followed_from_the_open_after_its_close(history_of, models):
    days = ["2025-03-04", *(f"2025-03-{day:02}" for day in (5, 6, 7, 10, 11, 12))]
    bars = [
        bar("ACME", day, close) for day, close in zip(days, [80, 100, 100, 100, 100, 110, 140], strict=True)
    ]
    post = tweet("$ACME is a great buy, very bullish after strong earnings beat estimates")
    with history_of([post, *bars]) as history:
        week, month, _ = evaluate_opinions(history, models, SETTINGS, 0, lambda *_: None)
    assert {tuple(row[1:]) for row in week.rows[:-1]} == {("1", "11.10", "-1.00", "10.00")}
    assert month.rows[0][1:] == ["0", "n/a", "n/a", "n/a"]


def test_the_dpp_picks_no_copies_where_quality_alone_does(history_of, models):
    records = invented(8)
    text = "$ACME is a great buy, very bullish after strong earnings and revenue growth. Price target 48, stop loss 39"
    records += [tweet(text, "2025-01-03T15:00:00Z", author=str(number)) for number in range(30)]
    with history_of(records) as history:
        variety = evaluate_opinions(history, models, SETTINGS, 0, lambda *_: None)[-1]
    copies = {row[0]: float(row[1].split()[0]) for row in variety.rows}
    assert copies["Quality alone"] > copies["DPP-VAE"] == copies["Published top 10"] == 0


def test_posts_on_other_stocks_than_the_bars_say_so(history_of, models):
    records = [
        tweet("$ACME is a great buy, very bullish after strong earnings"),
        bar("GLBX", "2025-03-05", 10),
    ]
    with history_of(records) as history, pytest.raises(InputError, match=r"no post takes a side.*GLBX"):
        evaluate_opinions(history, models, SETTINGS, 0, lambda *_: None)
