"""How relevance reaches annotations and signals."""

import msgspec
import numpy as np
import pytest

from tests.markets import Run, news, tweet
from tickertide import Engine
from tickertide.operators.annotate.annotator import Annotator
from tickertide.records import Mention

UPGRADE = "Morgan Stanley upgrades AMD to Overweight on very strong demand, price target $200"


def test_a_broker_is_counted_but_weighs_little_and_has_no_opinion_or_level(models):
    run = Run(models)
    prepared = run.annotator(run.numbered([news(UPGRADE, None)]))
    broker, subject = (mention.relevance for mention in prepared.annotations[0].mentions)
    run.fold(prepared.batch)
    signals = run.close()
    assert signals["MS"].news == signals["AMD"].news == 1
    total = max(broker + subject, 1)
    assert (signals["MS"].buzz, signals["AMD"].buzz) == pytest.approx(
        (broker / total, subject / total), abs=1e-3
    )
    assert signals["MS"].buzz < 0.2 and signals["MS"].levels is None
    assert {opinion.about for opinion in run.opinions} == {"AMD"}


def test_a_sole_tag_that_the_text_does_not_name_is_no_opinion(models):
    run = Run(models).feed([news("Sales of the new iPhone soar to a record on very strong demand", ["AAPL"])])
    assert run.close()["AAPL"].buzz == pytest.approx(0.4)
    assert not run.opinions


def test_cashtags_share_a_post_evenly_and_listed_names_change_nothing_in_a_tweet(models):
    records = Run(models).numbered([tweet("$AAPL $MSFT $F: Apple beats, says Goldman")])
    listed, plain = (Annotator(models, None, {}, (1, 1, 1), company_list=on)(records) for on in (True, False))
    assert listed.batch.mentions["voice"]["share"].tolist() == [np.float32(1 / 3)] * 3
    assert listed.annotations == plain.annotations
    np.testing.assert_array_equal(listed.batch.embeddings, plain.batch.embeddings)


def test_the_engine_takes_the_settings():
    post = {
        "id": "1",
        "time": "2025-03-04T15:00:02Z",
        "text": "bought GME",
        "headline": "Pfizer cuts guidance",
    }

    def symbols(**settings):
        annotations = Engine(device="cpu", **settings).feed(tweets=[post], news=[post]).annotations
        return [[mention.symbol for mention in one.mentions] for one in annotations]

    assert symbols(names_in_tweets=True) == [["GME"], ["PFE"]]
    assert symbols(company_list=False) == [[], []]


def test_a_stored_mention_without_relevance_has_all_of_it():
    stored = b'{"symbol":"A","sentiment":"neutral",'
    stored += b'"probabilities":{"positive":0,"neutral":1,"negative":0},"numerals":[]}'
    assert msgspec.json.encode(msgspec.json.decode(stored, type=Mention)).endswith(b'"relevance":1.0}')
