"""`train slot` and `evaluate` on the invented market, whose moods do carry into the next day."""

import asyncio
import re
from datetime import date

import msgspec
import numpy as np
import pytest
from typer.testing import CliRunner

from tests.markets import bar, price_history, records_of, tweet
from tickertide.cli.main import app
from tickertide.errors import BrokerError, InputError
from tickertide.evaluation.report import Report
from tickertide.evaluation.tables import Table
from tickertide.models.folder import open_model
from tickertide.models.slot.embedder import Embedder
from tickertide.models.slot.predictor import Predictor
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.trading_days import to_day
from tickertide.records import Bar, Tweet
from tickertide.settings import EngineSettings
from tickertide.streams.invented.market import invented_days, write_invented
from tickertide.streams.kafka.retained import copy_retained
from tickertide.streams.kafka.sender import sending
from tickertide.streams.replay import Replay
from tickertide.training.slot import masked_tweets, predictor, stock_days
from tickertide.training.slot.recipe import train_slot

UNTIL = date(2025, 5, 15)
DAYS = list(invented_days(3, days=135, tweets=12))
TRAINED_ON = ["ACME", "GLBX", "HOOL", "INIT", "SOYL", "TYRL", "VNDL", "WNKA"]


def quiet(*_):
    pass


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def row(output, title, name):
    table = output.split(f"## {title}")[1].split("##")[0]
    line = next(line for line in table.splitlines() if line.startswith(f"| {name} "))
    return [cell.strip() for cell in line.split("|")[2:-1]]


@pytest.fixture(scope="module", autouse=True)
def brief_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(predictor, "FEWEST_STEPS", 15)
        yield


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    paths = write_invented(iter(DAYS), tmp_path_factory.mktemp("market"))
    return ["--tweets", paths["tweets"], "--bars", paths["bars"]]


@pytest.fixture(scope="module")
def model(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    run("train", "slot", *files, "--symbols", ",".join(TRAINED_ON), "--until", UNTIL, "--out", out)
    return out


@pytest.fixture(scope="module")
def evaluated(files, model, tmp_path_factory):
    page = tmp_path_factory.mktemp("report") / "report.html"
    return run("evaluate", "direction", *files, "--model", model, "--report", page), page.read_text()


def test_the_model_records_its_last_day_and_its_stocks(model):
    assert Predictor.load(model / "slot").config.trained_until == UNTIL
    assert Embedder(model / "slot").symbols == TRAINED_ON


def test_a_renamed_stock_is_learned_as_one_under_both_symbols(tmp_path):
    def renamed(day):
        text = msgspec.json.encode([day.tweets, day.bars]).replace(b"ACME", b"ROAD")
        tweets, bars = msgspec.json.decode(text, type=tuple[list[Tweet], list[Bar]])
        return day._replace(tweets=tweets, bars=bars)

    paths = write_invented(iter([*DAYS[:70], *map(renamed, DAYS[70:90])]), tmp_path)
    with paths["bars"].open("a") as bars:
        bars.write(f'{{"symbol":"ACME","time":"{DAYS[70].day}","renamed":"ROAD"}}\n')
    run("train", "slot", "--tweets", paths["tweets"], "--bars", paths["bars"], "--out", tmp_path / "model")
    embedder = Embedder(tmp_path / "model/slot")
    rows = dict(zip(embedder.symbols, embedder.stocks.tolist(), strict=True))
    assert rows["ACME"] == rows["ROAD"] != rows["GLBX"]


def test_the_topics_up_to_that_day_give_the_very_same_model(model, cluster, tmp_path):
    """So nothing after --until reaches the vocabulary, the embeddings, the weights or the calibration."""

    async def send():
        async with sending(cluster) as sender:
            for source in ("tweets", "bars"):
                records = [one for day in DAYS if day.day <= UNTIL for one in getattr(day, source)]
                values = [msgspec.json.format(msgspec.json.encode(one)) for one in records]
                await sender.send(
                    source, [(value, value) for value in [b"\xff", b'{"mark":"2025-01-02"}', *values]]
                )

    asyncio.run(send())
    kafka = ["--topics", "--broker", cluster.broker, "--prefix", cluster.prefix]
    run("train", "slot", *kafka, "--symbols", ",".join(TRAINED_ON), "--out", tmp_path)
    assert open_model(tmp_path).id == open_model(model).id


def test_topics_that_are_not_there_say_so(cluster, tmp_path):
    with pytest.raises(BrokerError, match=f"no topic {cluster.prefix}bars"):
        asyncio.run(copy_retained(cluster, ("tweets", "bars"), tmp_path, quiet))


def test_replays_own_signals_score_as_the_evaluation_says(files, model, evaluated, tmp_path):
    run("replay", *files, "--model", model, "--out", tmp_path)
    output = run(
        "evaluate", "signals", tmp_path / "signals.jsonl", *files[2:], "--report", tmp_path / "r.html"
    )
    assert "Left out: 540 of days that the model was trained on" in output
    for title in ("By the paper's protocol", "All days", "Long-short return"):
        theirs = row(output, title, "Signals")
        assert row(evaluated[0], title, "SLOT")[: len(theirs)] == theirs
    assert "2025-05-19 to " in evaluated[0]


def test_the_evaluation_finds_the_pattern_and_the_stocks_that_were_left_out(evaluated):
    output, _ = evaluated
    assert float(row(output, "All days", "SLOT")[2].split()[0]) > 0.1
    count, _, top1, *_ = row(output, "Naming the masked stock", "Never trained on")
    assert (count, float(top1) > 30) == ("2", True)
    assert row(output, "By quarter", "2025 Q3")[1] == "SLOT"


def test_the_report_stands_alone_with_every_table_and_plot(evaluated):
    output, page = evaluated
    assert page.count("<table>") == output.count("\n## ") == 6
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 4


def test_text_stays_text_in_the_report():
    markup = "<script>alert(1)</script>"
    assert "<script" not in Report(markup, [markup], [Table(markup, markup, [markup], [[markup]])]).html()


def test_a_model_from_other_days_is_scored_without_baselines(files):
    output = run("evaluate", "direction", *files)
    assert "too few of those days" in output
    assert float(row(output, "All days", "SLOT")[1].split()[0]) == pytest.approx(0.25, abs=0.01)


def test_days_that_the_model_learned_from_cannot_be_scored(files, model):
    with pytest.raises(InputError, match="can be scored run from 2025-05-19"):
        run("evaluate", "direction", *files, "--model", model, "--test-until", UNTIL)


TWEETS = [one for day in DAYS[:60] for one in records_of(day) if one[0] == "tweets"]
BARS = [one for day in DAYS[:60] for one in records_of(day) if one[0] == "bars"]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (TWEETS, "no --bars"),
        (BARS, "no --tweets"),
        (
            TWEETS + price_history(["ACME"], last="2024-06-03"),
            "tweets run from 2025-01-02.*bars from 2024-04-01",
        ),
        (TWEETS + [bar("ELSE", day.day, 10) for day in DAYS], "bars are of ELSE, and the tweets name ACME"),
        ([tweet("$ACME $GLBX", f"{day.day}T15:00:00Z") for day in DAYS] + BARS, "the tweets name ACME|GLBX"),
        (TWEETS + BARS[:300], "two months before"),
    ],
)
def test_missing_or_mismatched_data_says_what_is_missing(history_of, tmp_path, records, message):
    with history_of(records) as history, pytest.raises(InputError, match=message):
        train_slot(history, EngineSettings(), tmp_path, until=None, seed=0, progress=quiet)
    assert not list(tmp_path.iterdir())


def test_a_large_history_is_thinned_to_fit(history_of, models, monkeypatch):
    monkeypatch.setattr(masked_tweets, "MOST_CHARACTERS", 30_000)
    monkeypatch.setattr(stock_days, "MOST_STOCK_DAYS", 150)
    last = to_day(DAYS[59].day)
    with history_of(TWEETS + BARS) as history:
        texts = masked_tweets.read_tweets(history, MentionFinder(), last, quiet).spans
        closed = stock_days.closes(Replay(history, models, EngineSettings(), quiet), last)
        kept = stock_days.collect_stock_days(closed, 0, last)
    assert 50 < len(texts) < 250
    assert 0 < len(kept) <= 150
    assert set(np.unique(kept.symbols, return_counts=True)[1]) == {21}  # a stock is kept on all days or none
