"""Reads a .pt2 file without running any code from it.

`torch.export.load` unpickles weights and sample inputs, evaluates sizes with `eval`, imports the
modules that its pytrees name, and writes names into Python source that it then runs. So this reads
only raw weights and the graph's JSON, and hands the graph to torch once every string in it that
could become code has been checked or dropped.
"""

import ast
import json
import math
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast
from zipfile import BadZipFile, ZipFile

from ...errors import InputError, first_line_of
from ..custom import Definitions
from ..loaded import Model
from ..torch_tensors import imported
from .exported import import_exported
from .origins import FRAME

MAX_JSON_BYTES = 2**27
_MAX_REPEATS = 2**12
"""A tensor with strides of 0 has more elements than bytes, but is copied whole."""
_NAME = re.compile(r"\w*", re.ASCII)
_PATH = re.compile(r"[\w.:/ -]*")
_NAME_KEYS = ("name", "as_name")
_PATH_KEYS = ("parameter_name", "buffer_name", "tensor_constant_name", "user_input_name")
_OPERATOR = re.compile(r"torch\.ops\.(aten|prims|torchvision)\.(\w+)\.(\w+)", re.ASCII)
_WITH_EFFECTS = ("from_file", "save", "_print", "warn")
_OTHER_TARGETS = re.compile(
    r"torch\.ops\.higher_order\.(cond|wrap_with_set_grad_enabled|wrap_with_autocast)"
    r"|torch\.sym_(max|min|int|float|not|ite|sqrt)"
    r"|math\.(floor|ceil|trunc)"
    r"|_operator\.(getitem|add|sub|mul|floordiv|truediv|mod|pow|neg|eq|ne|lt|le|gt|ge|and_|or_)"
)
_FUNCTIONS_OF_SIZES = re.compile(
    "Add|Mul|Max|Min|Mod|PythonMod|FloorDiv|CleanDiv|CeilDiv|IntTrueDiv|FloatTrueDiv"
    "|CeilToInt|FloorToInt|TruncToInt|RoundToInt|ToFloat|TruncToFloat|Integer|Rational"
    "|Equality|Unequality|LessThan|GreaterThan|StrictLessThan|StrictGreaterThan|And|Or|Not"
)
_ATOM = re.compile(
    r"Symbol\('[a-z]+\d+'(, [a-z_]+=(True|False))*\)|Float\('[-+.e\d]+', precision=53\)"
)
_CPU = {"type": "cpu", "index": None}


def read_archive(path: Path, operations: Definitions) -> Model:
    imported()
    try:
        with ZipFile(path) as archive:
            program, keys, guards = _Archive(archive).program()
        return import_exported(program, operations, keys, guards, [path])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except BadZipFile as error:
        raise InputError(f"{path} is not a file from torch.export.save: {error}") from None


class _Archive:
    def __init__(self, archive: ZipFile):
        self.archive = archive
        # Every entry lies in one folder, which is named after the file as it was first saved.
        self.entries = {x.filename.partition("/")[2]: x for x in archive.infolist()}
        self.schema = imported("torch._export.serde.schema")
        self.serde = imported("torch._export.serde.serialize")

    def program(self) -> tuple[Any, object, list[str]]:
        """The program, the keys of its outputs, and its guards as text."""
        try:
            document = self._json("models/model.json")
            guards = list(map(str, document.pop("guards_code", ())))
            keys = _flatten_signature(document["graph_module"])
            graph = self.serde._dict_to_dataclass(self.schema.ExportedProgram, _checked(document))
            weights = self._tensors("data/weights", "model_weights_config.json")
            constants = self._tensors("data/constants", "model_constants_config.json")
            deserializer = self.serde.ExportedProgramDeserializer()
            return deserializer.deserialize(graph, weights, constants), keys, guards
        except (InputError, OSError):
            raise
        except Exception as error:  # A damaged graph makes torch raise almost anything.
            raise InputError(
                f"it is damaged, or not from torch 2.9 or later: {first_line_of(error)}"
            ) from None

    def _read(self, name: str, limit: int) -> bytes:
        if name not in self.entries:
            raise InputError(
                f"it has no {name}, so it is not from torch.export.save of torch 2.9 or later"
            )
        if (size := self.entries[name].file_size) > limit:
            raise InputError(f"its {name} has {size} bytes, over the limit of {limit}")
        return self.archive.read(self.entries[name])

    def _json(self, name: str) -> dict[str, Any]:
        return json.loads(self._read(name, MAX_JSON_BYTES))

    def _tensors(self, folder: str, index: str) -> dict[str, Any]:
        torch = imported()
        # torch stores them uncompressed, so none is larger than the file.
        limit = sum(entry.compress_size for entry in self.entries.values()) + MAX_JSON_BYTES
        tensors: dict[str, Any] = {}
        for name, entry in self._json(f"{folder}/{index}")["config"].items():
            if entry["use_pickle"]:
                raise InputError(f"'{name}' is pickled, and unpickling it could run code")
            if not _PATH.fullmatch(name):
                raise _unsafe("name", name)
            meta = entry["tensor_meta"]
            shape, strides = ([x["as_int"] for x in meta[key]] for key in ("sizes", "strides"))
            dtype = self.serde.deserialize_scalar_type(self.schema.ScalarType(meta["dtype"]))
            data = bytearray(self._read(f"{folder}/{entry['path_name']}", limit))
            if math.prod(shape) > _MAX_REPEATS * max(len(data), 1):
                raise InputError(f"'{name}' has the shape {shape}, but only {len(data)} bytes")
            if 0 in shape:
                tensor = torch.empty(shape, dtype=dtype)
            else:
                flat = torch.frombuffer(data, dtype=dtype)
                tensor = flat.as_strided(shape, strides, meta["storage_offset"]["as_int"])
            tensors[name] = torch.nn.Parameter(tensor, False) if entry["is_param"] else tensor
        if sys.byteorder.encode() != self._read("byteorder", 16):
            raise InputError("it was saved on a machine with another byte order")
        return tensors


def _flatten_signature(module: dict[str, Any]) -> object:
    """Make the inputs and the outputs plain tuples. Returns the keys that the outputs had."""
    pytree = imported("torch.utils._pytree")
    root = module["module_call_graph"][0]["signature"]
    _, outputs = json.loads(root["out_spec"])
    is_flat = all(child["type"] is None for child in outputs["children_spec"])
    context = outputs["context"]
    keys: object = json.loads(context) if is_flat and str(context).startswith("[") else None

    def count(specs: str, *kinds: str) -> int:
        return sum(not spec.keys().isdisjoint(kinds) for spec in module["signature"][specs])

    arguments = (0,) * count("input_specs", "user_input", "constant_input")
    results = (0,) * count("output_specs", "user_output")
    signature: dict[str, object] = {
        "inputs": [],
        "outputs": [],
        "in_spec": pytree.treespec_dumps(pytree.tree_structure((arguments, {}))),
        "out_spec": pytree.treespec_dumps(pytree.tree_structure(results)),
    }
    module["module_call_graph"] = [{"fqn": "", "signature": signature}]
    module["treespec_namedtuple_fields"] = {}
    return keys


def _unsafe(what: str, text: object) -> InputError:
    return InputError(
        f"it has the {what} {str(text)[:80]!r}, which is refused since it could run code"
    )


def _checked(value: Any, key: str = "") -> Any:
    """A copy of the JSON that is safe to hand to torch. `key` is where the value stands."""
    if key == "metadata":
        return _kept_metadata(value)
    if key in ("device", "as_device"):
        return _CPU
    if key in ("as_custom_obj", "custom_obj", "as_string_to_argument"):
        raise _unsafe("object", value)
    if key in ("tensor_values", "sym_int_values", "sym_bool_values", "sym_float_values"):
        return {_checked(name, "name"): _checked(entry) for name, entry in value.items()}
    if isinstance(value, dict):
        return {name: _checked(x, name) for name, x in cast(dict[str, Any], value).items()}
    if isinstance(value, list):
        return [_checked(entry, key) for entry in cast(list[Any], value)]
    if key == "expr_str":
        return _rewritten_size(value)
    if isinstance(value, str):
        _check_text(value, key)
    return value


def _check_text(text: str, key: str) -> None:
    if key in _NAME_KEYS and not _NAME.fullmatch(text):
        raise _unsafe("name", text)
    if key in _PATH_KEYS and not _PATH.fullmatch(text):
        raise _unsafe("name", text)
    if key in ("target", "as_operator") and not _OTHER_TARGETS.fullmatch(text):
        _check_operator(text)


def _check_operator(target: str) -> None:
    torch = imported()
    match = _OPERATOR.fullmatch(target)
    if match is None or match[2] in _WITH_EFFECTS:
        raise _unsafe("operation", target)
    found = torch.ops
    for name in match.groups():
        found = getattr(found, name, None)
    if not isinstance(found, torch._ops.OpOverload):
        raise InputError(f"it has the operation {target}, which this torch does not know")


def _rewritten_size(text: str) -> str:
    """torch gets the text of what was checked, since SymPy could read the original otherwise."""
    term = ast.parse(text, mode="eval").body
    if not _is_size(term):
        raise _unsafe("size", text)
    return ast.unparse(term)


def _is_size(term: ast.expr) -> bool:
    match term:
        case ast.Constant(value=int()) | ast.Name(id="true" | "false"):
            return True
        case ast.UnaryOp(op=ast.USub()):
            return _is_size(term.operand)
        case ast.Call(func=ast.Name(id="Pow" | "PowByNatural"), args=[base, exponent]):
            # A tower of powers would take for ever to work out.
            is_small = re.fullmatch(r"Integer\(-?\d\)", ast.unparse(exponent)) is not None
            return is_small and _ATOM.fullmatch(ast.unparse(base)) is not None and not term.keywords
        case ast.Call(func=ast.Name(id=name), keywords=[]) if _FUNCTIONS_OF_SIZES.fullmatch(name):
            return all(map(_is_size, term.args))
        case _:
            return _ATOM.fullmatch(ast.unparse(term)) is not None


def _kept_metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    """Only what names a node's module and line."""
    frames = (match[0] for match in FRAME.finditer(metadata.get("stack_trace", "")))
    kept = {"stack_trace": "\n".join(frame for frame in frames if frame.isprintable())}
    entries = [entry.split(",")[:2] for entry in metadata.get("nn_module_stack", "").split(";")]
    paths = [entry[1] for entry in entries if len(entry) == 2 and _PATH.fullmatch(entry[1])]
    modules = (f"m{number},{path},torch.nn.Module" for number, path in enumerate(paths))
    return kept | {"nn_module_stack": ";".join(modules)}
