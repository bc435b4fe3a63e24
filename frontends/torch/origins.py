"""Which module and which source line an operation of an FX graph comes from."""

import re
from dataclasses import dataclass
from typing import Any

ANNOTATION = "sfumato_origin"
"""In a node's `custom` metadata, it carries the module and the line through a second trace."""
FRAME = re.compile(r'File "([^"\n]*)", line (\d+), in [\w<>]+')
_IN_TORCH = re.compile(r"[/\\]torch[/\\]")
_KEY = re.compile(r"\['([^']*)'\]|\[(\d+)\]|\.(?!_modules|_parameters|_buffers)(\w+)")


@dataclass(frozen=True)
class Origin:
    module: str
    """Its path from the root, such as `layers.0.mlp`. That of the root is empty."""
    operation: str
    line: str
    """`file:line`, or empty if the trace has none."""

    @property
    def name(self) -> str:
        return f"{self.module}/{self.operation}" if self.module else self.operation


def dotted_path(source: str) -> str:
    """`fc.weight` for Dynamo's `L['self']._modules['fc']._parameters['weight']`."""
    if not source.startswith(("L[", "G[")):
        return source
    keys = ["".join(groups) for groups in _KEY.findall(source)]
    # The first keys say which variable holds the root. Dynamo calls a wrapped module `fn`.
    if keys[:2] == ["args", "0"]:
        return ".".join(keys[2:])
    return ".".join(keys[1:] if keys[0] in ("self", "fn") else keys)


def origin_of(node: Any) -> Origin:
    target = getattr(node.target, "overloadpacket", node.target)
    operation = getattr(target, "__name__", str(target))
    if carried := node.meta.get("custom", {}).get(ANNOTATION):
        module, line = carried
        return Origin(module, operation, line)
    stack = node.meta.get("nn_module_stack", {}).values()
    paths = [path for path, _ in stack if not path.startswith("G['__import_")]
    frames: list[tuple[str, str]] = FRAME.findall(node.meta.get("stack_trace") or "")
    # The line that calls a layer says more than the layer's own line within torch.
    shown = [frame for frame in frames if not _IN_TORCH.search(frame[0])] or frames
    line = ":".join(shown[-1]) if shown else ""
    return Origin(dotted_path(paths[-1]) if paths else "", operation, line)
