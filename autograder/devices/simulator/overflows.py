"""Find the 32-bit products of sizes and indices that are then divided, as in `block * n / blocks`.

A sum or a product of wrapped numbers is still right modulo 2**32, and so may do no harm. A quotient means nothing,
though blocks that take such shares of an array can cover it all the same at nearly every length.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from autograder.devices.simulator.flow import Node, derived_from, holding_data, post_dominators
from autograder.devices.simulator.operands import Constant, Instruction, Register
from autograder.devices.simulator.values import DTYPES

_PRODUCTS = ("mul.lo.s32", "mul.lo.u32", "mad.lo.s32", "mad.lo.u32")
_LEAST_RECIPROCAL = 1 << 24  # a division by a constant is compiled to a wide product with a larger number than this
_COPIES = ("mov", "cvt", "shr")


def guard_divided_products(nodes: list[Node]) -> None:
    """Add `.divided.s32` or `.divided.u32` to each such product, in place, so that it faults if it overflows.

    Left alone are products of data or by a constant, as in a hash, and quotients that a `selp` may discard.
    """
    instructions = [each for node in nodes for each in node.body]
    if not any(each.opcode in _PRODUCTS for each in instructions):
        return
    data = holding_data(instructions)
    joins = post_dominators(nodes)
    for node in nodes:
        for index, product in enumerate(node.body):
            if product.opcode not in _PRODUCTS or product.guard or not data.isdisjoint(product.registers()[0]):
                continue
            if not all(isinstance(operand, Register) for operand in product.operands[:3]):
                continue
            quotient = _first_division(product, _sure_to_follow(node, index, joins))
            if quotient and not _may_be_discarded(quotient, instructions):
                kind = "s32" if quotient.opcode.endswith("s32") else "u32"
                node.body[index] = replace(product, opcode=f"{product.opcode}.divided.{kind}")


def _sure_to_follow(node: Node, index: int, joins: dict[Node, Node | None]) -> Iterator[Instruction]:
    yield from node.body[index + 1 :]
    while join := joins[node]:
        node = join
        yield from node.body


def _first_division(product: Instruction, following: Iterable[Instruction]) -> Instruction | None:
    """Return the first instruction that divides the product, or a sum of it and something else."""
    sums = set(product.registers()[1])
    for each in following:
        reads, writes = each.registers()
        if not each.guard and _is_division(each) and isinstance(x := each.operands[1], Register) and x.index in sums:
            return each
        is_sum = each.name == "add" and not sums.isdisjoint(reads)
        sums = sums.union(writes) if is_sum else sums.difference(writes)
    return None


def _is_division(instruction: Instruction) -> bool:
    if instruction.opcode.startswith(("mul.wide.", "mul.hi.")):
        by, dtype = instruction.operands[2], DTYPES[instruction.opcode.rpartition(".")[2]]
        return isinstance(by, Constant) and abs(int(by.as_type(dtype))) > _LEAST_RECIPROCAL
    return instruction.name in ("div", "shr")


def _may_be_discarded(quotient: Instruction, instructions: list[Instruction]) -> bool:
    copies = derived_from(quotient.registers()[1], [each for each in instructions if each.name in _COPIES])
    return any(each.name == "selp" and not copies.isdisjoint(each.registers()[0]) for each in instructions)
