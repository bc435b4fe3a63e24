"""Pass options that hold for one kernel and its variants, such as `gelu=8x1024`."""

from collections.abc import Collection, Iterable

from ..errors import InputError


def parse_per_kernel(
    option: str, entries: Iterable[str], is_single: bool = True
) -> dict[str, tuple[int, ...]]:
    found: dict[str, tuple[int, ...]] = {}
    for entry in entries:
        name, _, text = entry.rpartition("=")
        parts = text.split("x")
        is_valid = all(part.isascii() and part.isdigit() and int(part) for part in parts)
        if not (name and is_valid) or (is_single and len(parts) > 1):
            form = "N" if is_single else "AxB"
            raise InputError(f"{option} takes KERNEL={form} with positive numbers, not '{entry}'")
        found[name] = tuple(map(int, parts))
    return found


def expect_kernels(option: str, named: Iterable[str], kernels: Collection[str]) -> None:
    if unknown := sorted(set(named) - set(kernels)):
        raise InputError(
            f"{option} names the kernel '{unknown[0]}', but there are only "
            f"{', '.join(sorted(kernels)) or 'none'}"
        )
