"""Gives the operands of an operation in the generic form the names that the custom form has."""

from ..ir import Op, Value

_DYNAMIC = -(2**63)
_VECTOR_SEGMENTS = ("ins", "outs", "temp_buffer", "indices")
_SEGMENTS = {
    "load": ("ins", "outs", "pad_value", "left_padding_num", "right_padding_num", "init_condition"),
    "copy": ("ins", "outs", "pad_value"),
    "nd2nz": ("ins", "outs", "pad_value", "init_condition"),
    "fixpipe": ("ins", "outs", "unit_flag_cond", "quant_scale"),
    "mmadL1": (*6 * ("ins",), "outs", "sync_related_args", "unit_flag_cond", "ins"),
    "varange": ("outs", "offset", "strides"),
    "sync_block_set": ("flag", "ffts_base_addr"),
}
_WITHOUT_SEGMENTS = ("store", "copy", "vbrc", "vtranspose", "vcumsum", "vcumprod", "vflip")
"""They have one source, one destination, and at most one further operand."""


def group_operands(op: Op) -> None:
    name = op.name.removeprefix("hivm.hir.")
    counts = op.integers("operandSegmentSizes")
    if op.name in ("memref.subview", "memref.reinterpret_cast"):
        _merge_static_indices(op)
    elif name == "sync_block_wait":
        _take_groups(op, ("flag",), [len(op.operands)])
    elif name == "vdeinterleave":
        _take_groups(op, _VECTOR_SEGMENTS, [1, len(op.operands) - 1])
    elif name in _WITHOUT_SEGMENTS:
        _take_groups(op, _SEGMENTS.get(name, _VECTOR_SEGMENTS), [1, 1, 1])
    elif counts and (name in _SEGMENTS or op.name.startswith("hivm.hir.v")):
        _take_groups(op, _SEGMENTS.get(name, _VECTOR_SEGMENTS), counts)


def _take_groups(op: Op, names: tuple[str, ...], counts: list[int]) -> None:
    for name, count in zip(names, counts, strict=False):
        op.groups.setdefault(name, []).extend(op.operands[:count])
        del op.operands[:count]


def _merge_static_indices(op: Op) -> None:
    for name in ("offsets", "sizes", "strides"):
        members: list[Value | int] = []
        for number in op.integers(f"static_{name}"):
            members.append(op.operands.pop(1) if number == _DYNAMIC else number)
        op.groups[name] = members
