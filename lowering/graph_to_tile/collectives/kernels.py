"""The kernels of collectives. Each returns its number of blocks.

A chip first copies what it offers into its own part of a window. It meets its peers, and then reads
what it needs from their parts.
"""

from ....dialects import graph
from ....dialects.aicore.hardware import LINE_BYTES, SECTOR_BYTES
from ....dialects.common import sizes
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, ceil_div, compute, maximum, minimum, round_up
from .exchange import Exchange

_RUN_FIELDS = 4


def emit_chunks(exchange: Exchange, op: graph.CollectiveOp) -> Int:
    """For the collectives that move equal chunks. An operand is one chunk, or one for each chip.

    A block takes the same stretch of each chunk on every chip. So it need meet only the blocks of
    its own number.
    """
    kernel = exchange.kernel
    host = kernel.host
    among = exchange.among
    count = host.size(op.input_type().count)
    is_cut = _is_cut(exchange, op, count)
    chunk = host.select(is_cut, count // among, count)
    size_bytes = exchange.element.size_bytes
    share = round_up(ceil_div(chunk, exchange.cores), SECTOR_BYTES // size_bytes)
    share = maximum(share, LINE_BYTES // size_bytes)
    blocks = maximum(minimum(ceil_div(chunk, share), exchange.cores), 1)

    is_cut = kernel.parameter(host.select(is_cut, 1, 0), "is_cut")
    chunk = kernel.parameter(chunk, "chunk")
    share = kernel.parameter(share, "share")
    with exchange.body.grid([chunk], [share]) as (start,):
        block = _Block(exchange, chunk, start, minimum(share, chunk - start), start // share)
        own_chunk = is_cut * exchange.rank * chunk
        exchange.body.branch(compute("ne", is_cut, 0), block.offer_each_chunk, block.offer)
        exchange.meet()
        if isinstance(op, graph.AllGatherOp | graph.AllToAllOp):
            block.gather(own_chunk, 0)
        elif isinstance(op, graph.ReduceScatterOp):
            block.sum(own_chunk, stays=0)
        else:
            block.sum(own_chunk, stays=is_cut)
            exchange.body.branch(compute("ne", is_cut, 0), block.gather_sums)
    return blocks


def _is_cut(exchange: Exchange, op: graph.CollectiveOp, count: Int) -> Int:
    """On the host: whether the operand has a chunk for each chip."""
    if not isinstance(op, graph.AllReduceOp):
        return int(not isinstance(op, graph.AllGatherOp))
    # Two shots keep the sum in the window, which would round it to the operand's type.
    would_round = exchange.element not in (op.type.element, Element.F32)
    if op.two_shot_from is None or would_round:
        return 0
    even = exchange.kernel.host.select(compute("eq", count % exchange.among, 0), count, 0)
    return compute("sge", even, max(op.two_shot_from.value.data, 1))


class _Block:
    """Its stretch of a chunk has this `start` and `length`."""

    def __init__(self, exchange: Exchange, chunk: Int, start: Int, length: Int, number: Int):
        self.exchange = exchange
        self.chunk = chunk
        self.start = start
        self.length = length
        self.first_peer = exchange.rank + number + 1
        self.own = exchange.start_of(exchange.rank) + start

    def offer(self) -> None:
        exchange = self.exchange
        exchange.copy(exchange.source, self.start, exchange.own_window, self.own, self.length)

    def offer_each_chunk(self) -> None:
        exchange = self.exchange
        body = exchange.body
        among = exchange.among
        with exchange.stretches(self.length, exchange.width) as (at, length):
            view = body.view(exchange.source, self.start + at, (among, length), (self.chunk, 1))
            value = body.load(view, (0, 0), (among, exchange.width))
            exchange.store(value, exchange.own_window, self.own + at, self.chunk, length)

    def sum(self, offset: Int, stays: Int) -> None:
        """Sum the peers' chunks at `offset`. If the sum `stays`, it replaces this chip's own."""
        exchange = self.exchange
        with exchange.stretches(self.length, exchange.width) as (at, length):
            start = self.start + at
            rows = exchange.from_each_chip(lambda _: offset + start, length, self.first_peer)
            total = exchange.summed(rows)
            exchange.body.branch(
                compute("ne", stays, 0),
                lambda: exchange.store(
                    total, exchange.own_window, self.own + offset + at, 1, length
                ),
                lambda: exchange.store(total, exchange.result, start, 1, length),
            )

    def gather(self, offset: Int, step: Int) -> None:
        """Chunk r of the result is the one at `offset + r * step` of the chip of rank r."""
        exchange = self.exchange
        with exchange.stretches(self.length, exchange.width) as (at, length):
            start = self.start + at
            rows = exchange.from_each_chip(
                lambda rank: offset + rank * step + start, length, self.first_peer
            )
            exchange.store(rows, exchange.result, start, self.chunk, length)

    def gather_sums(self) -> None:
        self.exchange.meet()
        self.gather(0, self.chunk)


def emit_offer(exchange: Exchange, op: graph.CollectiveOp) -> Int:
    """Copies the rows that a `graph.fetch_rows` offers.

    It is a kernel of its own, since any block of a peer may read what any block here has copied.
    """
    kernel = exchange.kernel
    rows, width = map(kernel.size, op.input_type().shape)
    count = kernel.index(2, 0, rows + 1) * width
    step = exchange.tile_elements
    with exchange.body.grid([count], [step]) as (start,):
        place = exchange.start_of(exchange.rank) + start
        exchange.copy(
            exchange.source, start, exchange.own_window, place, minimum(count - start, step)
        )
    most_tiles = ceil_div(kernel.host.size(op.input_type().count), step)
    return maximum(minimum(most_tiles, exchange.cores), 1)


def emit_fetch(exchange: Exchange, op: graph.CollectiveOp) -> Int:
    """The blocks take the runs in turn. If there are few, several blocks share each."""
    kernel = exchange.kernel
    body = exchange.body
    runs = sizes.evaluate(op.input_type(1).shape[0], {})
    pieces = max(exchange.cores // max(runs, 1), 1)
    blocks = max(min(runs * pieces, exchange.cores), 1)
    offered, width = map(kernel.size, op.input_type().shape)
    rows = kernel.size(op.type.shape[0])
    with body.grid([blocks], [1]) as (block,):
        exchange.meet()
        with body.loop(block, runs * pieces, blocks) as number:
            entry = number // pieces * _RUN_FIELDS
            limits = exchange.among, offered + 1, rows + 1, offered + 1
            rank, first, place, length = (
                kernel.index(1, entry + field, limit) for field, limit in enumerate(limits)
            )
            count = length * width
            share = ceil_div(count, pieces)
            start = minimum(number % pieces * share, count)
            exchange.copy(
                exchange.window,
                exchange.start_of(rank) + first * width + start,
                exchange.result,
                place * width + start,
                minimum(share, count - start),
            )
    return blocks
