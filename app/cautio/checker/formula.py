"""Read a formula into a list of operations. Python's parser reads it, and nothing runs it."""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection
from itertools import pairwise
from typing import NamedTuple

CONSTANT, VARIABLE, ADD, MULTIPLY, MAX, ABS, POWER, EXP, LOG, SIN, COS, TANH = range(12)
LONGEST_FORMULA, MOST_OPERATIONS, _DEEPEST = 4096, 512, 200

_FUNCTIONS = {"abs": ABS, "exp": EXP, "log": LOG, "sin": SIN, "cos": COS, "tanh": TANH}
_ALL_FUNCTIONS = "abs, min, max, clip, sqrt, exp, log, sin, cos and tanh"
_QUOTED = r"""'[^'\\\x00-\x1f]*'|"[^"\\\x00-\x1f]*\""""
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(rf"{_QUOTED}|{_NUMBER}(?![\w.])|[^\W\d](?:\w|\.\w)*|[-+*/^(),\[\]<>=\s]")
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_FOLDED = {ADD: operator.add, MULTIPLY: operator.mul}


class FormulaError(ValueError):
    """`position` counts characters from 0."""

    def __init__(self, fault: str, position: int) -> None:
        super().__init__(fault)
        self.fault, self.position = fault, position


class Operation(NamedTuple):
    """`first` and `second` are earlier operations, or a variable's number."""

    kind: int
    first: int = 0
    second: int = 0
    number: float = 0.0  # a constant or an exponent


class Formula:
    """`variable` gives a name's number, or raises LookupError with what is wrong.

    Equal parts become one operation, so that their errors cancel. A condition becomes its margin,
    which is positive where it holds and negative where it does not.
    """

    def __init__(
        self, text: str, variable: Callable[[str], int], is_condition: bool = False
    ) -> None:
        self.text, self._variable = text, variable
        self._numbered: dict[Operation, int] = {}
        self.operations: list[Operation] = []
        # Where each operation was written, and each variable's start, stop and number.
        self.positions: list[int] = []
        self.mentions: list[tuple[int, int, int]] = []
        self._root, self._strictness = self._tree(), set[bool]()
        self.result = (self._margin if is_condition else self._read)(self._root, 0)

    def must_hold(self, least_margin: float) -> bool:
        return least_margin > 0 or (least_margin == 0 and True not in self._strictness)

    def may_hold(self, greatest_margin: float) -> bool:
        return greatest_margin > 0 or (greatest_margin == 0 and False in self._strictness)

    def reads(self, variables: Collection[int]) -> bool:
        return any(number in variables for *_, number in self.mentions)

    def clip(self, low: float, high: float) -> None:
        ends = [self._constant(self._root, end) for end in (low, high)]
        self.result = self._extreme(
            self._root, False, [self._extreme(self._root, True, [self.result, ends[0]]), ends[1]]
        )

    def _margin(self, node: ast.expr, depth: int) -> int:
        if isinstance(node, ast.BoolOp):
            return self._extreme(
                node,
                isinstance(node.op, ast.Or),
                [self._margin(own, depth + 1) for own in node.values],
            )
        if not isinstance(node, ast.Compare) or not all(
            type(own) in _COMPARISONS for own in node.ops
        ):
            raise self._fault(node, "needs a comparison here, with <=, >=, < or >")
        sides, margins = [self._read(own, depth + 1) for own in (node.left, *node.comparators)], []
        for comparison, pair in zip(node.ops, pairwise(sides), strict=True):
            less, more = pair if isinstance(comparison, ast.Lt | ast.LtE) else pair[::-1]
            margins.append(self._add(node, ADD, more, self._negated(node, less)))
            self._strictness.add(isinstance(comparison, ast.Lt | ast.Gt))
        return self._extreme(node, False, margins) if len(margins) > 1 else margins[0]

    def _tree(self) -> ast.expr:
        if len(self.text) > LONGEST_FORMULA:
            raise FormulaError(f"is longer than {LONGEST_FORMULA} characters", LONGEST_FORMULA)
        # Names become `_`, so that any column's name will do, and `^` gets a power's precedence.
        source, self._origins, self._names = "(", [0], dict[int, str]()
        position = depth = 0
        while position < len(self.text):
            if (found := _TOKEN.match(self.text, position)) is None:
                is_number = self.text[position] in "0123456789."
                fault = "has a malformed number (write 2*x for 2x)" if is_number else ""
                raise FormulaError(fault or f"cannot have {self.text[position]!r}", position)
            token = found[0]
            if (depth := depth + (token == "(") - (token == ")")) < 0:
                raise FormulaError("closes a bracket that was not opened", position)
            if token.isspace() or token == "^":
                token = " " if token.isspace() else "**"
            elif token[0] not in "0123456789.-+*/(),[]<>=" and token not in ("and", "or"):
                self._names[len(source)], token = token, "_ "
            source += token
            self._origins += [position] * len(token)
            position = found.end()
        self._origins += [position] * 2
        try:
            return ast.parse(source + ")", mode="eval").body
        except SyntaxError as error:
            at = position if depth else self._origins[min((error.offset or 1) - 1, len(source))]
            fault = "lacks a closing bracket" if depth else "is not a well-formed expression"
            raise FormulaError(fault, at) from None
        except (RecursionError, MemoryError):
            raise FormulaError("is nested too deeply", 0) from None

    def _fault(self, node: ast.expr, fault: str) -> FormulaError:
        return FormulaError(fault, self._origins[node.col_offset])

    def _add(self, node: ast.expr, kind: int, *operands: int, number: float = 0.0) -> int:
        known = [self.operations[i] for i in operands] if kind in _FOLDED else []
        if known and known[0].kind == known[1].kind == CONSTANT:
            return self._constant(node, _FOLDED[kind](known[0].number, known[1].number))
        if kind == MULTIPLY and operands[0] == operands[1]:
            kind, operands, number = POWER, operands[:1], 2.0
        operation = Operation(kind, *sorted(operands))._replace(number=number)
        if operation not in self._numbered:
            if len(self.operations) == MOST_OPERATIONS:
                raise self._fault(node, f"has more than {MOST_OPERATIONS} operations")
            self._numbered[operation] = len(self.operations)
            self.operations.append(operation)
            self.positions.append(self._origins[node.col_offset])
        return self._numbered[operation]

    def _constant(self, node: ast.expr, value: float) -> int:
        if not abs(value) <= 1e100:
            raise self._fault(node, "has a number beyond ±1e100")
        return self._add(node, CONSTANT, number=float(value))

    def _negated(self, node: ast.expr, operand: int) -> int:
        return self._add(node, MULTIPLY, self._constant(node, -1.0), operand)

    def _read(self, node: ast.expr, depth: int) -> int:
        if depth > _DEEPEST:
            raise self._fault(node, f"has more than {_DEEPEST} terms or brackets in a row")
        match node:
            case ast.Constant(value=int(value) | float(value)):
                return self._constant(node, value)
            case ast.Name() | ast.Subscript(value=ast.Name(), slice=ast.Constant(value=int())):
                return self._named(node)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                operand = self._read(node.operand, depth + 1)
                return self._negated(node, operand) if isinstance(node.op, ast.USub) else operand
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow()):
                left, right = self._read(node.left, depth + 1), self._read(node.right, depth + 1)
                return self._binary(node, left, right)
            case ast.Call(func=ast.Name(), keywords=[]):
                return self._called(node, [self._read(own, depth + 1) for own in node.args])
        raise self._fault(node, "needs a number, a variable or arithmetic here")

    def _named(self, node: ast.expr) -> int:
        name = self._names[node.col_offset]
        start = self._origins[node.col_offset]
        stop = start + len(name)
        if isinstance(node, ast.Subscript):
            name += f"[{ast.unparse(node.slice)}]"
            stop = self._origins[(node.end_col_offset or 0) - 1] + 1
        try:
            number = self._variable(name)
        except LookupError as error:
            if name == "pi":
                return self._constant(node, math.pi)
            raise self._fault(node, error.args[0]) from None
        self.mentions.append((start, stop, number))
        return self._add(node, VARIABLE, number)

    def _binary(self, node: ast.BinOp, left: int, right: int) -> int:
        known = [self.operations[i] for i in (left, right)]
        if isinstance(node.op, ast.Pow):
            if known[1].kind != CONSTANT:
                logarithm = self._add(node, LOG, left)
                return self._add(node, EXP, self._add(node, MULTIPLY, right, logarithm))
            if not abs(exponent := known[1].number) <= 64:
                raise self._fault(node.right, "has an exponent beyond ±64")
            if exponent in (0, 1):
                return left if exponent else self._constant(node, 1.0)
            return self._add(node, POWER, left, number=exponent)
        if isinstance(node.op, ast.Div):
            if known[0].kind == known[1].kind == CONSTANT and known[1].number:
                return self._constant(node, known[0].number / known[1].number)
            right = self._add(node.right, POWER, right, number=-1.0)
        right = self._negated(node, right) if isinstance(node.op, ast.Sub) else right
        return self._add(
            node, ADD if isinstance(node.op, ast.Add | ast.Sub) else MULTIPLY, left, right
        )

    def _called(self, node: ast.Call, arguments: list[int]) -> int:
        name = self._names[node.func.col_offset]
        if name not in (*_FUNCTIONS, "sqrt", "min", "max", "clip"):
            raise self._fault(node, f"calls {name[:64]}, but the functions are {_ALL_FUNCTIONS}")
        if name in ("min", "max") and len(arguments) > 1:
            return self._extreme(node, name == "max", arguments)
        if len(arguments) != (wanted := {"clip": 3, "min": 2, "max": 2}.get(name, 1)):
            raise self._fault(node, f"gives {name} {len(arguments)} arguments, not {wanted}")
        if name == "clip":
            return self._extreme(
                node, False, [self._extreme(node, True, arguments[:2]), arguments[2]]
            )
        if name == "sqrt":
            return self._add(node, POWER, arguments[0], number=0.5)
        return self._add(node, _FUNCTIONS[name], arguments[0])

    def _extreme(self, node: ast.expr, is_greatest: bool, arguments: list[int]) -> int:
        found, *others = arguments if is_greatest else [self._negated(node, i) for i in arguments]
        for other in others:
            found = self._add(node, MAX, found, other)
        return found if is_greatest else self._negated(node, found)


def is_short(number: float) -> bool:
    """Whether float32 holds it exactly."""
    return number == 0 or (
        1e-30 < abs(number) < 1e30 and (math.frexp(number)[0] * 2**24).is_integer()
    )
