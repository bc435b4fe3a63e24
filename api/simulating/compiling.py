"""Compiles a Triton kernel by one of the two routes, once for each signature."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ...dialects.model import interface
from ...errors import InputError
from ...frontends.excerpts import showing_source_of
from ...frontends.hivm.route import import_compiled
from ...frontends.hivm.toolchain import compile_to_hivm
from ...frontends.loaded import Model
from ...frontends.triton.signature import Signature
from ...targets import Target
from ..compiler import compile
from ..program import Program
from .our_route import Compiled, compile_kernel

COMPILERS = ("sfumato", "vendor")
_T = TypeVar("_T")
_PROGRAMS: WeakKeyDictionary[Any, dict[Hashable, Any]] = WeakKeyDictionary()
"""By the Python function, since a `JITFunction` compares and hashes in its own way."""


@dataclass(frozen=True)
class Compiler:
    name: str
    target: Target = field(hash=False)

    def program_for(
        self,
        function: Any,
        signature: Signature,
        constants: Mapping[str, object],
        options: Mapping[str, object],
    ) -> Program:
        """`options` are for Triton's backends. Only the vendor's compiler reads them."""
        if self.name != "vendor":
            return self.by_us(function, signature, constants).program
        build = partial(self._by_the_vendor, function, signature, constants, options)
        return self._once(function, (signature, _key_of(constants), _key_of(options)), build)

    def by_us(
        self, function: Any, signature: Signature, constants: Mapping[str, object]
    ) -> Compiled:
        if self.name == "vendor":
            raise InputError("the vendor's route has no tile IR; use compiler='sfumato'")
        build = partial(compile_kernel, function, signature, constants, self.target)
        return self._once(function, (signature, _key_of(constants)), build)

    def _once(self, function: Any, variant: Hashable, build: Callable[[], _T]) -> _T:
        key = self, variant, _source_key(function)
        built = _PROGRAMS.setdefault(function.fn, {})
        if key not in built:
            with showing_source_of([Path(function.fn.__code__.co_filename)]):
                built[key] = build()
        return built[key]

    def _by_the_vendor(
        self,
        function: Any,
        signature: Signature,
        constants: Mapping[str, object],
        options: Mapping[str, object],
    ) -> Program:
        hivm = compile_to_hivm(function, signature, constants, options, self.target)
        module = import_compiled(hivm, function.fn.__name__, signature, self.target)
        return compile(Model(module, {}), target=self.target.name)


def written_memories(program: Program) -> list[str]:
    return [port.name for port in interface.outputs(interface.entry_function(program.module))]


def _key_of(values: Mapping[str, object]) -> Hashable:
    """By their text, since 1, 1.0 and True are equal but compile differently."""
    return tuple((name, getattr(x, "cache_key", repr(x))) for name, x in sorted(values.items()))


def _source_key(function: Any) -> Hashable:
    """Covers the source of the kernel and its callees, and the global constants that they use."""
    try:
        digest = function.cache_key
    except (AttributeError, RuntimeError) as error:
        # Triton looks up every name in the source for this, before its frontend runs.
        code = function.fn.__code__
        raise InputError(
            f"{code.co_filename}:{code.co_firstlineno}:1: Triton refuses this: {error}"
        ) from None
    used = function.used_global_vals.items()
    return digest, tuple(repr(scope.get(name)) for (name, _), (_, scope) in used)
