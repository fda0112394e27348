"""Which of a job's tasks run on which of its nodes, as the blocks of RFC 34."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple


class Block(NamedTuple):
    """`nodes` nodes from `first_node` on take `tasks` tasks each, in turn, `repeat` times over."""

    first_node: int
    nodes: int
    tasks: int
    repeat: int = 1


def task_map(counts: Sequence[int], stride: int = 0) -> list[Block]:
    """`counts` has each node's number of tasks. They are dealt `stride` at a time, or at once."""
    blocks: list[Block] = []
    for block in _deal(counts, stride or max(counts)):
        if blocks and blocks[-1][:3] == block[:3]:
            blocks[-1] = block._replace(repeat=blocks[-1].repeat + 1)
        else:
            blocks.append(block)
    return blocks


def _deal(counts: Sequence[int], stride: int) -> Iterator[Block]:
    for dealt in range(0, max(counts), stride):
        first = 0
        for hand, equal in groupby(min(stride, count - dealt) for count in counts):
            nodes = len(list(equal))
            if hand > 0:
                yield Block(first, nodes, hand)
            first += nodes


def tasks_on(blocks: Sequence[Block], node: int) -> list[int]:
    """The numbers of one node's tasks, in order."""
    numbers, before = list[int](), 0
    for first_node, nodes, tasks, repeat in blocks:
        if 0 <= node - first_node < nodes:
            for turn in range(repeat):
                first = before + (turn * nodes + node - first_node) * tasks
                numbers += range(first, first + tasks)
        before += nodes * tasks * repeat
    return numbers


def process_mapping(blocks: Sequence[Block]) -> str:
    """The value of PMI_process_mapping (RFC 13)."""
    each = (f",({first},{nodes},{tasks})" * repeat for first, nodes, tasks, repeat in blocks)
    return f"(vector{''.join(each)})"
