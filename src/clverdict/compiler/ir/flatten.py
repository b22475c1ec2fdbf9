"""Builds one function from a kernel or a helper, by inlining every call but those of the helpers that stay functions.

What a call promises does not vanish with the call: it becomes a claim, an exclusion, or a flag on the callee's ops.
"""

from collections.abc import Callable, Sequence, Set
from typing import TypeVar

from msgspec.structs import replace

from clverdict.compiler import Unsupported
from clverdict.compiler.frontend import KERNEL_BODY, is_block_kernel
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.body import Allocate, Instruction, Invoke
from clverdict.compiler.ir.declarations import RESULT
from clverdict.compiler.ir.inlining import require_room
from clverdict.compiler.ir.mangling import demangle
from clverdict.compiler.ir.model import (
    NOWHERE,
    Access,
    Address,
    Argument,
    Block,
    Bulk,
    Call,
    Claim,
    Constant,
    Exclusion,
    Expect,
    Function,
    Inner,
    Location,
    Narrow,
    Offset,
    Op,
    Restriction,
    Root,
    Statement,
    Unordered,
    Use,
    Value,
    Variable,
)
from clverdict.compiler.ir.module import Attributes, Operand, Symbol, require_variable_fits, unquote
from clverdict.compiler.ir.procedures import CallGraph, Procedure
from clverdict.compiler.ir.promises import Promise, unknown
from clverdict.compiler.ir.reader import find_variable
from clverdict.compiler.ir.statements import Marker
from clverdict.compiler.ir.variables import RETURNED
from clverdict.compiler.prelude import ALIGNED_POINTER
from clverdict.findings.facts.language import ASSUMED

AnyOp = TypeVar("AnyOp", bound=Op)


def _source_name(name: str) -> str:
    return unquote(name.lstrip("%")).decode(errors="replace").removesuffix(".addr").partition("#")[0]


def _within(location: Location, call: Location) -> Location:
    """The place as this call reaches it. It may have callers already, if a module came with calls inlined."""
    return Location(
        location.file, location.line, location.column, _within(location.caller, call) if location.caller else call
    )


def _innermost(kind: t.Type) -> int:
    return _innermost(kind.members[0]) if kind.kind == "array" else kind.size


def reverse_post_order(entry: Block) -> list[Block]:
    order, seen, stack = [], {entry}, [(entry, reversed(entry.successors))]
    while stack:
        following = next((block for block in stack[-1][1] if block not in seen), None)
        if following:
            seen.add(following)
            stack.append((following, reversed(following.successors)))
        else:
            order.append(stack.pop()[0])
    return order[::-1]


def _inner(array: t.Type, base: Value) -> Inner | None:
    """What part of a larger object the array at `base` is. None if only the allocation bounds it."""
    if not array.size or (isinstance(base, Address) and base.root.size == array.size):
        return None
    if isinstance(base, Offset) and base.member is array:
        if base.is_last and array.count == 1:
            return None  # OpenCL C has no flexible member, so this is how one is written
        return "last member" if base.is_last else "member"
    if isinstance(base, Offset) and (base.constant or base.scales):
        return "row"
    return "row" if isinstance(base, Address) and base.offset else "first row"


class Postponed(Op, kw_only=True):
    """A call of a helper that stays a function, until it is known what its arguments point into."""

    procedure: Procedure
    purity: Promise
    is_used: bool


class Flattener:
    """Makes the parts of one kernel, one after another. They share the roots of the program's variables."""

    def __init__(
        self, graph: CallGraph, staying: Set[Procedure], synchronises: Callable[[str], bool], logs: bool
    ) -> None:
        self.graph, self.staying, self._modules, self._synchronises = graph, staying, graph.modules, synchronises
        self.logs, self.count = logs, 0
        self.null = Root("null", "NULL", t.GLOBAL)
        self._symbols: dict[str, Root] = {}
        self._begin(Promise.NONE)

    def _begin(self, purity: Promise) -> None:
        self.purity = purity
        """What the functions that are being inlined promise."""
        self.roots = [self.null]
        self.exclusions: list[Exclusion] = []
        self._entry = self.block = Block()
        self.calling: Statement | None = None
        """In logged code: the statement whose call is being inlined."""

    def _end(self, arguments: list[Argument]) -> Function:
        self.add(Op("ret", t.VOID, []))
        return Function(reverse_post_order(self._entry), self.roots, arguments, self.exclusions, is_logged=self.logs)

    def kernel(self, interior: Sequence[int]) -> Function:
        """`interior` is as in `Variant`."""
        source = self.graph.kernel
        signature = self._modules[source.unit].signature(source.name, source.unit)
        arguments: list[Argument] = []
        values: list[Value] = []
        for index, parameter in enumerate(source.parameters):
            if parameter.type.kind != "pointer":
                arguments.append(Argument("argument", parameter.type, [], index=index))
                values.append(arguments[-1])
                continue
            struct = parameter.attributes.by_value
            space = t.CONSTANT if struct else signature.arguments[index].space
            name = signature.arguments[index].name if is_block_kernel(source.name) else _source_name(parameter.name)
            root = Root("argument", name, space, align=128, argument=index)
            self.roots.append(root)
            values.append(Address(parameter.type, root))
            if index in interior:
                arguments.append(Argument("argument", t.I64, [], index=index))
                values[-1] = self.add(Offset("offset", parameter.type, [values[-1], arguments[-1]], scales=(1,)))
            if struct:
                values[-1] = self.copy_of(parameter.name, struct, parameter.attributes.align, values[-1], NOWHERE)
        _Activation(self, source, t.VOID, NOWHERE, is_kernel=True).inline(values, is_used=False)
        for index, other in enumerate(self._modules):  # a pointer in memory may lead to any variable at program scope
            for name in other.variable_names:
                if other.variable(name).space != t.LOCAL:
                    self.variable_root(f"{index}:{name}")
        return self._end(arguments)

    def helper(self, call: Postponed, first: Sequence[Op], args: list[Value], result: Variable | None) -> Function:
        """It begins with the ops `first`, which give its arguments."""
        self._begin(call.purity)
        self.block.ops += first
        returned = _Activation(self, call.procedure, call.type, NOWHERE).inline(args, call.is_used)
        if result and returned:
            self.add(Use("set", t.VOID, [returned], variable=result))
        return self._end([])

    def add(self, op: AnyOp) -> AnyOp:
        if self.purity is not Promise.NONE:
            op.promises |= self.purity
        self.block.ops.append(op)
        return op

    def variable_root(self, symbol: str) -> Root:
        if symbol not in self._symbols:
            unit, name = symbol.split(":", 1)
            found = self._modules[int(unit)].variable(name)
            shown = "a string" if name.startswith(".str") else found.shown or _source_name(name).split(".")[-1]
            root = Root("variable", shown, found.space, found.type.size, found.align, _innermost(found.type))
            root.symbol, root.is_const, self._symbols[symbol] = symbol, found.is_const, root
            self.roots.append(root)
        return self._symbols[symbol]

    def private(self, name: str, kind: t.Type, align: int, at: Location) -> Address:
        require_variable_fits(_source_name(name), kind)
        root = Root("variable", _source_name(name), t.PRIVATE, kind.size, align, _innermost(kind), location=at)
        root.in_pure_call = self.purity is not Promise.NONE
        self.roots.append(root)
        return Address(t.pointer(t.PRIVATE, self._modules[0].pointer_size), root)

    def copy_of(self, name: str, kind: t.Type, align: int, source: Value, at: Location) -> Address:
        copy = self.private(name, kind, align, at)
        self.add(Op("begin", t.VOID, [copy], at))
        self.add(Bulk("copy", t.VOID, [copy, source, Constant(t.I64, (kind.size,))], at))
        return copy

    def value(self, unit: int, names: dict[str, Value], operand: Operand) -> Value:
        if isinstance(operand, str):
            return names[operand]
        if isinstance(operand, Constant):
            return operand
        if isinstance(operand, Symbol):
            root = self.variable_root(find_variable(self._modules, unit, operand.name)) if operand.name else self.null
            return Address(operand.type, root, operand.offset)
        args = [self.value(unit, names, inner) for inner in operand.operands]
        return self.add(Op(operand.code, operand.type, args, promises=operand.promises))

    def expect(self, pointer: Value, attributes: Attributes, name: str, at: Location) -> None:
        not_null, align, reach = Promise.NOT_NULL in attributes.promises, attributes.align, attributes.reach
        if not_null or reach or align > 1:
            self.add(Expect("expect", t.VOID, [pointer], at, name=name, not_null=not_null, align=align, reach=reach))

    def _assume_aligned(self, args: list[Value], at: Location) -> Value:
        pointer, align, *offset = args
        if not isinstance(align, Constant) or (size := int(align.lanes[0] or 0)).bit_count() != 1:
            raise Unsupported("__builtin_assume_aligned with an alignment that is no constant power of two")
        start = self.add(Offset("offset", pointer.type, [pointer, *offset], at, scales=(-1,))) if offset else pointer
        self.add(Expect("expect", t.VOID, [start], at, name=ASSUMED, not_null=False, align=size, reach=0))
        return pointer

    def built_in(self, call: Invoke, args: list[Value], at: Location) -> Value | None:
        name = call.symbol
        if name.startswith("llvm.lifetime"):
            if isinstance(variable := args[-1], Address) and "start" in name:
                variable.root.location = at
            return self.add(Op("begin" if "start" in name else "end", t.VOID, args[-1:], at))
        if name.startswith(("llvm.memcpy", "llvm.memmove", "llvm.memset")):
            promises = call.promises | Promise.DISJOINT if "memcpy" in name else call.promises
            align, fields = call.passed[0].align, call.fields
            return self.add(
                Bulk("fill" if "memset" in name else "copy", t.VOID, args[:3], at, promises, align=align, fields=fields)
            )
        if name in ("llvm.assume", "llvm.trap"):
            return self.add(Claim("claim", t.VOID, args, at, about="assumption" if args else "trap"))
        if name.startswith(("llvm.expect", "llvm.prefetch")):
            return args[0]
        callee = call.callee or demangle(name)
        if callee.name == ALIGNED_POINTER:
            return self._assume_aligned(args, at)
        if call.passed and call.passed[0].is_result:  # a struct is returned through it
            callee = callee._replace(unsigned=(False, *callee.unsigned), pointees=(None, *callee.pointees))
        if not self._synchronises(callee.name):
            return self.add(Call("builtin", call.type, args, at, call.promises, callee=callee))
        sync = self.add(Call("sync", t.VOID, args, at, callee=callee))
        self.block = Block()
        sync.targets = (self.block,)
        return self.add(Call("resume", call.type, list(args), at, call.promises, callee=callee))


class _Activation:
    """One call, as it is inlined."""

    def __init__(
        self, builder: Flattener, source: Procedure, kind: t.Type, caller: Location, is_kernel: bool = False
    ) -> None:
        """`is_kernel` also holds for the body that the kernel's stub calls. A routine has no `caller`."""
        self._builder, self._source, self._kind, self._caller = builder, source, kind, caller
        self._called = not is_kernel
        self.call = caller if self._called and caller is not NOWHERE else None
        """An object of its own, by which the ops of this call can be found."""
        self._names: dict[str, Value] = {}
        self._events: dict[str, Op] = {}
        """A mark before each instruction that is part of a clash. It has the instruction's own location."""
        self._unscoped: list[Value] = []
        self._restrictions: dict[Operand, Restriction] = {}
        self._phis = {
            one.name: Variable("", one.op.type, always_set=True) for phis in source.phis.values() for one in phis
        }
        self._blocks = {label: Block() for label in source.order} | {source.order[0]: builder.block}
        self._after = Block()
        self._result = Variable("", kind, always_set=True) if source.returns != 1 and kind is not t.VOID else None
        self._returned: Value | None = None
        self._has_returned: Variable | None = None
        self._marker = Marker(source, builder.calling, builder.add) if builder.logs else None

    def _restrict(self, name: str, whole_launch: bool = False) -> Restriction:
        restriction = Restriction(pointer=_source_name(name), call=self.call, whole_launch=whole_launch)
        self._builder.exclusions.append(restriction)
        return restriction

    def _mark(self, restriction: Restriction, pointer: Value) -> Op:
        restriction.marks.append(marked := self._builder.add(Op("restricted", pointer.type, [pointer])))
        return marked

    def _pass(self, args: list[Value]) -> None:
        builder, source = self._builder, self._source
        for (name, kind, attributes), value in zip(source.parameters, args, strict=True):
            if attributes.by_value:
                if self._called:
                    value = builder.copy_of(name, attributes.by_value, attributes.align, value, self._caller)
                    self._unscoped.append(value)
            elif attributes.is_result:
                if isinstance(value, Address):
                    value.root.in_pure_call |= builder.purity is not Promise.NONE
            elif kind.kind == "pointer" and not source.is_stub:
                aligned = attributes if self._called else attributes._replace(align=1)  # as every buffer is
                builder.expect(value, aligned, _source_name(name), self._caller)
                if Promise.RESTRICT in attributes.promises:
                    restriction = self._restrict(name, whole_launch=not self._called)
                    restriction.openings.append(value := self._mark(restriction, value))
            self._names[name] = value

    def _invoke(self, one: Instruction, op: Invoke, values: list[Value], at: Location) -> Value | None:
        builder = self._builder
        if (source := builder.graph.find(self._source.unit, op.symbol)) is None:
            if restriction := self._restrictions.get(one.operands[-1]) if "llvm.lifetime" in op.symbol else None:
                ends = restriction.openings if "start" in op.symbol else restriction.closings
                ends.append(builder.add(Op("mark", t.VOID, [])))
            return builder.built_in(op, values, at)
        if (self._source, source) in builder.graph.recursive:
            builder.add(Claim("claim", t.VOID, [], at, about="recursion", name=source.shown))
            if op.type.kind == "pointer":
                return Address(op.type, builder.null)
            return None if op.type is t.VOID else Constant(op.type, (0,) * op.type.count)
        if [parameter.type.size for parameter in source.parameters] != [value.type.size for value in values]:
            raise Unsupported(f"{source.shown} is called with other parameters than it is defined with")
        call, is_used = at if one.name in self._events else Location(*at), one.name in self._source.used
        is_kernel = self._source is builder.graph.kernel and source.name == KERNEL_BODY + self._source.name
        for value in () if is_kernel else values:
            if isinstance(value, Access) and value.type.kind not in ("vector", "pointer"):
                builder.add(Op("passed", t.VOID, [value], call))
        if source in builder.staying:
            purity = builder.purity
            return builder.add(
                Postponed("call", op.type, values, call, procedure=source, purity=purity, is_used=is_used)
            )
        result = _Activation(builder, source, op.type, call, is_kernel).inline(values, is_used)
        if result and op.type.kind == "pointer":
            if Promise.RESTRICT in source.result.promises:
                raise unknown("malloc")
            builder.expect(result, op.result, "", at)
        return result

    def _allocate(self, name: str, op: Allocate) -> Address:
        made = self._builder.private(name, op.type, op.align, self._caller)
        made.root.is_const = name in self._source.declared.constants
        if name not in self._source.scoped:
            self._unscoped.append(made)
            self._builder.add(Op("begin", t.VOID, [made], self._caller))
        elif name in self._source.declared.restricted:
            self._restrictions[name] = self._restrict(name)
        return made

    def _return(self, values: list[Value], at: Location) -> None:
        add, self._returned = self._builder.add, values[0] if values else None
        if self._has_returned:
            flag = add(Use("get", t.BOOL, [], at, variable=self._has_returned))
            add(Claim("claim", t.VOID, [flag], at, about="return", name=self._source.shown))
        if self._result:
            add(Use("set", t.VOID, values, at, variable=self._result))
        add(Op("br", t.VOID, [], at, targets=(self._after,)))

    def _branch(self, label: str, one: Instruction, values: list[Value], at: Location) -> None:
        builder, source = self._builder, self._source
        for target in one.labels:
            for phi in source.phis[target]:
                value = builder.value(source.unit, self._names, phi.operands[phi.labels.index(label)])
                builder.add(Use("set", t.VOID, [value], at, variable=self._phis[phi.name]))
        builder.add(Op(one.op.code, t.VOID, values, at, targets=tuple(self._blocks[target] for target in one.labels)))

    def _translate(self, label: str, one: Instruction) -> Value | None:
        builder, op = self._builder, one.op
        at = _within(op.location, self.call) if self.call else op.location
        if op.code == "phi":
            return builder.add(Use("get", op.type, [], at, op.promises, variable=self._phis[one.name]))
        if one.name in self._source.clashing:
            self._events[one.name] = builder.add(Op("mark", t.VOID, [], at := Location(*at)))
        values = [builder.value(self._source.unit, self._names, each) for each in one.operands]
        if op.code == "store":
            if restriction := self._restrictions.get(one.operands[0]):
                values[1] = self._mark(restriction, values[1])
            if self._has_returned and one.operands[0] == RESULT:
                builder.add(Use("set", t.VOID, [Constant(t.BOOL, (1,))], at, variable=self._has_returned))
        elif isinstance(op, Offset) and op.array:
            return builder.add(replace(op, args=values, location=at, inner=_inner(op.array, values[0])))
        elif isinstance(op, Invoke):
            return self._invoke(one, op, values, at)
        elif isinstance(op, Allocate):
            return self._allocate(one.name, op)
        elif op.code in ("addrspacecast", "freeze"):
            if op.code == "addrspacecast" and op.type.space != t.GENERIC:
                builder.add(Narrow("expect", t.VOID, values, at, space=op.type.space))
            return values[0]
        elif op.code == "ret":
            self._return(values, at)
            return None
        elif one.labels:
            self._branch(label, one, values, at)
            return None
        elif op.code == "unreachable":
            builder.add(Claim("claim", t.VOID, [], at, about="unreachable"))
        return builder.add(replace(op, args=values, location=at))

    def _marked(self, marker: Marker, label: str, one: Instruction) -> Value | None:
        builder, op = self._builder, one.op
        is_call = isinstance(op, Invoke) and builder.graph.find(self._source.unit, op.symbol) is not None
        marker.before(op, is_call)
        builder.calling = marker.statement_of(op)
        made = self._translate(label, one)
        if is_call:
            marker.after_call(op)
        return made

    def inline(self, args: list[Value], is_used: bool) -> Value | None:
        builder, source = self._builder, self._source
        builder.count += source.size
        require_room(builder.count)
        purity, builder.purity = builder.purity, builder.purity | source.purity
        self._pass(args)
        if is_used and source.declared.may_fall_off:
            self._has_returned = Variable("", t.BOOL, always_set=True)
            builder.add(Use("set", t.VOID, [Constant(t.BOOL, (0,))], variable=self._has_returned))
        for label in source.order:
            builder.block = self._blocks[label]
            for one in source.blocks[label]:
                made = self._marked(self._marker, label, one) if self._marker else self._translate(label, one)
                if made and one.name:
                    self._names[one.name] = made
        for first, (left, right) in source.clashes:
            if self._events.keys() >= {*left, *right}:  # or it is in code that nothing leads to
                sides = [self._events[name].location for name in left], [self._events[name].location for name in right]
                builder.exclusions.append(Unordered(sides=sides, openings=[self._events[first]]))
        builder.block, builder.purity = self._after, purity
        for variable in self._unscoped:
            builder.add(Op("end", t.VOID, [variable], self._caller))
        if self._result:
            self._returned = builder.add(Use("get", self._kind, [], self._caller, variable=self._result))
        if self._marker:
            self._marker.close(self._names)
            if self._returned:
                self._marker.note_result(self._returned, builder.private(RETURNED, self._kind, 1, self._caller))
        return self._returned
