"""Lets `@triton.autotune` be written on a machine without a device.

In the vendor's Triton, that decorator asks the device's driver for a benchmark as soon as it is
applied, long before `simulate` gets the kernel. So `import sfumato` puts a stand-in behind Triton's
search for a driver. A real driver still comes first.
"""

import importlib.util
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

_MODULE = "triton.runtime.driver"


class _NoDevice:
    """Anything but the question for a benchmark fails as it would have without it."""

    def __init__(self, reason: RuntimeError):
        self._reason = reason

    def get_benchmarker(self) -> Callable[..., NoReturn]:
        return self._fail

    def _fail(self, *args: object, **kwargs: object) -> NoReturn:
        raise self._reason

    def __getattr__(self, name: str) -> NoReturn:
        self._fail()


def _add_stand_in(module: Any) -> None:
    # Later releases ask for a benchmark only when they need one, and have no such proxy.
    proxy = module.driver.__dict__.get("default")
    if proxy is None:
        return
    find_driver = proxy._init_fn

    def find_driver_or_stand_in() -> object:
        try:
            # The search warns that the vendor's toolkit is missing, which is the normal case here.
            with warnings.catch_warnings(action="ignore"):
                return find_driver()
        except RuntimeError as reason:
            return _NoDevice(reason)

    proxy._init_fn = find_driver_or_stand_in


class _WhenTritonIsImported:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != _MODULE:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        loader: Any = spec and spec.loader
        run_module = loader.exec_module

        def run_module_and_add_stand_in(module: ModuleType) -> None:
            run_module(module)
            _add_stand_in(module)

        loader.exec_module = run_module_and_add_stand_in
        return spec


def allow_autotune_without_a_device() -> None:
    if _MODULE in sys.modules:
        _add_stand_in(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _WhenTritonIsImported())
