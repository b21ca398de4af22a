from types import SimpleNamespace

from tickertide.operators.annotate.slicing import light_runs


def runs_of(texts):
    records = [SimpleNamespace(value=text.encode()) for text in texts]
    runs = list(light_runs(records))
    assert [record for run in runs for record in run] == records
    return list(map(len, runs))


def test_plain_tweets_go_in_one_run_and_none_in_none():
    assert runs_of(f"$A {'up ' * 60}{n}" for n in range(2000)) == [2000]
    assert runs_of([]) == []


def test_long_or_crowded_posts_go_a_few_at_a_time():
    assert max(runs_of(f"{'word ' * 6000}{n}" for n in range(200))) < 40
    assert max(runs_of(f"{'$AB ' * 64}{'1 ' * 128}{n}" for n in range(2000))) < 130


def test_repeats_stay_together():
    assert runs_of(["a" * 400_000] * 5 + ["b"]) == [5, 1]
