import pytest

from tests.healthy import BARS, DAYS, TODAY, Healthy
from tests.markets import Run, bar, trading_days

BOUND = 0.005
SENT = BARS[TODAY]["AAPL"]
WHOLE = "open high low close adj_close"
TICKS = [
    *(
        (names, factor)
        for names in ("open high", "high", "high close", WHOLE)
        for factor in (1.2, 1.4, 7, 100)
    ),
    *((names, factor) for names in ("open low", "low", "low close", WHOLE) for factor in (0.8, 0.6, 1e-6)),
    *((name, factor) for name in ("open", "close", "adj_close") for factor in (0.3, 0.9, 1.1, 4)),
    ("adj_close", 0.97),
    ("adj_close", 100),
    ("close adj_close", 1.05),
    ("high low", 0.5),
]


@pytest.fixture(scope="module")
def healthy(models):
    return Healthy(models)


def times(record, names, factor):
    return "bars", record | {name: record[name] * factor for name in names.split()}


def statuses(sequel):
    return {sequel.signals[TODAY, kind, "AAPL"].status for kind in ("live", "close")}


def test_the_healthy_market_has_nothing_suspect_and_one_stock_holds_most_of_its_attention(healthy):
    assert {signal.status for signal in healthy.undisturbed.signals.values()} == {"ok"}
    assert healthy.undisturbed.signals[TODAY, "close", "AAPL"].attention > 0.5


@pytest.mark.parametrize(("names", "factor"), TICKS)
def test_a_bad_tick_is_flagged_and_moves_no_other_stock_that_day_or_later(healthy, names, factor):
    sequel = healthy.sequel(times(SENT, names, factor))
    assert statuses(sequel) <= {"suspect_bar", "price_jump"}
    assert healthy.shift(sequel, "AAPL") < BOUND
    assert {now.status for _, now in healthy.others(sequel, "AAPL")} == {"ok"}


@pytest.mark.parametrize(("names", "factor"), [("open high", 100), ("low", 0.7), (WHOLE, 1.3), (WHOLE, 0.01)])
def test_a_bad_revision_of_a_closed_day_moves_no_other_stock(healthy, names, factor):
    assert healthy.shift(healthy.sequel(times(BARS[DAYS[-6]]["AAPL"], names, factor)), "AAPL") < BOUND


@pytest.mark.parametrize("factor", [0.01, 0.7, 1.3, 100])
@pytest.mark.parametrize("minute", ["14:30", "17:00", "20:59"])
def test_a_bad_minute_moves_no_other_stock(healthy, minute, factor):
    def at(time, price):
        return bar("AAPL", f"{TODAY}T{time}:00Z", price, high=price, low=price, interval="1m")

    path = {"14:30": "open", "14:31": "open", "15:00": "low", "17:00": "close", "19:00": "high"}
    prices = {time: SENT[name] for time, name in (path | {"20:58": "close", "20:59": "close"}).items()}
    prices[minute] *= factor
    sequel = healthy.sequel(*(at(time, price) for time, price in prices.items()), without="AAPL")
    assert statuses(sequel) <= {"suspect_bar", "price_jump"}
    assert healthy.shift(sequel, "AAPL") < BOUND


@pytest.mark.parametrize("action", [{"dividend": 3}, {"dividend": 30}, {"dividend": 1e6}])
def test_a_dividend_that_the_prices_do_not_show_is_flagged_and_moves_no_other_stock(healthy, action):
    sequel = healthy.sequel(("bars", {"symbol": "AAPL", "time": str(TODAY), **action}))
    assert statuses(sequel) <= {"suspect_bar", "price_jump"}
    assert healthy.shift(sequel, "AAPL") < BOUND


@pytest.mark.parametrize("split", [0.1, 0.97, 1.03, 1.5, 100])
def test_a_split_that_the_prices_do_not_show_moves_no_other_stock(healthy, split):
    sequel = healthy.sequel(("bars", {"symbol": "AAPL", "time": str(TODAY), "split": split}))
    assert healthy.shift(sequel, "AAPL") < BOUND


def test_a_crash_of_the_whole_market_is_not_suspect_and_reaches_the_trends(models):
    run = Run(models).feed([("bars", one) for day in DAYS[:-1] for one in BARS[day].values()])
    fallen = [times(one, "low close adj_close", 0.88) for one in BARS[DAYS[-1]].values()]
    assert {signal.status for signal in run.feed(fallen).close(DAYS[-1]).values()} == {"ok"}
    inputs = run.closes[-1].windows.inputs[:, -1]
    assert inputs[0, 11:22] == pytest.approx(inputs[:, :11].mean(0), abs=1e-6)


@pytest.mark.parametrize("name", ["open", "close"])
def test_a_price_outside_its_bar_is_suspect_even_in_a_crash(models, name):
    run = Run(models).feed([("bars", one) for day in DAYS[:-1] for one in BARS[day].values()])
    fallen = {symbol: times(one, "low close adj_close", 0.8) for symbol, one in BARS[DAYS[-1]].items()}
    fallen["AAPL"][1][name] = fallen["AAPL"][1]["high"] * 1.05
    assert run.feed(list(fallen.values())).close(DAYS[-1])["AAPL"].status == "suspect_bar"


def test_a_surprise_that_the_next_bar_confirms_enters_the_trends(models):
    days = trading_days(45)
    run = Run(models).feed([bar("AAPL", day, 100 if day < days[-2] else 80) for day in days])
    run.close(days[-1])
    assert [signal.status for signal in run.signals[-2:]] == ["suspect_bar", "ok"]
    before, after = (closed.windows.inputs[0, -1] for closed in run.closes[-2:])
    assert (before[3], before[11 + 3]) == pytest.approx((-0.2, 0), abs=1e-6)
    assert after[11:22] == pytest.approx(after[:11], abs=1e-6)


def test_a_bar_that_is_far_out_stays_suspect_while_the_window_holds_it(models):
    days, window = trading_days(60), models.predictor.config.window
    run = Run(models).feed([bar("A", day, 100, high=10_100 if day == days[45] else 101) for day in days])
    run.close(days[-1])
    assert [one.status for one in run.signals[44:]] == ["ok"] + ["suspect_bar"] * window + ["ok"] * (
        15 - window
    )


def test_after_late_history_the_close_does_not_depend_on_when_live_signals_were_asked_for(models):
    def close(is_asked):
        run = Run(models)
        run.close(DAYS[-2])
        run.feed([("bars", one) for day in DAYS[:-1] for one in BARS[day].values()])
        run.feed([times(BARS[DAYS[-2]]["AAPL"], WHOLE, 0.8), ("bars", BARS[DAYS[-1]]["GE"])])
        if is_asked:
            run.live()
        return run.feed([times(BARS[DAYS[-1]]["AAPL"], WHOLE, 0.8)]).close(DAYS[-1])

    assert close(True) == close(False)


@pytest.mark.parametrize(("close", "status"), [(115, "ok"), (140, "suspect_bar")])
def test_a_wild_stock_may_swing_further_before_it_is_suspect_but_not_in_the_trends(models, close, status):
    days = trading_days(45)
    run = Run(models).feed([bar("A", day, 100, high=105, low=95) for day in days[:-1]])
    assert run.feed([bar("A", days[-1], close, open=100, low=100)]).close(days[-1])["A"].status == status
    assert run.closes[-1].windows.inputs[0, -1, 11 + 3] < 0.12
