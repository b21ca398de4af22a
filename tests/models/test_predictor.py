from datetime import date

import pytest
import torch

from tickertide.models.predictor import FEATURES, INPUTS, Predictor, PredictorConfig


@pytest.fixture
def predictor():
    torch.manual_seed(0)
    made = Predictor(PredictorConfig(window=6, hidden=8, seeds=3, slope=0.4, trained_until=date(2020, 1, 2)))
    for parameter in made.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    made.scale.uniform_(1, 2)
    return made.requires_grad_(False)


def test_each_seed_is_pytorchs_lstm_with_attention_over_its_states(predictor):
    windows = torch.randn(7, 6, INPUTS)
    for seed, scores in enumerate(predictor(windows)):

        def layer(linear, x, seed=seed):
            return x @ linear.weight[seed] + linear.bias[seed]

        lstm = torch.nn.LSTM(FEATURES, 8, batch_first=True).requires_grad_(False)
        order = torch.arange(32).view(4, 8)[[0, 1, 3, 2]].flatten()  # PyTorch has the output gate last
        weights = predictor.gates.weight[seed].T[order]
        lstm.weight_ih_l0.copy_(weights[:, :FEATURES])
        lstm.weight_hh_l0.copy_(weights[:, FEATURES:])
        lstm.bias_ih_l0.copy_(predictor.gates.bias[seed, 0, order])
        lstm.bias_hh_l0.zero_()
        states, _ = lstm(layer(predictor.mix, windows / predictor.scale))
        values = layer(predictor.transform, states).tanh()
        attended = (layer(predictor.query, values).softmax(1) * values).sum(1)
        torch.testing.assert_close(
            scores, layer(predictor.output, torch.cat([states[:, -1], attended], 1))[:, 0]
        )


def test_one_step_from_memory_scores_any_of_the_stocks(predictor):
    windows, some = torch.randn(7, 6, INPUTS), torch.tensor([5, 2])
    memory = predictor.remember(windows[:, :-1])
    torch.testing.assert_close(
        predictor.score(memory.of(some), windows[some, -1]), predictor(windows)[:, some]
    )


def test_a_wild_day_counts_as_no_more_than_a_large_one(predictor):
    windows = torch.randn(1, 6, INPUTS).repeat(2, 1, 1)
    windows[:, -1, 4] = torch.tensor([20, 1e30])
    torch.testing.assert_close(*predictor(windows).T)


def test_it_loads_as_it_was_saved(predictor, tmp_path):
    predictor.save(tmp_path)
    loaded, windows = Predictor.load(tmp_path), torch.randn(4, 6, INPUTS)
    assert loaded.config == predictor.config
    assert torch.equal(loaded.p_up(loaded(windows)), predictor.p_up(predictor(windows)))
