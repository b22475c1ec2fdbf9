"""Reads a function's body into instructions whose operands are still names."""

import re
from dataclasses import dataclass
from typing import Any

from clverdict.compiler import Unsupported
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import NOWHERE, Access, Constant, Location
from clverdict.compiler.ir.module import Definition, Module, Operand, Tokens, element_offset

BINARY = frozenset(
    [
        "add",
        "sub",
        "mul",
        "udiv",
        "sdiv",
        "urem",
        "srem",
        "and",
        "or",
        "xor",
        "shl",
        "lshr",
        "ashr",
        "fadd",
        "fsub",
        "fmul",
        "fdiv",
    ]
)
CASTS = frozenset(
    [
        "trunc",
        "zext",
        "sext",
        "fptrunc",
        "fpext",
        "fptoui",
        "fptosi",
        "uitofp",
        "sitofp",
        "ptrtoint",
        "inttoptr",
        "bitcast",
    ]
)
_ATTACHED = re.compile(r", (![\w.]+) (!\d+)")


@dataclass(slots=True)
class Instruction:
    code: str
    type: t.Type
    operands: list[Operand]
    detail: Any = None
    labels: tuple[str, ...] = ()
    name: str = ""
    location: Location = NOWHERE


def _offset(tokens: Tokens) -> Instruction:
    inner = t.array(tokens.type(), 0)
    kind, base = tokens.typed()
    operands, scales = [base], [0]
    while tokens.peek():
        index = tokens.typed()[1]
        if isinstance(index, Constant):
            step, inner = element_offset(inner, int(index.lanes[0] or 0))
            scales[0] += step
        else:
            inner = inner.members[0]
            operands.append(index)
            scales.append(inner.size)
    return Instruction("offset", kind, operands, scales)


def _call(tokens: Tokens) -> Instruction:
    kind = tokens.type()
    if tokens.peek() == "(":
        tokens.skip_brackets()
    if (callee := tokens.take())[0] != "@":
        raise Unsupported("inline assembly" if callee == "asm" else "a block or an indirect call")
    tokens.take()
    operands, aligns = [], []
    for _ in tokens.until(")"):
        argument = tokens.type()
        tokens.attributes()
        aligns.append(tokens.align or 1)
        operands.append(tokens.value(argument))
    return Instruction("call", kind, operands, (callee[1:], aligns))


def _instruction(tokens: Tokens, attached: dict[str, str]) -> Instruction:
    code = tokens.take()
    signed = "nsw" in tokens.words[tokens.at : tokens.at + 2]
    tokens.attributes()
    if code in ("load", "store") and tokens.peek() != "atomic":
        kind, operands = (tokens.type(), []) if code == "load" else (t.VOID, [tokens.typed()[1]])
        operands.insert(0, tokens.typed()[1])
        tokens.attributes()
        tag = tokens.module.aliasing_tag(attached["!tbaa"]) if "!tbaa" in attached else 0
        return Instruction(code, kind, operands, Access(tokens.align or 1, tag, "!tbaa" in attached))
    if code == "getelementptr":
        return _offset(tokens)
    if code == "call":
        return _call(tokens)
    if code in BINARY or code in ("icmp", "fcmp"):
        detail = signed if code in BINARY else tokens.take()
        kind, first = tokens.typed()
        return Instruction(code, kind if code in BINARY else kind.of(t.BOOL), [first, tokens.value(kind)], detail)
    if code in CASTS or code == "addrspacecast":
        operand = tokens.typed()[1]
        tokens.take()
        return Instruction(code, tokens.type(), [operand])
    if code == "alloca":
        kind = tokens.type()
        if tokens.peek() != "align":
            raise Unsupported("an array of variable length")
        return Instruction(code, kind, [], int(tokens.words[tokens.at + 1]))
    if code in ("br", "switch", "ret", "unreachable"):
        operands, labels = [], []
        while word := tokens.peek():
            if word == "label":
                labels.append(tokens.words[tokens.at + 1][1:])
            if word in ("label", "void", "[", "]"):
                tokens.at += 1 + (word == "label")
            else:
                operands.append(tokens.typed()[1])
        return Instruction(code, t.VOID, operands, None, tuple(labels))
    if code == "phi":
        kind, operands, labels = tokens.type(), [], []
        while tokens.accept("["):
            operands.append(tokens.value(kind))
            labels.append(tokens.take()[1:])
            tokens.take()
        return Instruction(code, kind, operands, None, tuple(labels))
    if code not in ("select", "fneg", "freeze", "extractelement", "insertelement", "shufflevector"):
        raise Unsupported(f"a compiler extension that needs the instruction `{code}`")
    typed = []
    while tokens.peek():
        typed.append(tokens.typed())
    kind, operands = typed[code == "select"][0], [operand for _, operand in typed]
    if code == "shufflevector" and isinstance(mask := operands.pop(), Constant):
        return Instruction(code, t.vector(kind.scalar, len(mask.lanes)), operands, mask.lanes)
    return Instruction(code, kind.scalar if code == "extractelement" else kind, operands)


def read_body(module: Module, function: Definition) -> dict[str, list[Instruction]]:
    """The blocks by label, the entry first."""
    blocks: dict[str, list[Instruction]] = {}
    current: list[Instruction] = []
    location = NOWHERE
    for line in function.body.replace("\n    ", " ").replace("\n  ]", " ]").split("\n"):
        if not line.startswith(" "):
            if line:
                current = blocks[line[: line.index(":")]] = []
            continue
        head, mark, tail = line.partition(", !")
        attached = dict(_ATTACHED.findall(mark + tail))
        tokens = Tokens(module, head)
        name = tokens.words[0] if tokens.words[1] == "=" else ""
        tokens.at = 2 if name else 0
        instruction = _instruction(tokens, attached)
        if "!dbg" in attached and (stated := module.location(attached["!dbg"])) is not NOWHERE:
            location = stated
        if "!tbaa.struct" in attached:
            instruction.detail = (*instruction.detail, module.struct_fields(line))
        instruction.name, instruction.location = name, location
        current.append(instruction)
    return blocks
