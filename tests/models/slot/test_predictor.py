from datetime import date

import numpy as np
import pytest
import torch

from tickertide.errors import ModelError
from tickertide.models.slot.predictor import (
    CONFIG,
    FEATURES,
    INPUTS,
    Predictor,
    PredictorConfig,
    initial_weights,
)

WINDOWS = np.random.default_rng(1).standard_normal((7, 6, INPUTS), np.float32)


@pytest.fixture
def predictor():
    random = np.random.default_rng(0)
    config = PredictorConfig(window=6, hidden=8, seeds=3, slope=0.4, trained_until=date(2020, 1, 2))
    weights = {
        name: 0.4 * random.standard_normal(one.shape, np.float32)
        for name, one in initial_weights(config, 0).items()
    }
    return Predictor(config, weights | {"scale": 1 + random.random(INPUTS, np.float32)})


def test_each_seed_is_pytorchs_lstm_with_attention_on_arrays_and_on_tensors(predictor):
    weights, windows = (
        {name: torch.from_numpy(one) for name, one in predictor.weights.items()},
        torch.from_numpy(WINDOWS),
    )
    on_tensors = Predictor(predictor.config, weights)(windows)
    np.testing.assert_allclose(predictor(WINDOWS), on_tensors, atol=1e-5)
    for seed, scores in enumerate(on_tensors):

        def layer(name, x, seed=seed):
            return x @ weights[f"{name}.weight"][seed] + weights[f"{name}.bias"][seed]

        lstm = torch.nn.LSTM(FEATURES, 8, batch_first=True).requires_grad_(False)
        order = torch.arange(32).view(4, 8)[[0, 1, 3, 2]].flatten()  # PyTorch has the output gate last
        gates = weights["gates.weight"][seed].T[order]
        lstm.weight_ih_l0.copy_(gates[:, :FEATURES])
        lstm.weight_hh_l0.copy_(gates[:, FEATURES:])
        lstm.bias_ih_l0.copy_(weights["gates.bias"][seed, 0, order])
        lstm.bias_hh_l0.zero_()
        states, _ = lstm(layer("mix", windows / weights["scale"]))
        values = layer("transform", states).tanh()
        attended = (layer("query", values).softmax(1) * values).sum(1)
        torch.testing.assert_close(scores, layer("output", torch.cat([states[:, -1], attended], 1))[:, 0])


@pytest.mark.parametrize("some", [[5, 2], []])
def test_one_step_from_memory_scores_any_of_the_stocks(predictor, some):
    memory, some = predictor.remember(WINDOWS[:, :-1]), np.array(some, np.int64)
    np.testing.assert_allclose(
        predictor.score(memory.of(some), WINDOWS[some, -1]), predictor(WINDOWS)[:, some], atol=1e-6
    )


def test_a_wild_day_counts_as_no_more_than_a_large_one(predictor):
    windows = WINDOWS[[0, 0]]
    windows[:, -1, 4] = 20, 1e30
    np.testing.assert_allclose(*predictor(windows).T, atol=1e-6)


def test_it_loads_as_it_was_saved(predictor, tmp_path):
    predictor.save(tmp_path)
    loaded = Predictor.load(tmp_path)
    assert loaded.config == predictor.config
    assert np.array_equal(loaded.p_up(loaded(WINDOWS)), predictor.p_up(predictor(WINDOWS)))


def test_weights_that_do_not_fit_the_settings_are_refused(predictor, tmp_path):
    predictor.save(tmp_path)
    (tmp_path / CONFIG).write_text('{"hidden": 16}')
    with pytest.raises(ModelError, match="does not fit"):
        Predictor.load(tmp_path)
