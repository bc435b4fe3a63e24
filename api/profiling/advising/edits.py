"""A change to the options of a compilation, and the flags that stand for it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...tuning.choices import KernelChoice
from ...tuning.given import GivenChoices, as_given, checked_choices, flag_text

_PLAIN = ("target", "dtype", "quantize", "kv_dtype", "cores", "chips", "tp", "tuning")


@dataclass(frozen=True)
class Edit:
    keywords: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """Keywords of `compile` that get other values. An empty value takes one away."""
    choices: Mapping[str, KernelChoice] = field(default_factory=dict[str, KernelChoice])
    dims: Mapping[str, int] = field(default_factory=dict[str, int])

    @property
    def keeps_the_model(self) -> bool:
        """Whether its types and sizes stay as they are."""
        return not self.dims and self.keywords.keys().isdisjoint(("dtype", "quantize"))

    def then(self, other: "Edit") -> "Edit":
        keywords = {**self.keywords, **other.keywords}
        if "disable" in self.keywords and "disable" in other.keywords:
            still_off = set(self.keywords["disable"]) & set(other.keywords["disable"])
            keywords["disable"] = sorted(still_off)
        if "choices" in self.keywords and "choices" in other.keywords:
            keywords["choices"] = _left_by_both(self.keywords["choices"], other.keywords["choices"])
        return Edit(keywords, {**self.choices, **other.choices}, {**self.dims, **other.dims})

    def outdates_tuning(self, options: Mapping[str, Any]) -> bool:
        """A tuning file is refused with options that lead to other kernels."""
        edited = {**options, **self.keywords}
        unfused = ["fusion" in x.get("disable", ()) for x in (options, edited)]
        changes_kernels = not self.keywords.keys().isdisjoint(("dtype", "quantize", "cores"))
        return bool(edited.get("tuning")) and (changes_kernels or unfused[0] != unfused[1])

    def applied_to(self, options: Mapping[str, Any]) -> dict[str, Any]:
        edited = {**options, **self.keywords}
        if self.outdates_tuning(options):
            del edited["tuning"]
        choices = checked_choices(edited.get("choices"))
        for name, choice in self.choices.items():
            choices[name] = choice.over(choices.get(name, KernelChoice()))
        edited["choices"] = as_given(choices)
        fixed: Mapping[str, int] = edited.get("dims", {})
        edited["dims"] = {name: self.dims.get(name, size) for name, size in fixed.items()}
        return {name: value for name, value in edited.items() if value}


def _left_by_both(first: GivenChoices, second: GivenChoices) -> GivenChoices:
    """Each of two edits has taken one of the user's choices away."""
    left = {
        name: {key: value for key, value in own.items() if key in second.get(name, {})}
        for name, own in first.items()
    }
    return {name: own for name, own in left.items() if own}


def choose_flag(name: str, choice: KernelChoice) -> str:
    return shlex.join(["--choose", flag_text(name, as_given({name: choice})[name])])


def flags_for(options: Mapping[str, Any], dims: Mapping[str, int]) -> list[str] | None:
    """For `sfumato run`. None if it has no flags for these options."""
    plugins = options.get("plugins", ())
    if "pipeline" in options or "dims" in options or not all(isinstance(x, str) for x in plugins):
        return None
    pairs = [(name.replace("_", "-"), options[name]) for name in _PLAIN if name in options]
    pairs += [(name, ",".join(options[name])) for name in ("disable", "reset") if name in options]
    pairs += [("superkernel", scope) for scope in options.get("superkernels", ())]
    pairs += [("plugin", path) for path in plugins]
    pairs += [("choose", flag_text(*entry)) for entry in options.get("choices", {}).items()]
    pairs += [("dim", f"{name}={size}") for name, size in dims.items()]
    return [word for name, value in pairs for word in (f"--{name}", str(value))]
