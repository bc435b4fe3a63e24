"""PyTorch models, through `torch.compile`, `load` and .pt2 files, against eager PyTorch."""

import json
import pickle
import re
import zipfile
from pathlib import Path

import pytest

import sfumato

torch = pytest.importorskip("torch")
nn = torch.nn
Dim = torch.export.Dim


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch._dynamo.reset()
    with torch.no_grad():
        yield


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(64)
        self.qkv = nn.Linear(64, 192)
        self.mlp = nn.Sequential(
            nn.LayerNorm(64), nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 64)
        )

    def forward(self, x):
        heads = self.qkv(self.norm(x)).unflatten(-1, (12, 16)).transpose(1, 2).chunk(3, 1)
        x = x + nn.functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(
            1, 2
        ).flatten(2)
        return x + self.mlp(x)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(
            nn.Conv2d(16, 32, 3, 2, 1, bias=False), nn.BatchNorm2d(32), nn.ReLU(inplace=True)
        )
        self.second = nn.Sequential(nn.Conv2d(32, 32, 3, 1, 1, bias=False), nn.BatchNorm2d(32))
        self.shortcut = nn.Conv2d(16, 32, 1, 2)
        for norm in (self.first[1], self.second[1]):
            norm.running_mean.normal_()
            norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        y = self.second(self.first(x))
        y += self.shortcut(x)
        return torch.relu(y)


def llama():
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        vocab_size=100,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        use_cache=False,
        initializer_range=0.2,
    )
    return transformers.LlamaForCausalLM(config)


MODELS = {
    "block": (Block, "x", lambda batch, seq: torch.randn(batch, seq, 64), "mlp.1/linear"),
    "residual": (Residual, "x", lambda batch, _: torch.randn(batch, 16, 14, 14), "first.0/conv2d"),
    "llama": (
        llama,
        "input_ids",
        lambda batch, seq: torch.randint(100, (batch, seq)),
        "model.layers.1.mlp.down_proj/linear",
    ),
}


def assert_close(actual, expected):
    actual, expected = (getattr(x, "logits", x) for x in (actual, expected))
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


def nodes_of(report):
    return {re.sub(r"_\d+$", "", node) for kernel in report.kernels for node in kernel.nodes}


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", MODELS)
def test_torch_compile_agrees_with_eager(name):
    make, _, example, node = MODELS[name]
    module, reports = make().eval(), []
    compiled = torch.compile(
        module, backend="sfumato", options={"on_report": reports.append, "target": "910b4"}
    )
    for x in (example(2, 9), example(3, 20)):
        assert_close(compiled(x), module(x))
    assert [(x.race_check, x.target, x.warnings) for x in reports] == [("clean", "910b4", [])] * 2
    assert node in nodes_of(reports[1])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("is_saved", [False, True])
def test_one_loaded_program_serves_every_size(name, is_saved, tmp_path):
    make, port, example, node = MODELS[name]
    module = make().eval()
    dynamic = {0: Dim("batch")} | ({} if name == "residual" else {1: Dim("seq", max=512)})
    source = torch.export.export(module, (example(2, 9),), dynamic_shapes=(dynamic,))
    if is_saved:
        torch.export.save(source, tmp_path / "model.pt2")
        source = tmp_path / "model.pt2"
    applied = []
    program = sfumato.compile(sfumato.load(source), on_pass=applied.append)
    applied.clear()
    for x in (example(3, 20), example(1, 1), example(2, 140)):
        result = program.run({port: x})
        assert_close(result.outputs["logits" if name == "llama" else "output0"], module(x))
    assert applied == []
    assert result.report.dims[f"{port}_0" if is_saved else "batch"] == 2
    assert node in nodes_of(result.report)


def test_bf16_tensors_that_require_a_gradient_go_in_and_come_out():
    module = nn.Linear(32, 48).to(torch.bfloat16)
    x = torch.randn(5, 32, dtype=torch.bfloat16, requires_grad=True)
    (y,) = (
        sfumato.compile(sfumato.load(module, example_inputs=x)).run({"input": x}).outputs.values()
    )
    torch.testing.assert_close(y, module(x))


def test_a_module_needs_examples():
    with pytest.raises(sfumato.InputError, match="give example_inputs"):
        sfumato.load(nn.ReLU())


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x * 2)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("function", [lambda x: torch.linalg.inv(x), lambda x: torch.det(x)])
@pytest.mark.parametrize("route", ["load", "compile"])
def test_a_lacking_operation_is_refused_with_its_module_and_line(function, route):
    module, x = nn.Sequential(nn.ReLU(), Applies(function)), torch.randn(4, 4)
    with pytest.raises(sfumato.InputError, match=r"'1/\w*(inv|det)\w*' at .*test_pytorch.py:\d+"):
        sfumato.load(module, example_inputs=x) if route == "load" else torch.compile(
            module, backend="sfumato"
        )(x)


def test_nothing_runs_on_the_host_unsaid():
    x = torch.randn(8)
    with pytest.raises(sfumato.InputError, match=r"test_pytorch.py:\d+.*depends on data"):
        torch.compile(Applies(lambda x: torch.nonzero(x)), backend="sfumato")(x)

    def branching(x):
        return x + 1 if x.sum() > 0 else x - 1

    with pytest.warns(UserWarning, match=r"test_pytorch.py:\d+: PyTorch splits the model"):
        assert_close(torch.compile(branching, backend="sfumato")(x), branching(x))


def test_changed_weights_are_used_and_gradients_are_refused():
    module, x = nn.Linear(8, 8), torch.randn(2, 8)
    compiled = torch.compile(module, backend="sfumato")
    with torch.enable_grad():
        compiled(x)
        module.weight.data.mul_(2)
        y = compiled(x)
        assert_close(y, module(x))
        with pytest.raises(sfumato.InputError, match="no gradients"):
            (y.sum() + module.bias.sum()).backward()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "message"),
    [(nn.BatchNorm1d(8), "call eval"), (nn.ReLU(inplace=True), "not in place")],
)
def test_a_change_in_place_is_refused(module, message):
    with pytest.raises(sfumato.InputError, match=message):
        sfumato.load(module, example_inputs=torch.randn(4, 8))


@pytest.mark.parametrize(
    ("condition", "other"),
    [(lambda n: n > 4, 3), (lambda n: n % 2 == 0, 7), (lambda n: (n + 1) % 2, 7)],
)
def test_a_size_that_the_trace_did_not_cover_is_refused(condition, other):
    module = Applies(lambda x: x + 1 if condition(x.shape[0]) else x - 1)
    exported = torch.export.export(module, (torch.randn(6, 8),), dynamic_shapes=({0: Dim.AUTO},))
    program = sfumato.compile(exported)
    assert_close(program.run({"x": torch.ones(8, 8)}).outputs["output0"], module(torch.ones(8, 8)))
    with pytest.raises(sfumato.InputError, match=f"the export needs .* is {other}$"):
        program.run({"x": torch.ones(other, 8)})


def test_a_derived_dimension_keeps_to_its_formula():
    class Halves(nn.Module):
        def forward(self, x, y):
            return x.sum(0) + y.sum(0)

    n = Dim("n")
    exported = torch.export.export(
        Halves(), (torch.ones(6, 8), torch.ones(3, 8)), dynamic_shapes=({0: 2 * n}, {0: n})
    )
    program = sfumato.compile(exported)
    assert program.run({"x": torch.ones(8, 8), "y": torch.ones(4, 8)}).outputs["output0"][0] == 12
    with pytest.raises(sfumato.InputError, match="the export needs"):
        program.run({"x": torch.ones(8, 8), "y": torch.ones(3, 8)})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "linear.pt2"
    exported = torch.export.export(
        nn.Linear(8, 8), (torch.randn(3, 8),), dynamic_shapes=({0: Dim("n")},)
    )
    torch.export.save(exported, path)
    return path


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


TOUCH = "open('ran', 'w')"
EDITS = {
    "sample inputs": ("sample_inputs/model.pt", lambda _: pickle.dumps(Touch()), None),
    "guards": (
        "model.json",
        lambda x: json.dumps(json.loads(x) | {"guards_code": [TOUCH]}).encode(),
        None,
    ),
    "weights": (
        "weights_config.json",
        lambda x: x.replace(b'"use_pickle": false', b'"use_pickle": true'),
        "is pickled",
    ),
    "sizes": (
        "model.json",
        lambda x: x.replace(b'"expr_str": "', f'"expr_str": "{TOUCH} and '.encode()),
        "could run code",
    ),
    "sizes with a comment": (
        "model.json",
        lambda x: x.replace(b"integer=True)", f"integer=True) # {TOUCH}".encode()),
        None,
    ),
    "names": (
        "model.json",
        lambda x: x.replace(b'"input"', f'"a={TOUCH}"'.encode()),
        "could run code",
    ),
    "targets": (
        "model.json",
        lambda x: x.replace(b"torch.ops.aten.linear.default", b"torch.os.system"),
        "could run code",
    ),
    "damage": ("model.json", lambda x: x[:100], "is damaged"),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_file_runs_no_code(saved, run, tmp_path, name):
    entry, edit, refusal = EDITS[name]
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(tmp_path / "M.PT2", "w") as copy:
        for member in source.namelist():
            data = source.read(member)
            copy.writestr(member, edit(data) if member.endswith(entry) else data)
    status, output = run("run M.PT2 --dim input_0=5")
    assert status == (0 if refusal is None else 2)
    assert (refusal or "clean") in output
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "mask"),
    [
        ({}, None),
        ({"norm_first": True, "activation": "gelu"}, "src_key_padding_mask"),
        ({}, "src_mask"),
        (None, "key_padding_mask"),
    ],
)
@pytest.mark.quick_cases(1)
def test_the_fused_layers_of_inference_mode(options, mask):
    x = torch.randn(2, 5, 16)
    hidden = torch.ones(5, 5).triu(1) if mask == "src_mask" else torch.ones(2, 5).triu(3)
    keywords = {mask: hidden.bool()} if mask else {}
    if options is None:
        module, arguments = nn.MultiheadAttention(16, 2, batch_first=True), (x, x, x)
    else:
        module, arguments = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, **options), (x,)
    with torch.no_grad():
        found = torch.compile(module.eval(), backend="sfumato")(*arguments, **keywords)
        torch.testing.assert_close(found, module(*arguments, **keywords), atol=1e-5, rtol=1e-4)
