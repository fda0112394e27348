"""Which of a job's tasks run on which of its nodes, as the blocks of RFC 34."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from fluxres.model.errors import InputError, quote
from fluxres.model.idset import IdSet

MAX_TASKS = 2**20  # Of a map that is read from text. It bounds the nodes too.


class Block(NamedTuple):
    """`nodes` nodes from `first_node` on take `tasks` tasks each, in turn, `repeat` times over."""

    first_node: int
    nodes: int
    tasks: int
    repeat: int = 1


def task_map(counts: Sequence[int], stride: int = 0) -> list[Block]:
    """`counts` has each node's number of tasks. They are dealt `stride` at a time, or at once."""
    return _folded(_deal(counts, stride or max(counts)))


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


def parse_task_map(text: str) -> list[Block]:
    """Reads RFC 34's JSON, the value of PMI_process_mapping, or each node's tasks, as in 0-1;2."""
    try:
        if (text := "".join(text.split())).startswith("(vector"):
            if not re.fullmatch(r"\(vector(,\([0-9]+,[0-9]+,[0-9]+\))+\)", text):
                raise ValueError("it is no vector of (NODE,NODES,TASKS)")
            triples = re.findall(r"([0-9]+),([0-9]+),([0-9]+)", text)
            return _folded(_checked([[*map(int, triple), 1] for triple in triples]))
        if text.startswith(("[[", "[]", "{")):
            found = json.loads(text)
            is_wrapped = isinstance(found, dict) and found.get("version") == 1
            return _checked(found.get("map") if is_wrapped else found)
        return _from_sets([IdSet.parse(part, strict=False) for part in text.split(";")])
    except (ValueError, RecursionError) as error:
        mend = "write one such as [[0,2,4,1]] or '0-3;4-7'"
        raise InputError(f"{quote(text)} is no task map: {error}. Give an id, or {mend}") from None


def _checked(found: object) -> list[Block]:
    if not (isinstance(found, list) and found and all(map(_is_block, found))):
        raise ValueError("it needs blocks of a first node and three counts above 0")
    blocks = [Block(*numbers) for numbers in found]
    if max(sum(b.nodes * b.tasks * b.repeat for b in blocks), count_nodes(blocks)) > MAX_TASKS:
        raise ValueError(f"it has over {MAX_TASKS} tasks or nodes")
    return blocks


def _is_block(found: object) -> bool:
    are_numbers = isinstance(found, list) and [type(n) for n in found] == [int] * 4
    return isinstance(found, list) and are_numbers and found[0] >= 0 and min(found[1:]) > 0


def _from_sets(by_node: list[IdSet]) -> list[Block]:
    if not 0 < (count := sum(map(len, by_node))) <= MAX_TASKS:
        raise ValueError(f"it needs 1 to {MAX_TASKS} tasks")
    nodes = {task: node for node, tasks in enumerate(by_node) for task in tasks}
    if len(nodes) != count or max(nodes) != count - 1:
        raise ValueError("it must have each task once, from 0 on")
    blocks: list[Block] = []
    for node, run in groupby(nodes[task] for task in range(count)):
        tasks, last = len(list(run)), blocks[-1] if blocks else None
        if last and (last.first_node + last.nodes, last.tasks) == (node, tasks):
            blocks[-1] = last._replace(nodes=last.nodes + 1)
        else:
            blocks.append(Block(node, 1, tasks))
    return _folded(blocks)


def _folded(blocks: Iterable[Block]) -> list[Block]:
    """Equal blocks in a row become one that repeats."""
    return [block._replace(repeat=len(list(equal))) for block, equal in groupby(blocks)]


def count_nodes(blocks: Sequence[Block]) -> int:
    return max(block.first_node + block.nodes for block in blocks)


def tasks_by_node(blocks: Sequence[Block], count: int) -> list[list[int]]:
    """`tasks_on` for each of `count` nodes, in one pass."""
    numbers, first = [list[int]() for _ in range(count)], 0
    for first_node, nodes, tasks, repeat in blocks:
        for turn in range(nodes * repeat):
            numbers[first_node + turn % nodes] += range(first, first := first + tasks)
    return numbers
