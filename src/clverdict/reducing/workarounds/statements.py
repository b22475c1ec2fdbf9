"""Other spellings of C's own loops and operators, which take a compiler along other paths."""

import re
from collections.abc import Callable, Iterator

from tree_sitter import Node

from clverdict.reducing.syntax import Edit, Tree, descendants, swap

Respelling = Callable[[Tree, Node], Iterator[Edit]]
"""Its edits touch no child that may hold another such node, so that all can be made at once."""
MIRRORED = {b"<": b">", b">": b"<", b"<=": b">=", b">=": b"<="}
ACTS = re.compile(rb"\+\+|--|[^=!<>]=(?!=)|\w\s*\(")
"""An expression without these may be evaluated twice, or in another order."""


def _each(kind: str, respell: Respelling) -> Callable[[bytes], bytes]:
    def rewrite(source: bytes) -> bytes:
        tree = Tree(source)
        inside = (node for body in tree.of("function_definition") for node in descendants(body))
        return tree.edited(edit for node in inside if node.type == kind for edit in respell(tree, node))

    return rewrite


def _parts(tree: Tree, node: Node, *names: str) -> list[bytes]:
    return [tree.text(node.child_by_field_name(name)) for name in names]


def _around(node: Node, before: bytes, after: bytes) -> Iterator[Edit]:
    """Replaces all of a loop but its body."""
    if body := node.child_by_field_name("body"):
        yield from ((node.start_byte, body.start_byte, before), (body.end_byte, node.end_byte, after))


def _for_as_while(tree: Tree, node: Node) -> Iterator[Edit]:
    start, condition, step = _parts(tree, node, "initializer", "condition", "update")
    if not re.search(rb"\bcontinue\b", tree.text(node)):
        opening = b"{ %s; while (%s) { " % (start.rstrip(b";"), condition or b"1")
        yield from _around(node, opening, b" %s; } }" % step)


def _while_as_for(tree: Tree, node: Node) -> Iterator[Edit]:
    return _around(node, b"for (;;) if (!%s) break; else " % _parts(tree, node, "condition")[0], b"")


def _do_as_for(tree: Tree, node: Node) -> Iterator[Edit]:
    (condition,) = _parts(tree, node, "condition")
    return _around(node, b"for (int is_first_ = 1; is_first_ || %s; is_first_ = 0) " % condition, b"")


def _assignment_in_full(tree: Tree, node: Node) -> Iterator[Edit]:
    target, sign = _parts(tree, node, "left", "operator")
    if sign != b"=" and not ACTS.search(target) and (value := node.child_by_field_name("right")):
        yield node.start_byte, value.start_byte, b"%s = %s %s (" % (target, target, sign[:-1])
        yield value.end_byte, value.end_byte, b")"


def _mirrored(tree: Tree, node: Node) -> Iterator[Edit]:
    left, sign, right = _parts(tree, node, "left", "operator", "right")
    if sign in MIRRORED and not ACTS.search(left + b" " + right):
        yield swap(node, b"(%s) %s (%s)" % (right, MIRRORED[sign], left))


def _constant_in_a_variable(tree: Tree, node: Node) -> Iterator[Edit]:
    """Not where the language needs a constant."""
    right, outer = node.child_by_field_name("right"), node
    while outer.parent and outer.type.endswith("_expression"):
        outer = outer.parent
    may_vary = outer.type not in ("array_declarator", "case_statement", "enumerator", "attribute_specifier")
    if (
        may_vary
        and right
        and right.type == "number_literal"
        and _parts(tree, node, "operator")[0] in b"* / % << >>".split()
    ):
        yield swap(right, b"(volatile __typeof__(%s)){%s}" % (tree.text(right), tree.text(right)))


def _star_as_subscript(tree: Tree, node: Node) -> Iterator[Edit]:
    if (pointer := node.child_by_field_name("argument")) and tree.text(node).startswith(b"*"):
        yield from ((node.start_byte, pointer.start_byte, b"("), (node.end_byte, node.end_byte, b")[0]"))


def _opaque_condition(tree: Tree, node: Node) -> Iterator[Edit]:
    if condition := node.child_by_field_name("condition"):
        yield condition.start_byte, condition.start_byte, b"((volatile int){!!"
        yield condition.end_byte, condition.end_byte, b"})"


REWRITES = {
    "Write each `for` loop as a `while` loop.": _each("for_statement", _for_as_while),
    "Write each `while` loop as an endless loop with a `break`.": _each("while_statement", _while_as_for),
    "Write each `do` loop as a `for` loop with a flag for its first round.": _each("do_statement", _do_as_for),
    "Write compound assignments in full, as in `a = a + b`.": _each("assignment_expression", _assignment_in_full),
    "Turn each comparison round, as in `b >= a` for `a <= b`.": _each("binary_expression", _mirrored),
    "Put constant factors, divisors and shifts in `volatile` variables.": _each(
        "binary_expression", _constant_in_a_variable
    ),
    "Write `p[0]` for `*p`.": _each("pointer_expression", _star_as_subscript),
    "Put the condition of each `if` in a `volatile` variable.": _each("if_statement", _opaque_condition),
}
