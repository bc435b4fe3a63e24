import json

import numpy as np
import pytest
from llamas import write_checkpoint

import sfumato
from sfumato.api.generating.sampling import Sampling

SHARES = np.array([0.1, 0.4, 0.05, 0.25, 0.2])
PROMPT = [3, 1, 4]


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "weights"),
    [
        (1, 0, 1, SHARES),
        (0.5, 0, 1, SHARES**2),
        (1e-300, 0, 1, [0, 1, 0, 0, 0]),
        (1, 2, 1, [0, 0.4, 0, 0.25, 0]),
        (1, 0, 0.7, [0, 0.4, 0, 0.25, 0.2]),
        (1, 0, 0, [0, 1, 0, 0, 0]),
        (1, 3, 0.7, [0, 0.4, 0, 0.25, 0]),
    ],
)
def test_probabilities(temperature, top_k, top_p, weights):
    found = Sampling(temperature, top_k, top_p, 0).probabilities(np.log(SHARES))
    np.testing.assert_allclose(found, np.divide(weights, np.sum(weights)))


def test_draws_follow_the_probabilities_and_never_take_a_banned_token():
    sampling = Sampling(1, 0, 1, seed=0)
    (generator,) = sampling.generators([PROMPT])
    scores = np.append(np.log(SHARES), -np.inf)
    counts = np.bincount([sampling.draw(scores, generator) for _ in range(4000)], minlength=6)
    np.testing.assert_allclose(counts[:5] / 4000, SHARES, atol=0.025)
    assert counts[5] == 0


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    write_checkpoint(folder, num_hidden_layers=1)
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": True, "top_k": 40}))
    return sfumato.compile(folder)


def tokens(program, prompt=PROMPT, **settings):
    return sfumato.generate(program, prompt, 6, check=False, **settings).token_ids


def test_decoding_is_greedy_unless_the_user_asks(program):
    greedy = tokens(program)
    assert tokens(program, temperature=0, seed=3) == tokens(program, top_k=1) == greedy
    assert tokens(program, temperature=9, seed=3) != greedy


def test_a_seed_gives_the_same_tokens_in_any_batch(program):
    alone = tokens(program, temperature=9, seed=1)
    _, first, repeat = tokens(program, [[7, 7], PROMPT, PROMPT], temperature=9, seed=1)
    assert alone == first != repeat
    assert tokens(program, temperature=9, seed=2) != alone


def test_a_new_seed_is_reported_with_the_checkpoints_own_settings(program):
    generation = sfumato.generate(program, PROMPT, 6, temperature=9.0)
    settings = generation.to_dict()["sampling"]
    assert settings["top_k"] == 40
    assert tokens(program, **settings) == generation.token_ids


@pytest.mark.parametrize(
    "bad",
    [
        {"temperature": -1},
        {"temperature": float("nan")},
        {"top_k": 1.5},
        {"top_p": 1.1},
        {"seed": -1},
        {"seed": True},
    ],
    ids=str,
)
def test_a_bad_setting_is_refused(program, bad):
    with pytest.raises(sfumato.InputError, match=f"{next(iter(bad)).replace('_', '-')} must be"):
        tokens(program, **bad)
