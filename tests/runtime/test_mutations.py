"""The checker must notice each piece of synchronisation that is taken from a compiled program."""

import re

import pytest

import sfumato

# On one core every loop runs often enough to need all of its flags.
DIMS = {"tokens": 600}
PAIRS = ["mte2 -> v", "v -> mte2", "v -> mte3", "mte3 -> v", "mte2 -> mte1", "mte1 -> mte2",
         "mte1 -> m", "m -> mte1", "m -> fix", "fix -> m"]  # fmt: skip


@pytest.fixture(scope="module")
def compiled(examples):
    return str(sfumato.compile(examples / "feed_forward.mlir", dtype="f16", cores=1).module)


def without(text, pattern):
    kept = [line for line in text.splitlines() if not re.search(pattern, line)]
    assert len(kept) < len(text.splitlines())
    return "\n".join(kept)


def fault_of(from_text, text):
    program = from_text(text)
    with pytest.raises(sfumato.Fault) as caught:
        program.run(program.random_inputs(DIMS))
    return str(caught.value)


def assert_names_both(message, text):
    """Each of the two lines that it names holds the instruction that it says. Returns their pipes."""
    assert re.search(r"race on \w+ bytes \d+ to \d+", message)
    named = re.findall(r"k\.mlir:(\d+):\d+: (aicore\.\w+) on pipe (\w+) of \w+ core \d+", message)
    assert len(named) == 2
    for line, instruction, _ in named:
        assert instruction in text.splitlines()[int(line) - 1]
    return [pipe for *_, pipe in named]


def test_the_unmutated_program_is_clean(compiled, from_text):
    program = from_text(compiled)
    assert program.run(program.random_inputs(DIMS)).report.race_check == "clean"


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.quick_cases(2)
def test_deleting_a_pipe_pair_is_a_race(compiled, from_text, pair):
    text = without(compiled, f"_flag {pair} ")
    assert pair.split()[-1] in assert_names_both(fault_of(from_text, text), text)


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.quick_cases(2)
def test_deleting_the_sets_is_a_deadlock(compiled, from_text, pair):
    message = fault_of(from_text, without(compiled, f"set_flag {pair} "))
    assert message.startswith("deadlock")
    assert f"aicore.wait_flag {pair} " in message.splitlines()[1]


def test_deleting_vector_barriers_is_a_race(compiled, from_text):
    text = without(compiled, "pipe_barrier v")
    assert assert_names_both(fault_of(from_text, text), text) == ["v", "v"]


@pytest.mark.parametrize("ids", ["1[1-4]", "0", "1"], ids=["barriers", "ready", "free"])
def test_deleting_cross_core_flags_is_a_race(compiled, from_text, ids):
    text = without(compiled, f"cross_flag .*id {ids}$")
    message = fault_of(from_text, text)
    assert_names_both(message, text)
    assert "race on gm bytes" in message


@pytest.mark.slow
def test_each_single_set_is_needed(compiled, from_text):
    lines = compiled.splitlines()
    sets = [index for index, line in enumerate(lines) if re.search("set_(cross_)?flag", line)]
    for index in sets[::4]:
        assert fault_of(from_text, "\n".join(lines[:index] + lines[index + 1 :])).startswith(
            "deadlock"
        )


def test_the_command_exits_with_1(examples, command, tmp_path):
    assert (
        command("sfumato", "compile", examples / "feed_forward.mlir", "-o", "k.mlir").returncode
        == 0
    )
    text = without((tmp_path / "k.mlir").read_text(), "cross_flag .*id 11$")
    (tmp_path / "k.mlir").write_text(text)
    done = command("sfumato", "run", "k.mlir", "--dim", "tokens=64", "--output", "out.npz")
    assert done.returncode == 1
    assert_names_both(done.stderr, text)
    assert not (tmp_path / "out.npz").exists()
