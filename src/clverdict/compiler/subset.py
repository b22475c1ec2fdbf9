"""Compiles a small subset of Python to LLVM IR. The checks' runtime is written in it.

An `int` is 64 bits and wraps; `//` and `%` truncate, so they are used on values that are not negative. A `float` is
a double. A `Struct` or an array is an address. Functions must be annotated, a variable keeps the type of its first
value, and a module's constants are folded in.
"""

import ast
import inspect
import sys
from collections.abc import Callable, Mapping, Set
from functools import cache, partial
from typing import Any, NamedTuple

from clverdict.compiler.emit.builder import Builder, Register, signature, type_of
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.types import Type
from clverdict.compiler.runtime.memory import Array, Struct, Word

Function = Callable[..., Any]
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.Mod: "srem"}
_ARITHMETIC |= {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "ashr"}
_COMPARISONS = {ast.Eq: ("eq", "oeq"), ast.NotEq: ("ne", "une"), ast.Lt: ("slt", "olt"), ast.LtE: ("sle", "ole")}
_COMPARISONS |= {ast.Gt: ("sgt", "ogt"), ast.GtE: ("sge", "oge")}
_INTRINSICS = {"sqrt", "floor", "fma"}
_ELEMENTS = {kind.text: kind for kind in (t.I8, t.I16, t.I32, t.I64, t.DOUBLE)}


class _Typed(NamedTuple):
    """A value with its Python type, which tells one kind of address from another."""

    register: Register
    kind: type


@cache
def _definitions(module: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def symbol(function: Function) -> str:
    if getattr(function, "in_c", False):
        return function.__name__
    return f"{function.__module__.rsplit('.', 1)[1]}.{function.__name__}"


def is_inline(function: Function) -> bool:
    return "alwaysinline" in getattr(function, "attributes", "")


class Library:
    """The functions that one LLVM module defines and declares."""

    def __init__(
        self,
        defines: Callable[[Function], bool],
        constants: Mapping[str, object] = {},
        exported: Set[Function] = frozenset(),
    ) -> None:
        self._defines, self.constants, self._exported = defines, constants, exported
        self.text: dict[str, str] = {}
        self.results: dict[str, Type] = {}
        """What each function that a `Builder` has added returns."""
        self.room_to_inline = 0
        """So many more lines of such functions are inlined whatever LLVM thinks of their size."""
        self.used: dict[Function, None] = {}
        self.imported: set[str] = set()
        """The Python modules whose compiled functions it calls."""

    def use(self, function: Function) -> str:
        """Makes the function available, and returns the start of a call to it."""
        name, (parameters, result) = symbol(function), signature(function)
        in_c = getattr(function, "in_c", False)
        if in_c and function.__name__ in _INTRINSICS:
            return f"call double @llvm.{function.__name__}"
        returns = type_of(result).text
        self.used[function] = None
        if name not in self.text:
            self.text[name] = ""
            if not in_c and self._defines(function):
                self._define(name, function)
            elif not getattr(function, "generated", False):
                kinds = ", ".join(type_of(kind).text for kind in parameters.values())
                pure = " memory(none) willreturn" if in_c and result is float else ""
                cold = " cold" * ("cold" in getattr(function, "attributes", ""))
                self.text[name] = f"declare {returns} @{name}({kinds}) nounwind{pure}{cold}"
                self.imported |= set() if in_c else {function.__module__}
        return f"call {returns} @{name}"

    def _define(self, name: str, function: Function) -> None:
        translated = _translate(function, frozenset(self.constants.items()), function in self._exported)
        self.text |= {name: translated.text, **translated.tables}
        for callee in translated.callees:
            self.use(callee)


class _Translated(NamedTuple):
    text: str
    tables: dict[str, str]
    callees: list[Function]


@cache
def _translate(function: Function, constants: frozenset[tuple[str, object]], exported: bool) -> _Translated:
    """Every kernel needs much the same functions, so each is translated once."""
    library = Library(lambda _: False, dict(constants))
    translator = _Translator(library, function)
    return _Translated(translator.definition(exported), translator.tables, list(library.used))


class _Translator:
    def __init__(self, library: Library, function: Function) -> None:
        self._constants, self._function, self._b = library.constants, function, Builder(library)
        self._variables: dict[str, _Typed] = {}
        """Each one's slot."""
        self._loops: list[tuple[str, str]] = []
        self.tables: dict[str, str] = {}

    def definition(self, exported: bool) -> str:
        b, function = self._b, self._function
        parameters, result = signature(function)
        given = [Register(b, f"%given.{name}", type_of(kind)) for name, kind in parameters.items()]
        for register, (name, kind) in zip(given, parameters.items(), strict=True):
            self._assign(ast.Name(name), _Typed(register, kind))
        self._block(_definitions(function.__module__)[function.__name__].body)
        b.lines.append("ret void" if result is type(None) else "unreachable")
        header = f"{type_of(result).text} @{symbol(function)}({', '.join(map(str, given))})"
        return b.function(f"{'' if exported else 'internal'} {header} nounwind {getattr(function, 'attributes', '')}")

    def _constant(self, value: object) -> _Typed:
        assert isinstance(value, int | float), value
        kind = next(kind for kind in (bool, int, float) if isinstance(value, kind))
        return _Typed(self._b.const(type_of(kind), value), kind)

    def _known(self, node: ast.expr) -> object:
        """What a name outside the function stands for; None for anything else."""
        if isinstance(node, ast.Name) and node.id not in self._variables:
            return self._constants.get(node.id, self._function.__globals__.get(node.id))
        if isinstance(node, ast.Attribute) and (owner := self._known(node.value)) is not None:
            return getattr(owner, node.attr)
        return None

    def _as(self, value: _Typed, kind: type) -> Register:
        register, wanted = value.register, type_of(kind)
        if register.type is wanted:
            return register
        if kind is bool:
            return register.nonzero
        if value.kind is float:
            return register.intrinsic("fptosi.sat", result=wanted)
        if kind is Word:
            return register.resize(wanted)
        return register.cast(("uitofp" if value.kind is bool else "sitofp") if kind is float else "zext", wanted)

    def _pair(self, left: _Typed, right: _Typed) -> tuple[Register, Register, type]:
        kind = float if float in (left.kind, right.kind) else bool if left.kind is right.kind is bool else int
        kind = Word if kind is int and Word in (left.kind, right.kind) else kind
        return self._as(left, kind), self._as(right, kind), kind

    def _binary(self, operator: ast.operator, left: _Typed, right: _Typed) -> _Typed:
        if isinstance(operator, ast.Div):
            return _Typed(self._as(left, float) / self._as(right, float), float)
        a, b, kind = self._pair(left, right)
        return _Typed(a.binary(f"{'f' if kind is float else ''}{_ARITHMETIC[type(operator)]}", b), kind)

    def _compare(self, operator: ast.cmpop, left: _Typed, right: _Typed) -> _Typed:
        a, b, kind = self._pair(left, right)
        return _Typed(a.test(_COMPARISONS[type(operator)][kind is float], b), bool)

    def _place(self, node: ast.Attribute | ast.Subscript) -> tuple[Register, Type, type]:
        """The pointer, the type in memory, and the Python type."""
        table = self._known(node.value)
        if isinstance(table, tuple) and isinstance(node, ast.Subscript):
            name, items = f"table.{abs(hash(table))}", ", ".join(f"i64 {int(item)}" for item in table)
            self.tables[name] = f"@{name} = private constant [{len(table)} x i64] [{items}]"
            return Register(self._b, f"@{name}", t.PTR).element(t.I64, self._integer(node.slice)), t.I64, int
        base = self._value(node.value)
        if isinstance(node, ast.Attribute):
            assert issubclass(base.kind, Struct), ast.unparse(node)
            kind = base.kind.FIELDS[node.attr][1]
            return base.register.field(base.kind, node.attr), t.DOUBLE if kind is float else t.I64, kind
        assert issubclass(base.kind, Array), ast.unparse(node)
        stored = _ELEMENTS[base.kind.LLVM]
        return base.register.element(stored, self._integer(node.slice)), stored, float if stored.is_float else int

    def _either(self, test: Register, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        b, labels, done = self._b, (self._b.label(), self._b.label()), self._b.label()
        b.branch(test, *labels)
        for label, arm in zip(labels, (then, otherwise), strict=True):
            b.start(label)
            arm()
            b.jump(done)
        b.start(done)

    def _choose(self, test: Register, then: Callable[[], _Typed], otherwise: Callable[[], _Typed]) -> _Typed:
        result = self._temporary()
        self._either(test, lambda: self._assign(result, then()), lambda: self._assign(result, otherwise()))
        return self._value(result)

    def _temporary(self) -> ast.Name:
        return ast.Name(f".{self._b.label()}")

    def _test(self, node: ast.expr) -> Register:
        return self._as(self._value(node), bool)

    def _integer(self, node: ast.expr) -> Register:
        return self._as(self._value(node), int)

    def _call(self, node: ast.Call) -> _Typed:
        args, target = [self._value(arg) for arg in node.args], self._known(node.func)
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        target = {"int": int, "float": float, "bool": bool}.get(name, target)
        if isinstance(target, type):
            return _Typed(self._as(args[0], target), target)
        if name == "abs":
            if args[0].kind is float:
                return _Typed(abs(args[0].register), float)
            args, name = [args[0], _Typed(-self._as(args[0], int), int)], "max"
        if name in ("min", "max"):  # like Python's: the first, unless the second is beyond it
            a, b, kind = self._pair(*args)
            beyond = self._compare(ast.Lt() if name == "min" else ast.Gt(), args[1], args[0])
            return _Typed(beyond.register.choose(b, a), kind)
        assert callable(target), ast.unparse(node)
        parameters, result = signature(target)
        passed = [self._as(arg, kind) for arg, kind in zip(args, parameters.values(), strict=True)]
        if getattr(target, "reinterprets", False):
            return _Typed(passed[0].cast("bitcast", type_of(result)), result)
        if instruction := getattr(target, "instruction", None):
            operands = (each.ref for each in (passed[0].cast("inttoptr", t.PTR), *passed[1:]))
            return _Typed(self._b.op(instruction.format(*operands), t.I64), int)
        return _Typed(self._b.call(target, *passed), result)

    def _value(self, node: ast.expr) -> _Typed:
        if (known := self._known(node)) is not None:
            return self._constant(known)
        match node:
            case ast.Constant():
                return self._constant(node.value)
            case ast.Name():
                slot, kind = self._variables[node.id]
                return _Typed(slot.load(type_of(kind)), kind)
            case ast.Attribute() | ast.Subscript():
                place, stored, kind = self._place(node)
                return _Typed(place.load(stored).resize(type_of(kind)), kind)
            case ast.BinOp():
                return self._binary(node.op, self._value(node.left), self._value(node.right))
            case ast.UnaryOp(op=ast.Not()):
                return _Typed(~self._test(node.operand), bool)
            case ast.UnaryOp(op=ast.Invert()):
                return _Typed(~self._integer(node.operand), int)
            case ast.UnaryOp(op=ast.USub()):
                value = self._value(node.operand)
                kind = float if value.kind is float else int
                return _Typed(-self._as(value, kind), kind)
            case ast.Compare(ops=[ast.In() | ast.NotIn() as test], comparators=[ast.Tuple(elts=choices)]):
                any_of = ast.BoolOp(ast.Or(), [ast.Compare(node.left, [ast.Eq()], [choice]) for choice in choices])
                return self._value(any_of if isinstance(test, ast.In) else ast.UnaryOp(ast.Not(), any_of))
            case ast.Compare():
                values = [self._value(each) for each in (node.left, *node.comparators)]
                tests = [self._compare(op, values[i], values[i + 1]) for i, op in enumerate(node.ops)]
                return tests[0] if len(tests) == 1 else self._binary(ast.BitAnd(), *tests)
            case ast.BoolOp(values=[first, *others]):
                rest = others[0] if len(others) == 1 else ast.BoolOp(node.op, others)
                arms = [lambda: _Typed(self._test(rest), bool), lambda: self._constant(isinstance(node.op, ast.Or))]
                return self._choose(self._test(first), *(arms if isinstance(node.op, ast.And) else arms[::-1]))
            case ast.IfExp(body=ast.Name(), orelse=ast.Name()):  # no branch, which lanes would take apart
                flag, then = self._test(node.test), self._value(node.body)
                return _Typed(flag.choose(then.register, self._as(self._value(node.orelse), then.kind)), then.kind)
            case ast.IfExp():
                return self._choose(
                    self._test(node.test), lambda: self._value(node.body), lambda: self._value(node.orelse)
                )
            case ast.Call():
                return self._call(node)
        raise SyntaxError(ast.unparse(node))

    def _assign(self, target: ast.expr, value: _Typed) -> None:
        if isinstance(target, ast.Name):
            if target.id not in self._variables:
                self._variables[target.id] = _Typed(self._b.slot(type_of(value.kind).text), value.kind)
            slot, kind = self._variables[target.id]
            assert value.kind is not float or kind is float, f"{target.id} was an int"
            slot.store(self._as(value, kind))
        else:
            assert isinstance(target, ast.Attribute | ast.Subscript)
            place, stored, kind = self._place(target)
            place.store(self._as(value, kind).resize(stored))

    def _loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        b = self._b
        head, inside, again, done = (b.label() for _ in range(4))
        b.jump(head)
        b.start(head)
        b.branch(self._test(test), inside, done)
        b.start(inside)
        self._loops.append((again, done))
        self._block(body)
        self._loops.pop()
        b.jump(again)
        b.start(again)
        self._block(step)
        b.jump(head)
        b.start(done)

    def _block(self, statements: list[ast.stmt]) -> None:
        b = self._b
        for node in statements:
            match node:
                case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=sources)):
                    for target, value in zip(targets, [self._value(source) for source in sources], strict=True):
                        self._assign(target, value)
                case ast.Assign():
                    value = self._value(node.value)
                    for target in node.targets:
                        self._assign(target, value)
                case ast.AugAssign():
                    self._assign(node.target, self._binary(node.op, self._value(node.target), self._value(node.value)))
                case ast.If() if isinstance(fixed := self._known(node.test), bool):
                    self._block(node.body if fixed else node.orelse)
                case ast.If(test=ast.UnaryOp(ast.Not(), flag)) if isinstance(fixed := self._known(flag), bool):
                    self._block(node.orelse if fixed else node.body)
                case ast.If():
                    self._either(
                        self._test(node.test), partial(self._block, node.body), partial(self._block, node.orelse)
                    )
                case ast.While():
                    self._loop(node.test, node.body, [])
                case ast.For(target=ast.Name() as counter, iter=ast.Call(args=bounds)):
                    limit = self._temporary()
                    self._assign(limit, self._value(bounds[len(bounds) > 1]))
                    self._assign(counter, self._value(bounds[0] if len(bounds) > 1 else ast.Constant(0)))
                    step = ast.AugAssign(counter, ast.Add(), bounds[2] if len(bounds) > 2 else ast.Constant(1))
                    self._loop(ast.Compare(counter, [ast.Lt()], [limit]), node.body, [step])
                case ast.Break() | ast.Continue():
                    b.jump(self._loops[-1][isinstance(node, ast.Break)])
                    b.start(b.label())
                case ast.Return(value=None):
                    b.give_back(None)
                case ast.Return(value=ast.expr() as returned):
                    b.give_back(self._as(self._value(returned), signature(self._function)[1]))
                case ast.Expr(value=ast.Call() as call):
                    self._call(call)
                case ast.Expr(value=ast.Constant()):
                    pass
                case _:
                    raise SyntaxError(ast.unparse(node))
