"""Arithmetic on JSON's one kind of number, where CEL has integers and doubles and will not mix them."""

import math
import operator
from collections.abc import Callable, Iterable
from itertools import permutations, product
from typing import Any

from cel_expr_python import cel

_NUMBERS = (cel.Type.INT, cel.Type.UINT, cel.Type.DOUBLE)
_ANY_TWO = list(product(_NUMBERS, repeat=2))
_MIXED = list(permutations(_NUMBERS, 2))
_TIME, _SPAN, _LIST = cel.Type.TIMESTAMP, cel.Type.DURATION, cel.Type("list<dyn>")
_JOINED = [(kind, kind) for kind in (cel.Type.STRING, cel.Type.BYTES, _LIST, _SPAN)]
_OPERANDS = {
    "_+_": [*_ANY_TWO, *_JOINED, (_TIME, _SPAN), (_SPAN, _TIME)],
    "_-_": [*_ANY_TWO, (_TIME, _TIME), (_TIME, _SPAN), (_SPAN, _SPAN)],
    "_*_": _ANY_TWO,
    "_/_": _ANY_TWO,
    "_%_": _ANY_TWO,
}


def _function(name: str, signatures: Iterable[tuple[cel.Type, ...]], run: Any = None) -> cel.FunctionDecl:
    overloads = [
        cel.Overload(f"{name}{index}", cel.Type.DYN, list(kinds), impl=run) for index, kinds in enumerate(signatures)
    ]
    return cel.FunctionDecl(name, overloads)


def _divide(dividend: float, divisor: float) -> float:
    if not divisor:  # CEL's doubles would give NaN, of which every comparison is false
        raise ValueError("divide by zero")
    if isinstance(dividend, int) and isinstance(divisor, int) and dividend % divisor == 0:
        return dividend // divisor
    return dividend / divisor


def _always(answer: bool) -> Callable[[int], bool]:
    return lambda _: answer


# The type checker takes these in place of its own operators.
CHECKER_CONFIG = cel.NewEnvConfigFromYaml(
    f"stdlib: {{exclude_functions: [{', '.join(f'{{name: {name}}}' for name in _OPERANDS)}]}}"
)
DECLARATIONS = [_function(name, operands) for name, operands in _OPERANDS.items()]

# The evaluator takes these beside its own functions, which cannot be replaced.
IMPLEMENTATIONS = [
    _function("_+_", _MIXED, operator.add),
    _function("_-_", _MIXED, operator.sub),
    _function("_*_", _MIXED, operator.mul),
    _function("_%_", [*_MIXED, (cel.Type.DOUBLE, cel.Type.DOUBLE)], math.fmod),
    _function("div", _ANY_TWO, _divide),
    *(_function(f"math.{name}", [(cel.Type.INT,)], int) for name in ("ceil", "floor", "round", "trunc")),
    *(_function(f"math.is{name}", [(cel.Type.INT,)], _always(name == "Finite")) for name in ("Finite", "Inf", "NaN")),
]


def with_true_division(checked: bytes) -> bytes:
    """A serialized expression with each `/` calling `div`. CEL's own would drop the remainder of two integers."""
    # Protobuf writes a call's name as field 2 and a length. The new name is as long, so no other length changes.
    return checked.replace(b"\x12\x03_/_", b"\x12\x03div")
