"""The inputs of a step that are left out agree with those given, and with a session's past."""

import numpy as np
import pytest
from llamas import reference_logits, write_checkpoint

import sfumato

IDS = np.random.default_rng(0).integers(0, 101, (3, 130))


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    folder = tmp_path_factory.mktemp("step")
    config, tensors = write_checkpoint(folder, num_hidden_layers=1)

    def check(result, rows):
        expected = [reference_logits(config, tensors, row)[-1] for row in rows]
        np.testing.assert_allclose(result.outputs["logits"], expected, atol=2e-5)

    return sfumato.compile(folder, cores=1), check


@pytest.mark.parametrize("is_saved", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_slots_follow_a_given_table(step, tmp_path, is_saved):
    program, check = step
    if is_saved:
        program.save(tmp_path / "step.mlir")
        program = sfumato.compile(tmp_path / "step.mlir")
    result = program.run({"input_ids": IDS[:1], "block_table": [[2, 0]]}, dims={"blocks": 3})
    check(result, IDS[:1])
    assert result.outputs["cache.0.keys"].any(axis=(2, 3)).sum(axis=1).tolist() == [2, 0, 128]


def test_slots_and_positions_follow_given_lengths(step):
    program, check = step
    session = program.session()
    padded = [IDS[0, :5], [0, 0, *IDS[1, :3]]]
    check(session.run({"input_ids": padded, "lengths": [5, 3]}), [IDS[0, :5], IDS[1, :3]])
    following = {"input_ids": [IDS[0, 5:6], IDS[1, 3:4]], "lengths": [6, 4]}
    check(session.run(following), [IDS[0, :6], IDS[1, :4]])


def test_a_session_grows_into_a_second_block(step):
    program, check = step
    session = program.session()
    session.run({"input_ids": IDS[:2, :128]}, {"blocks": 4})
    check(session.run({"input_ids": IDS[:2, 128:]}, {"blocks": 4, "past": 128}), IDS[:2])


def test_caches_that_are_handed_on_grow_into_a_second_block(step):
    program, check = step
    first = program.run({"input_ids": IDS[:2, :128]}, dims={"blocks": 5}).outputs
    caches = {name: array for name, array in first.items() if name.startswith("cache")}
    check(program.run({"input_ids": IDS[:2, 128:], **caches}, dims={"past": 128}), IDS[:2])


def test_a_session_goes_on_from_the_table_that_it_was_given(step):
    program, check = step
    session = program.session()
    session.run({"input_ids": IDS[:2, :128], "block_table": [[1], [0]]}, {"blocks": 4})
    check(session.run({"input_ids": IDS[:2, 128:]}, {"blocks": 4, "past": 128}), IDS[:2])


def test_a_sessions_batch_may_shrink_but_not_grow_back(step):
    program, check = step
    session = program.session()
    session.run({"input_ids": IDS[:, :3]}, {"blocks": 6})
    check(session.run({"input_ids": IDS[:2, 3:5]}, {"blocks": 6, "past": 3}), IDS[:2, :5])
    with pytest.raises(sfumato.InputError, match=r"continues 3 sequences, but .* last run had 2"):
        session.run({"input_ids": IDS[:, 5:6]}, {"blocks": 6, "past": 5})


def test_a_cache_without_room_and_a_bad_entry_are_named(step):
    program, _ = step
    with pytest.raises(sfumato.InputError, match="a cache of 3 blocks has no room"):
        program.run({"input_ids": IDS[:2]}, dims={"blocks": 3})
    with pytest.raises(sfumato.Fault, match=r"index 7 .* of input 'block_table'"):
        program.run({"input_ids": IDS[:1, :2], "block_table": [[7]]})
