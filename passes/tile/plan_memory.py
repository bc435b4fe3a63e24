from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import interface, model, sizes
from ..editing import ancestor_in, inserter_before, remove_dead_code, replace_by, users
from ..emitter import Emitter, Int, aligned, most, round_up
from ..packing import Tenant, lowest_address


@dataclass(frozen=True)
class PlanMemoryPass(ModulePass):
    """Place intermediate tensors in one workspace, sharing bytes where lifetimes do not overlap.

        %t = model.alloc : f32[n, 64]   ->   %t = model.place %offset : f32[n, 64]

    Which tensor lies above which is fixed now. The offsets follow from the sizes, so scalar code
    computes them at launch if sizes are symbolic. The model's outputs keep memory of their own.
    """

    name = "tile-plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            _plan(function)


def _plan(function: func.FuncOp) -> None:
    block, alignment = function.body.block, model.PlaceOp.ALIGNMENT_BYTES
    if any(isinstance(op, model.PlaceOp) for op in block.ops):
        return
    position = {op: index for index, op in enumerate(block.ops)}
    tenants: dict[model.AllocOp, Tenant] = {}
    for op in block.ops:
        if isinstance(op, model.AllocOp) and interface.returned(function) not in users(op.result):
            uses = [position[ancestor_in(block, user) or op] for user in users(op.result)]
            size = aligned(max(sizes.nominal(op.result.type.size_bytes), 1), alignment)
            tenants[op] = Tenant(size, min(uses, default=0), max(uses, default=0))
    if not tenants:
        return
    placed: list[Tenant] = []
    for tenant in sorted(tenants.values(), key=lambda tenant: -tenant.size_bytes):
        tenant.address = lowest_address(tenant, placed, alignment)
        placed.append(tenant)
    host = Emitter(inserter_before(next(iter(tenants))))
    ends: dict[Tenant, Int] = {}
    offsets: dict[model.AllocOp, Int] = {}
    for op, tenant in sorted(tenants.items(), key=lambda entry: entry[1].address):
        host.location = op.location
        offsets[op] = most(
            0, *dict.fromkeys(end for other, end in ends.items() if other.meets(tenant))
        )
        ends[tenant] = offsets[op] + round_up(host.size(op.result.type.size_bytes), alignment)
    places = {op: model.PlaceOp(host.value(offsets[op]), op.result.type) for op in tenants}
    for op, place in places.items():
        place.location, place.result.name_hint = op.location, op.result.name_hint
        inserter_before(op)(place)
        replace_by(op, place.result)
    remove_dead_code(block)
