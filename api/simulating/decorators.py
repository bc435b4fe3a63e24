"""Carries out `triton.heuristics` and `triton.autotune`, with simulated time as the benchmark."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from ...errors import InputError
from ...frontends.triton.arguments import name_arguments
from ...frontends.triton.ttir import installed_triton

_CHOICES: WeakKeyDictionary[Any, dict[Hashable, tuple[Any, dict[Any, float]]]] = WeakKeyDictionary()
"""For each autotuner and key, the best configuration and the times of all."""


@dataclass(frozen=True)
class Call:
    """A `JITFunction` with all its arguments, once the decorators have added theirs."""

    function: Any
    named: dict[str, object]
    options: dict[str, object]
    """The keywords that are not its parameters, such as `num_warps`."""
    pre_hooks: tuple[Callable[[], object], ...] = ()
    """Those of the chosen configurations. Only a launch runs them, as they may change arrays."""


TimeOf = Callable[[Call], float]


def jit_function_in(kernel: Any) -> Any:
    """The function under the decorators. Each keeps what it wraps as `fn`."""
    inner = kernel
    while inner is not None and not isinstance(inner, installed_triton().JITFunction):
        inner = getattr(inner, "fn", None)
    if inner is None:
        raise InputError(
            f"simulate takes a function under @triton.jit, not a {type(kernel).__name__}; "
            "TRITON_INTERPRET must not be set"
        )
    return inner


def resolve(
    kernel: Any,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    setting: Hashable,
    time_of: TimeOf,
) -> Call:
    """`setting` is all else that the times depend on."""
    triton = installed_triton()
    if isinstance(kernel, triton.JITFunction):
        options = {key: value for key, value in kwargs.items() if key not in kernel.arg_names}
        return Call(kernel, name_arguments(kernel, args, kwargs), options)
    positional = dict(zip(jit_function_in(kernel).arg_names, args, strict=False))
    extended = dict(kwargs)
    if isinstance(kernel, triton.runtime.Heuristics):
        for name, heuristic in kernel.values.items():
            extended[name] = heuristic({**positional, **extended})
    elif isinstance(kernel, triton.runtime.Autotuner):

        def time_with(config: Any) -> float:
            return time_of(resolve(kernel.fn, args, _with(config, kwargs), setting, time_of))

        config = _choose(kernel, positional, kwargs, setting, time_with)
        extended = _with(config, kwargs)
        if config.pre_hook is not None:
            call = resolve(kernel.fn, args, extended, setting, time_of)
            hook = partial(config.pre_hook, {**positional, **extended})
            return replace(call, pre_hooks=(hook, *call.pre_hooks))
    return resolve(kernel.fn, args, extended, setting, time_of)


def _with(config: Any, kwargs: Mapping[str, object]) -> dict[str, object]:
    if given_twice := sorted(kwargs.keys() & config.kwargs.keys()):
        raise InputError(f"triton.autotune chooses {given_twice[0]}, so a launch cannot give it")
    return {**config.all_kwargs(), **kwargs}


def _choose(
    tuner: Any,
    positional: Mapping[str, object],
    kwargs: Mapping[str, object],
    setting: Hashable,
    time_with: Callable[[Any], float],
) -> Any:
    """The trials only time the kernel, so no array needs to be reset or restored between them."""
    named = {**positional, **kwargs}
    types = tuple(str(getattr(value, "dtype", None)) for value in named.values())
    key = setting, tuple(str(named.get(name)) for name in tuner.keys), types
    choices = _CHOICES.setdefault(tuner, {})
    if len(tuner.configs) == 1:
        choices[key] = tuner.configs[0], {}
    if key not in choices:
        tuner.nargs = dict(positional)
        times = _times_of(tuner.prune_configs(dict(kwargs)), time_with)
        choices[key] = min(times, key=times.__getitem__), times
    tuner.best_config, tuner.configs_timings = choices[key]
    return tuner.best_config


def _times_of(configs: Sequence[Any], time_with: Callable[[Any], float]) -> dict[Any, float]:
    """A configuration that cannot be compiled is left out, unless that goes for all of them."""
    times: dict[Any, float] = {}
    first_refusal = InputError("triton.autotune has no configuration left after pruning")
    for number, config in enumerate(configs):
        try:
            times[config] = time_with(config)
        except InputError as refusal:
            if number == 0:
                first_refusal = refusal
    if not times:
        raise first_refusal
    return times
