"""Plugins with a planted fault each, and one without."""

HEADER = """
from dataclasses import dataclass
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from sfumato import passes
from sfumato.dialects import aicore, graph

def after(steps, kind, step):
    at = next((n + 1 for n, x in enumerate(steps) if isinstance(x, kind)), len(steps))
    return [*steps[:at], step, *steps[at:]]

def builder_before(op):
    return graph.GraphBuilder(lambda new: op.parent_block().insert_op_before(new, op), op.location)

def ops_named(module, name):
    return [op for op in module.walk() if op.name == name]
"""


def plugin(body, after):
    return f"""{HEADER}
@dataclass(frozen=True)
class Mine(ModulePass):
    name = "mine"

    def apply(self, ctx, module):
{body}

def pipeline(steps):
    return after(steps, passes.{after}, Mine())
"""


WRONG_OPERATION = plugin(
    """
        for op in ops_named(module, "graph.add"):
            Rewriter.replace_op(op, graph.ELEMENTWISE["sub"](op.operands, op.type))
""",
    "SetTargetPass",
)
WRONG_TAIL = plugin(
    """
        # It sums whole runs of 64, and forgets what is left over.
        for op in ops_named(module, "graph.reduce"):
            length = op.source.type.shape[op.along]
            if op.kind.data == "sum" and isinstance(length, int) and length > 64:
                build = builder_before(op)
                whole = build.slice(op.source, op.along, 0, length // 64 * 64)
                Rewriter.replace_op(op, [], [build.reduce("sum", whole, op.along)])
""",
    "DecomposePass",
)
DROPPED_FLAG = plugin(
    """
        for op in list(module.walk()):
            if isinstance(op, aicore.SetFlagOp | aicore.WaitFlagOp):
                if (op.source.data, op.destination.data) == (aicore.Pipe.V, aicore.Pipe.MTE2):
                    Rewriter.erase_op(op)
""",
    "InsertSyncPass",
)
DROPPED_PIPE_BARRIER = plugin(
    """
        for op in ops_named(module, "aicore.pipe_barrier"):
            Rewriter.erase_op(op)
""",
    "InsertSyncPass",
)
DROPPED_BARRIER = plugin(
    """
        for name in ("aicore.wait_counter", "aicore.set_cross_flag", "aicore.wait_cross_flag"):
            for op in ops_named(module, name):
                Rewriter.erase_op(op)
""",
    "CheckLegalityPass",
)
WRONG_ON_NAN = plugin(
    """
        for op in ops_named(module, "graph.max"):
            build = builder_before(op)
            a, b = op.operands
            Rewriter.replace_op(op, [], [build.apply("where", build.apply("less", a, b), b, a)])
""",
    "SetTargetPass",
)
CORRECT = plugin(
    """
        for op in ops_named(module, "graph.sub"):
            if op.type.element.is_float:
                build = builder_before(op)
                a, b = op.operands
                Rewriter.replace_op(op, [], [build.apply("add", a, build.apply("neg", b))])
""",
    "SetTargetPass",
)
