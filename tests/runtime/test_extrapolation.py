import pytest
from families import CONFIGS, save_checkpoint
from graphs import graph_model

import sfumato


def layers(count):
    lines = ["%x0 = graph.exp %x : f16[n, 512]"]
    for n in range(count):
        lines += [
            f'%w{n} = model.weight "w{n}" : f16[512, 512]',
            f"%m{n} = graph.matmul %x{n}, %w{n} : f16[n, 512]",
            f"%x{n + 1} = graph.softmax %m{n} axis 1 : f16[n, 512]",
        ]
    lines.append(f"%y = graph.tanh %x{count} : f16[n, 512]")
    return graph_model({"x": "f16[n, 512]"}, "\n".join(lines))


def assert_close(program, dims):
    full = program.time(dims)
    short = program.time(dims, extrapolate=True)
    assert (short.extrapolated, full.extrapolated) == (True, False)
    assert "repeats of" in short.assumptions[-1]
    assert [(x.name, x.nodes) for x in short.kernels] == [(x.name, x.nodes) for x in full.kernels]
    assert (short.launches, short.macs) == (full.launches, full.macs)
    assert short.time_us == pytest.approx(full.time_us, rel=0.02)
    assert short.kernels[-2].start_us == pytest.approx(full.kernels[-2].start_us, rel=0.02)
    for name in ("bound_us", "hbm_bytes", "instructions"):
        assert getattr(short, name) == pytest.approx(getattr(full, name), rel=0.1), name


@pytest.mark.parametrize("disable", [[], ["superkernel"]], ids=str)
def test_a_few_layers_stand_for_all(disable):
    assert_close(sfumato.compile(layers(30), disable=disable), {"n": 96})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma3_text", "deepseek_v3"])
def test_layers_that_alternate_or_route(tmp_path, name):
    folder = save_checkpoint(tmp_path, CONFIGS[name] | {"num_hidden_layers": 20}, {})
    assert_close(sfumato.compile(folder, dtype="bf16"), {"batch": 2, "seq": 1, "past": 200})


@pytest.mark.parametrize(("count", "cache"), [(2, "cold"), (12, "warm")])
def test_the_report_says_why_nothing_was_left_out(count, cache):
    program = sfumato.compile(layers(count))
    report = program.time({"n": 16}, cache, extrapolate=True)
    assert not report.extrapolated
    assert report.assumptions[-1].startswith("nothing was extrapolated, since")
    assert report.time_us == program.time({"n": 16}, cache).time_us


def test_the_command_says_so_and_refuses_what_needs_every_layer(command, tmp_path):
    (tmp_path / "m.mlir").write_text(str(layers(12).module))
    run = ("sfumato", "run", "m.mlir", "--dim", "n=16", "--extrapolate")
    assert "and the others taken to be like them" in command(*run).stdout
    assert "--extrapolate computes no values" in command(*run, "--verify").stderr
    assert "needs every layer" in command(*run, "--advice").stderr
    assert "the model has no router" in command(*run, "--skew", "1").stderr
