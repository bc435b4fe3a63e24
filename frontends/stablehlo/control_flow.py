"""Converters for calls, branches, loops and assertions. All are resolved at compile time."""

from ...dialects.common import sizes
from ...errors import InputError
from ..onnx.values import Value
from .operation import Converter, Site, Tensor

MAX_TRIPS = 1024


def _call(site: Site) -> list[Tensor]:
    return site.call(site.text("callee"), site.operands)


def _while(site: Site) -> list[Tensor]:
    condition, body = site.op.regions
    state = list(site.operands)
    for _ in range(MAX_TRIPS + 1):
        goes_on = site.run_region(condition, state)[0].number
        if goes_on is None:
            raise InputError("a loop is unrolled, so its count of trips must be a constant")
        if not goes_on:
            return state
        state = site.run_region(body, state)
    raise InputError(f"a loop is unrolled, and this one has more than {MAX_TRIPS} trips")


def _case(site: Site) -> list[Tensor]:
    """If data chooses, every branch is computed. An index that is out of range takes the last."""
    *others, last = site.op.regions
    if (index := site[0].number) is not None:
        return site.run_region(others[int(index)] if 0 <= index < len(others) else last, [])
    results = site.run_region(last, [])
    for number, region in enumerate(others):
        results = _chosen(
            site, site.formula("equal", site[0].value, number), site.run_region(region, []), results
        )
    return results


def _if(site: Site) -> list[Tensor]:
    if site[0].number is not None:
        return site.run_region(site.op.regions[0 if site[0].number else 1], [])
    return _chosen(site, site[0].value, *(site.run_region(x, []) for x in site.op.regions))


def _chosen(
    site: Site, condition: Value, then: list[Tensor], otherwise: list[Tensor]
) -> list[Tensor]:
    return [
        Tensor(site.values.apply("where", condition, a.value, b.value), a.shape)
        for a, b in zip(then, otherwise, strict=True)
    ]


def _custom_call(site: Site) -> list[Tensor]:
    target = site.text("call_target_name").strip('"')
    if target == "Sharding":
        return list(site.operands)
    if target != "shape_assertion":
        raise InputError(f"the custom call '{target}' is not supported")
    if site[0].number:
        return []
    if site[0].comparison is None:
        raise InputError("this assertion fails, or is of a form that no run could check")
    for low, high in sizes.bounds_of_comparison(*site[0].comparison):
        site.values.require(low, high)
    return []


CONVERTERS: dict[str, Converter] = {
    "func.call": _call,
    "stablehlo.while": _while,
    "stablehlo.case": _case,
    "stablehlo.if": _if,
    "stablehlo.custom_call": _custom_call,
    "stablehlo.composite": lambda site: site.call(site.text("decomposition"), site.operands),
    "stablehlo.optimization_barrier": lambda site: list(site.operands),
    "shape.assuming": lambda site: site.run_region(site.op.regions[0], []),
}
