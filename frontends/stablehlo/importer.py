"""Converts a StableHLO module's entry function operation by operation, with its calls inlined."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, FusedLoc, LocationAttr, ModuleOp, NoneAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.common import sizes
from ...dialects.common.diagnostics import error_at, node_location, origin_name, place
from ...dialects.model import interface, tensor_type
from ...dialects.model.interface import Port
from ...errors import InputError
from ..onnx.node import NeedsValue
from ..onnx.refusals import NeedsSizes
from ..onnx.values import Values, dtype_of
from . import contractions, control_flow, elementwise, indexing, reductions, shapes
from .doubles import REFUSAL, Doubles
from .literals import text_of
from .operation import Converter, Site, Tensor, name_of_op
from .ports import input_ports, output_names

CONVERTERS: dict[str, Converter] = {
    **elementwise.CONVERTERS,
    **shapes.CONVERTERS,
    **indexing.CONVERTERS,
    **contractions.CONVERTERS,
    **reductions.CONVERTERS,
    **control_flow.CONVERTERS,
}
MAX_CALL_DEPTH = 32
MAX_OPERATIONS = 10**6
_TERMINATORS = ("func.return", "stablehlo.return", "shape.assuming_yield")


class _PlacedError(InputError):
    """It names its operation already."""


def _kind_of(op: Operation) -> str:
    """A composite of an operation that we have is that operation, and not its decomposition."""
    name = name_of_op(op)
    stated = op.properties.get("name") or op.attributes.get("name")
    if name == "stablehlo.composite" and stated is not None:
        own = text_of(stated).strip('"')
        return own if own in CONVERTERS and own.startswith("chlo.") else name
    return name


class Importer:
    def __init__(self, module: ModuleOp):
        self.functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
        entries = [op for name, op in self.functions.items() if name == "main"]
        public = [op for op in self.functions.values() if str(op.sym_visibility) != '"private"']
        if len(entries or public) != 1:
            raise error_at(
                module, "the module needs a function @main, or exactly one public function"
            )
        self.entry = (entries or public)[0]
        if len(self.entry.body.blocks) != 1:
            raise error_at(self.entry, "the function's body must be exactly one block")
        self.block = Block()
        self.values = Values(self.block)
        self._doubles = Doubles()
        self._tensors: dict[SSAValue, Tensor] = {}
        self._scopes: list[str] = []
        """The name of each call that is being inlined."""
        self._count = 0

    def run(self) -> func.FuncOp:
        self._refuse_unknown_operations()
        try:
            ports = input_ports(self.entry, self.functions)
        except (InputError, VerifyException) as error:
            raise error_at(self.entry, str(error)) from None
        arguments = [self.block.insert_arg(port.type, n) for n, port in enumerate(ports)]
        # Folding follows IEEE 754, where an overflow or a NaN is a result like any other.
        with np.errstate(all="ignore"):
            results = self.run_region(self.entry.body, list(map(Tensor.of, arguments)))
        if any(result.is_double for result in results):
            raise error_at(self.entry, REFUSAL)
        site = Site(self.entry, [], self.values, self.run_region, self.call)
        returned = func.ReturnOp(*(self.values.tensor(site.whole(x)) for x in results))
        self.block.add_op(returned)
        self.values.stand_ins.follow(self.block)
        function = func.FuncOp(self.entry.sym_name.data, ((), ()), Region(self.block))
        function.location = self.entry.location
        outputs = zip(output_names(self.entry), map(tensor_type, returned.operands), strict=True)
        interface.set_ports(function, ports, [Port(name, x, x.element) for name, x in outputs])
        return function

    def _refuse_unknown_operations(self) -> None:
        """One message lists all those that the entry function may reach."""
        unknown: dict[str, Operation] = {}
        reached = [self.entry]
        for function in reached:
            for op in function.body.walk():
                kind = _kind_of(op)
                if kind not in CONVERTERS and kind not in _TERMINATORS:
                    unknown.setdefault(kind, op)
                symbol = {"func.call": "callee", "stablehlo.composite": "decomposition"}.get(kind)
                attribute = {**op.attributes, **op.properties}.get(symbol or "")
                callee = None if attribute is None else self._function(text_of(attribute))
                if callee is not None and callee not in reached:
                    reached.append(callee)
        if unknown:
            raise InputError(
                "\n".join(f"{place(op)}: {kind} is not supported" for kind, op in unknown.items())
            )

    def _function(self, symbol: str) -> func.FuncOp | None:
        function = self.functions.get(symbol.removeprefix("@").strip('"'))
        return function if function is not None and function.body.blocks else None

    def call(self, symbol: str, arguments: Sequence[Tensor]) -> list[Tensor]:
        function = self._function(symbol)
        if function is None:
            raise InputError(f"there is no function {symbol} with a body")
        if len(self._scopes) == MAX_CALL_DEPTH:
            raise InputError(f"calls nest more than {MAX_CALL_DEPTH} deep")
        self._scopes.append(self.values.node_name)
        try:
            return self.run_region(function.body, arguments)
        finally:
            self._scopes.pop()

    def run_region(self, region: Region, arguments: Sequence[Tensor]) -> list[Tensor]:
        block = region.block
        self._tensors.update(zip(block.args, arguments, strict=True))
        outer = self.values.node_name, self.values.build.location
        for op in block.ops:
            operands = [self._tensors[operand] for operand in op.operands]
            if name_of_op(op) in _TERMINATORS:
                self.values.node_name, self.values.build.location = outer
                return operands
            self._locate(op)
            try:
                self._convert(op, operands)
            except _PlacedError:
                raise
            # A damaged attribute or a wrong rank surfaces as one of Python's own errors.
            except (
                InputError,
                NeedsSizes,
                NeedsValue,
                VerifyException,
                ValueError,
                TypeError,
                LookupError,
                StopIteration,
                ArithmeticError,
                MemoryError,
            ) as error:
                raise _PlacedError(f"{place(op)}: {_kind_of(op)}: {error}") from None
        raise InputError("a region has no terminator")

    def _locate(self, op: Operation) -> None:
        """An operation in a called function is named from the call on."""
        location = op.location
        self.values.node_name = ""
        if isinstance(location, FusedLoc):
            line = cast(ArrayAttr[LocationAttr], location.locations).data[0]
            written = origin_name(location) or ""
            scope = self._scopes[-1] if self._scopes else ""
            self.values.node_name = "/".join(filter(None, (scope, written)))
            location = FusedLoc((line, node_location(self.values.node_name)), NoneAttr())
        self.values.build.location = location

    def _convert(self, op: Operation, operands: Sequence[Tensor]) -> None:
        self._count += 1
        if self._count > MAX_OPERATIONS:
            raise InputError(
                f"with its calls inlined, the model has over {MAX_OPERATIONS} operations"
            )
        site = Site(op, operands, self.values, self.run_region, self.call)
        converted = CONVERTERS[_kind_of(op)](site)
        results = converted if isinstance(converted, list) else [converted]
        if _kind_of(op) != "shape.cstr_broadcastable":
            results = [_as_declared(site, n, result) for n, result in enumerate(results)]
        self._doubles.follow(site, results)
        for value, result in zip(op.results, results, strict=True):
            self._tensors[value] = result
            if isinstance(result.value, np.ndarray) and value.name_hint:
                self.values.names.setdefault(id(result.value), value.name_hint)


def _as_declared(site: Site, index: int, result: Tensor) -> Tensor:
    dtype, extents = site.result_type(index)
    fits = len(extents) == len(result.shape) and all(
        extent is None or not isinstance(size, int) or size == extent
        for extent, size in zip(extents, result.shape, strict=True)
    )
    if not fits:
        shape = sizes.format_shape(result.shape)
        raise InputError(
            f"its result has the shape {shape}, but the type {site.op.results[index].type}"
        )
    is_known = isinstance(result.value, np.ndarray)
    if not is_known and dtype != np.float64 and dtype != dtype_of(result.value):
        raise InputError(
            f"it changes its type to {dtype.name}, which is supported only in a convert"
        )
    return replace(result, is_double=dtype == np.float64)
