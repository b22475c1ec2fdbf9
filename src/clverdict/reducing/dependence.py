"""Finds by reading alone what cannot matter to a kernel's results.

It goes by names and knows no types, so it may be wrong. Like every proposal, what it gives is tested.
"""

import re
from collections import Counter
from collections.abc import Iterator, Set

from tree_sitter import Node

from clverdict.reducing.outline import reachable
from clverdict.reducing.syntax import Edit, Tree, declared_name, descendants, from_list, swap, without_statement

ACTING = re.compile(rb"\b(?:atom|printf|\w*pipe|\w*_group_|enqueue_)\w*\s*\(")
"""Calls whose effect stays although their result is dropped."""


def _variables(tree: Tree, body: Node) -> dict[bytes, bool]:
    """Those of a function, each with whether it is an array."""
    declarations = (node for node in descendants(body) if node.type == "declaration")
    declarators = (one for node in declarations for one in node.children_by_field_name("declarator"))
    return {
        tree.text(declared_name(one)): bool(re.fullmatch(rb"\w+\s*\[.*", tree.text(one), re.S)) for one in declarators
    }


def _assigned(tree: Tree, statement: Node, variables: dict[bytes, bool]) -> bytes | None:
    """The variable that a statement changes, if it does nothing else."""
    action = statement.named_children[0] if statement.named_children else None
    if not action or action.type not in ("assignment_expression", "update_expression"):
        return None
    target, is_indexed = action.child_by_field_name("left") or action.child_by_field_name("argument"), False
    while target and target.type in ("field_expression", "subscript_expression"):
        is_indexed |= target.type == "subscript_expression" or tree.text(target.children[1]) == b"->"
        target = target.child_by_field_name("argument")
    name = tree.text(target)
    is_own = name in variables and (variables[name] or not is_indexed)
    return name if is_own and not ACTING.search(tree.text(statement)) else None


def _dead_stores(tree: Tree, body: Node) -> Iterator[Edit]:
    """The assignments to variables that reach no memory outside the function, no call and no branch."""
    variables, stores = _variables(tree, body), dict[bytes, list[Node]]()
    for node in descendants(body):
        if node.type == "expression_statement" and (name := _assigned(tree, node, variables)):
            stores.setdefault(name, []).append(node)
        elif node.type == "declaration" and not ACTING.search(tree.text(node)):
            for declarator in node.children_by_field_name("declarator"):
                stores.setdefault(tree.text(declared_name(declarator)), []).append(declarator)
    inputs = {name: sum(map(tree.names_in, nodes), Counter[bytes]()) for name, nodes in stores.items()}
    elsewhere = tree.names_in(body)
    for names in inputs.values():
        elsewhere.subtract(names)
    needed = list(+elsewhere)
    for name in needed:
        if stores.pop(name, None):
            needed += inputs[name]
    return (without_statement(node) for nodes in stores.values() for node in nodes if node.type.endswith("statement"))


def _unused_variables(tree: Tree, body: Node) -> Iterator[Edit]:
    declarations = [node for node in descendants(body) if node.type == "declaration"]
    declared = {
        node: [declared_name(one) for one in node.children_by_field_name("declarator")] for node in declarations
    }
    uses = tree.names_in(body) - Counter(tree.text(name) for names in declared.values() for name in names)
    for node, names in declared.items():
        idle = [index for index, name in enumerate(names) if name and not uses[tree.text(name)]]
        if ACTING.search(tree.text(node)):
            continue
        if idle and len(idle) < len(names):
            yield from_list(tree, node.children_by_field_name("declarator"), idle)
        elif idle:
            yield without_statement(node)


def _is_empty(node: Node | None) -> bool:
    if node and node.type in ("compound_statement", "else_clause"):
        return all(map(_is_empty, node.named_children))
    return not node or (node.type == "expression_statement" and not node.named_children)


def _empty_statements(tree: Tree, body: Node) -> Iterator[Edit]:
    """A loop without a condition stays: it never ends."""
    for node in descendants(body):
        is_listed = node.parent and node.parent.type == "compound_statement"
        if node.type == "else_clause" and _is_empty(node):
            yield swap(node)
        elif is_listed and node.type in ("if_statement", "for_statement") and node.child_by_field_name("condition"):
            branches = (node.child_by_field_name(name) for name in ("body", "consequence", "alternative"))
            if all(map(_is_empty, branches)):
                yield swap(node)
        elif is_listed and _is_empty(node):
            yield swap(node)


def swept(source: bytes, roots: Set[bytes], stores: bool) -> bytes:
    """Without the declarations that nothing uses, and with `stores`, without all that leads nowhere."""
    finders = (_unused_variables, _empty_statements, _dead_stores) if stores else (_unused_variables,)
    while True:
        tree = Tree(source)
        bodies = filter(None, (node.child_by_field_name("body") for node in tree.of("function_definition")))
        edits = [edit for body in bodies for find in finders for edit in find(tree, body)]
        if (text := tree.edited(edits)) == source:
            return reachable(source, roots)
        source = text
