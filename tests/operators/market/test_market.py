import random
import zlib
from itertools import islice, product
from string import ascii_uppercase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.comparing import assert_same_closes, plain
from tests.markets import NOW, Run, bar, micros, news, price_history, records_of, trading_days, tweet
from tickertide import limits
from tickertide.errors import StateError
from tickertide.operators.annotate import annotator
from tickertide.operators.decoding import decode
from tickertide.operators.market.crowd import day as crowd_day
from tickertide.operators.market.direction import day as direction_day
from tickertide.operators.market.live_marks import due_mark
from tickertide.operators.market.market import Market
from tickertide.operators.market.state import MarketState
from tickertide.operators.trading_days import MINUTE, NO_DAY, to_date
from tickertide.records import SOURCES
from tickertide.streams.invented.market import invented_days
from tickertide.streams.worker.journal import JOURNAL
from tickertide.streams.worker.snapshots import SNAPSHOT, Snapshot

DAYS = list(invented_days(3, stocks=5, days=44, tweets=12))


def in_order(models, days):
    run = Run(models)
    for day in days:
        run.feed(records_of(day)).close(day.day)
    return run


@pytest.fixture(scope="module")
def expected(models):
    return in_order(models, DAYS)


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), partitions=st.tuples(*[st.integers(1, 3)] * 3))
def test_closes_do_not_depend_on_batches_partitions_duplicates_or_crashes(models, expected, seed, partitions):
    dice, run = random.Random(seed), Run(models, partitions)
    lanes = {(source, number): [] for source in SOURCES for number in range(run.partitions[source])}
    sent = duplicates = 0
    for day in DAYS:
        records = records_of(day)
        repeats = [one for one in records if one[0] != "bars" and dice.random() < 0.1]
        sent, duplicates = sent + len(records + repeats), duplicates + len(repeats)
        for source, record in dice.sample(records + repeats, len(records + repeats)):
            key = record.symbol if source == "bars" else str(dice.random())
            lanes[source, zlib.crc32(key.encode()) % run.partitions[source]].append((source, record))
        for (source, _), lane in lanes.items():
            lane += [(source, {"mark": day.day})] * (dice.random() < 0.7 or day is DAYS[-1])
    waiting = [run.numbered(lane, number) for (_, number), lane in lanes.items()]

    journal, read = [], [0] * len(waiting)
    while unfinished := [lane for lane, records in enumerate(waiting) if read[lane] < len(records)]:
        fetch = []
        for lane in dice.sample(unfinished, dice.randint(1, len(unfinished))):
            count = dice.choice([1, 7, 150])
            fetch += waiting[lane][read[lane] : read[lane] + count]
            crashed = dice.random() < 0.1  # the next annotator starts again from an earlier commit
            read[lane] = dice.randint(max(0, read[lane] - 20), read[lane]) if crashed else read[lane] + count
        batch, cut = run.annotator(fetch).batch, dice.randint(0, len(fetch))
        journal += [JOURNAL.encode(batch.part(0, cut)), JOURNAL.encode(batch.part(cut, len(fetch)))]

    saved, offset = SNAPSHOT.encode(Snapshot(0, run.market.state)), 0
    while offset < len(journal):
        run.fold(JOURNAL.decode(journal[offset]))
        offset += 1
        if dice.random() < 0.2:
            run.live()
            run.market.live_opinions("")
        if dice.random() < 0.2:
            saved = SNAPSHOT.encode(Snapshot(offset, run.market.state))
        if dice.random() < 0.1:  # the market's owner crashes
            snapshot = SNAPSHOT.decode(saved)
            run.market, offset = Market(models, snapshot.market), snapshot.offset

    assert_same_closes(plain(run.signals), plain(expected.signals))
    assert_same_closes(plain(run.opinions), plain(expected.opinions))
    counts = [run.counts(source) for source in SOURCES]
    assert sum(one.get("duplicate", 0) for one in counts) == duplicates
    assert sum(one["applied"] for one in counts) == sent - duplicates


def test_past_the_caps_closes_still_do_not_depend_on_order(models, monkeypatch):
    monkeypatch.setattr(crowd_day, "MENTIONS_A_STOCK", 64)
    monkeypatch.setattr(crowd_day, "MENTIONS_A_DAY", 200)
    monkeypatch.setattr(direction_day, "EMBEDDINGS_A_DAY", 50)
    [day] = invented_days(5, stocks=5, days=1, tweets=1500)
    whole, pieces = in_order(models, [day]), Run(models)
    records = records_of(day)[::-1]
    for start in range(0, len(records), 100):
        [state] = pieces.feed(records[start : start + 100]).market.state.days.values()
        state.crowd.voices.trim(), state.direction.tweets.trim(), pieces.live()
        assert state.crowd.voices.size <= 200 and state.direction.tweets.size <= 50
    signals = pieces.close(day.day)
    assert_same_closes(plain(pieces.signals), plain(whole.signals))
    about = [one for one in day.tweets if "$ACME" in one.text]
    assert signals["ACME"].posts == len(about)
    assert signals["ACME"].authors == pytest.approx(len({one.author for one in about}), rel=0.4)


@pytest.mark.parametrize(
    "later", [[], list(invented_days(4, stocks=7, days=44, tweets=30))[41:]], ids=["removed", "changed"]
)
def test_later_input_leaves_every_earlier_signal_unchanged(models, expected, later):
    run = Run(models).feed([record for day in DAYS[:41] + later for record in records_of(day)])
    run.close(DAYS[-1].day)
    earlier = [[one for one in side.signals if one.day <= DAYS[40].day] for side in (run, expected)]
    assert earlier[0] == earlier[1]
    assert earlier[0][-1].p_up is not None and earlier[0][-1].buzz_z is not None


def test_post_after_the_close_counts_for_the_next_day(models):
    run = Run(models).feed([tweet("$A", "2025-03-04T21:00:00Z"), tweet("$A $a", "2025-03-04T16:00:01-05:00")])
    assert (run.close()["A"].posts, run.close("2025-03-05")["A"].posts) == (1, 1)


def test_an_id_counts_once_on_its_day_and_the_next_and_by_source(models):
    first = tweet("$A", id="1")
    item = ("news", news("A", ["A"])[1] | {"id": "1"})
    run = Run(models).feed([first, first, item]).feed([tweet("$A edited", id="1")])
    signal = run.close()["A"]
    run.feed([tweet("$A", "2025-03-05T15:00:00Z", id="1"), tweet("$A", "2025-03-07T15:00:00Z", id="1")])
    assert (signal.posts, signal.news) == (1, 1)
    assert run.counts() == {"applied": 2, "duplicate": 3}


@pytest.mark.parametrize("ids", [["100", "101"], ["10000000", "10013000"]])
def test_no_news_item_is_taken_for_a_tweet_whose_id_differs_by_the_hashs_seed(models, ids):
    items = [("news", news("A rises", ["A"])[1] | {"id": one}) for one in ids]
    signal = Run(models).feed([*(tweet("$A", id=one) for one in ids), *items]).close()["A"]
    assert (signal.posts, signal.news) == (len(ids), len(ids))


def test_a_post_is_late_exactly_when_it_follows_its_own_partitions_mark(models):
    run = Run(models, (2, 1, 1)).feed([("tweets", {"mark": "2025-03-04"}), tweet("$A late")])
    run.feed([tweet("$A on time")], partition=1)
    assert run.close()["A"].posts == 1
    assert run.counts() == {"applied": 1, "late": 1}


def test_a_silent_partition_holds_the_close_but_not_the_live_signals(models):
    run = Run(models, (2, 1, 1)).feed(
        [tweet("$A"), *((source, {"mark": "2025-03-04"}) for source in SOURCES)]
    )
    assert run.signals == []
    assert run.live()["A"].posts == 1
    assert run.feed([("tweets", {"mark": "2025-03-04"})], partition=1).signals[0].posts == 1


@pytest.mark.parametrize("others_first", [False, True])
def test_a_bar_after_its_mark_changes_later_signals_only_however_partitions_race(models, others_first):
    history, mark = price_history(["A"], last="2025-03-04"), {"mark": "2025-03-04"}
    late = [("bars", mark), bar("A", "2025-03-04", 120)]
    others = [("tweets", mark), ("news", mark)]
    run = Run(models).feed(history)
    for records in (others, late) if others_first else (late, others):
        run.feed(records)
    assert run.signals[-1].price == history[-1][1]["close"]
    assert run.feed([tweet("$A", "2025-03-05T15:00:00Z")]).live()["A"].price == 120


def test_only_the_watchlist_gets_signals_and_every_record_is_counted(models):
    run = Run(models, watchlist=frozenset("A")).feed([tweet("$A $B"), tweet("$B"), bar("B", "2025-03-04", 5)])
    assert list(run.close()) == ["A"]
    assert (run.counts(), run.counts("bars")) == ({"applied": 2}, {"applied": 1})


def test_records_past_the_limits_are_rejected_and_priced_stocks_keep_their_room(models, monkeypatch):
    monkeypatch.setattr(limits, "SYMBOLS_A_DAY", 3)
    monkeypatch.setattr(limits, "PRICED_SYMBOLS", 2)
    many = " ".join(f"${first}{second}" for first in "ABC" for second in "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    run = Run(models).feed([bar(symbol, "2025-03-03", 5) for symbol in ("PPP", "Q", "R")])
    run.feed(
        [tweet(f"${symbol}") for symbol in ("ZZA", "ZZB", "ZZC", "ZZD", "PPP", "ZZA")]
        + [tweet(many), tweet("$A " * 300), tweet("$A" + " 5," * 200)]
    )
    assert {symbol: signal.posts for symbol, signal in run.close().items()} == {
        "ZZA": 2,
        "ZZB": 1,
        "ZZC": 1,
        "PPP": 1,
    }
    assert (run.counts(), run.counts("bars")) == (
        {"applied": 5, "rejected": 4},
        {"applied": 2, "rejected": 1},
    )
    assert len(run.rejects) == 5 and all("limit" in reason for reason in run.rejects)


def test_a_record_that_trips_a_fault_is_rejected_alone(models, monkeypatch, caplog):
    run, embed = Run(models), models.embedder.embed

    def faulty(texts, *more):
        assert "$A boom" not in texts
        return embed(texts, *more)

    monkeypatch.setattr(models.embedder, "embed", faulty)
    assert run.feed([tweet("$A one"), tweet("$A boom"), tweet("$A two")]).close()["A"].posts == 2
    assert run.counts() == {"applied": 2, "rejected": 1}
    assert "Traceback" in caplog.text and "in faulty" in caplog.text


@pytest.mark.parametrize(
    ("hits", "record"),
    [
        (lambda one: getattr(one, "source", "") == "news", news("A rises", ["A"])),
        (
            lambda one: "\n" in getattr(one, "text", ""),
            ("news", news("A", ["A"])[1] | {"summary": "It rose"}),
        ),
        (lambda one: getattr(one, "author", None), tweet("$A", author="7")),
        (lambda one: getattr(one, "minute", -1) >= 0, bar("A", "2025-03-04T15:00:00Z", 5, interval="1m")),
        (lambda one: hasattr(one, "mark"), ("bars", {"mark": "2025-03-03"})),
    ],
    ids=["news", "summaries", "authors", "minutes", "marks"],
)
def test_a_fault_that_hits_a_whole_kind_of_record_rejects_none(models, monkeypatch, hits, record):
    monkeypatch.setattr(annotator, "decode", lambda *given: 1 / 0 if hits(one := decode(*given)) else one)
    run = Run(models)
    with pytest.raises(ZeroDivisionError):
        run.feed([tweet("$A"), record])
    assert not run.rejects and not any(map(run.counts, SOURCES))


def test_a_fault_that_hits_one_record_after_another_stops_the_run(models, monkeypatch):
    monkeypatch.setattr(annotator, "decode", lambda *given: 1 / 0 if b"boom" in given[1] else decode(*given))
    run = Run(models)
    for text in ("boom", "boom", "fine", "boom", "boom"):
        run.feed([news(text, ["A"]), tweet("$A")])
    with pytest.raises(ZeroDivisionError):
        run.feed([news("boom", ["A"]), tweet("$A")])
    assert run.counts("news") == {"applied": 1, "rejected": 4}


def test_a_fault_of_the_machine_rejects_no_record(models, monkeypatch):
    monkeypatch.setattr(models.embedder, "embed", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Run(models).feed([tweet("$A")])


def test_another_models_state_is_refused(models):
    with pytest.raises(StateError, match="made with model other"):
        Market(models, MarketState("other"))


def test_the_worker_marks_a_live_day_after_its_grace_and_history_only_for_live_records(models):
    def due(run, time, settled=False):
        day = due_mark(run.market.state, micros(time), 20 * MINUTE, history_settled=settled)
        return day != NO_DAY and str(to_date(day))

    run = Run(models).feed(price_history(["A"], 5, last="2025-02-20"), received=NOW)
    assert not due(run, "2025-03-04T15:00:00Z", settled=True)
    run.feed([tweet("$A")], received=micros("2025-03-04T15:00:01Z"))
    assert not due(run, "2025-03-04T21:19:00Z")
    assert due(run, "2025-03-04T21:19:00Z", settled=True) == "2025-03-03"
    assert not due(run, "2025-03-05T12:00:00Z")
    assert due(run, "2025-03-04T21:21:00Z") == due(run, "2025-04-01T12:00:00Z", settled=True) == "2025-03-04"


def test_old_dated_posts_neither_close_history_nor_keep_today_from_its_calls(models):
    run, now = Run(models).feed(price_history(["A"], last="2025-02-14")), micros("2025-03-04T15:00:01Z")
    run.close("2025-02-14")
    strays = [tweet("$A", f"2025-03-03T15:00:0{second}Z") for second in range(3)]
    run.feed(strays).feed([tweet("$A"), bar("A", "2025-03-04T14:59:00Z", 101, interval="1m")], received=now)
    assert run.live()["A"].price == 101

    empty = Run(models).feed([tweet("$A", f"{day}T15:00:00Z") for day in trading_days(30)])
    empty.feed([tweet("$A")], received=now)
    assert due_mark(empty.market.state, now, 20 * MINUTE, history_settled=True) == NO_DAY


def test_a_mark_is_refused_until_its_day_has_ended(models):
    run, mark = Run(models), ("tweets", {"mark": "2025-03-04"})
    run.feed([mark, tweet("$A", "2025-03-04T20:57:00Z")], received=micros("2025-03-04T20:57:00Z"))
    run.feed([mark, tweet("$A")], received=micros("2025-03-04T21:00:01Z"))
    assert run.counts() == {"applied": 1, "rejected": 1, "late": 1}


@pytest.mark.parametrize(
    "author", [lambda _: "one", str, lambda _: None], ids=["one account", "many", "unsigned"]
)
def test_junk_cashtags_leave_room_for_other_posts(models, author):
    junk = ("$Z" + "".join(letters) for letters in product(ascii_uppercase, repeat=4))
    run = Run(models).feed([bar("ACME", "2025-03-04", 5)])
    run.feed([tweet(" ".join(islice(junk, 32)), author=author(number)) for number in range(626)])
    run.feed([tweet(one, author="one") for one in islice(junk, 100)])
    signals = run.feed([tweet("$ACME and $SPY rally", author="honest")]).close()
    assert signals["ACME"].posts == signals["SPY"].posts == 1
    assert len(signals) == 10_000 + 32 + 2 and sum(run.counts().values()) == 727


@pytest.mark.parametrize(
    ("author", "admitted"),
    [(lambda _: "one", 132), (lambda number: str(number // 10), 200), (lambda _: None, 200)],
    ids=["one account", "many", "unsigned"],
)
def test_listed_companies_have_room_whatever_junk_has_taken(models, monkeypatch, author, admitted):
    monkeypatch.setattr(limits, "SYMBOLS_A_DAY", 200)
    junk = ("$ZZ" + "".join(letters) for letters in product(ascii_uppercase, repeat=3))
    run = Run(models).feed([tweet(" ".join(islice(junk, 3)), author=author(number)) for number in range(100)])
    rejects = len(run.rejects)
    run.feed([tweet("$NVDA rally"), tweet("$AAPL $MSFT $AMZN $META $BRK-A rally"), news("Up", ["TSLA"])])
    signals = run.close()
    honest = {symbol: (one.posts, one.news) for symbol, one in signals.items() if symbol[:2] != "ZZ"}
    assert honest == dict.fromkeys(["NVDA", "AAPL", "MSFT", "AMZN", "META", "BRK.A"], (1, 0)) | {
        "TSLA": (0, 1)
    }
    assert len(run.rejects) == rejects > 0 and len(signals) == admitted + len(honest)


def test_a_post_counts_for_the_stocks_that_have_room(models, monkeypatch):
    monkeypatch.setattr(limits, "SYMBOLS_A_DAY", 2)
    run = Run(models).feed([bar("ACME", "2025-03-04", 5), tweet("$ZA"), tweet("$ZB"), tweet("$ACME $ZC")])
    assert {symbol: one.posts for symbol, one in run.close().items()} == {"ACME": 1, "ZA": 1, "ZB": 1}
    assert run.counts() == {"applied": 3} and len(run.rejects) == 1


def test_rows_of_a_topic_that_was_made_again_count_beside_the_last_of_the_old_one(models):
    run = Run(models)

    def fold(topic, *offsets):
        records = run.numbered([tweet("$A") for _ in offsets])
        for record, offset in zip(records, offsets, strict=True):
            record.offset = offset
        batch = run.annotator(records).batch
        batch.topics = (topic, "", "")
        run.fold(batch)

    fold("old", 0, 1), fold("new", 0, 1, 2), fold("old", 1, 2), fold("new", 2, 3)
    run.offsets["tweets", 0] = 4
    assert run.close()["A"].posts == 7
