"""Passes over kernel source, by its syntax. A proposal need not be valid: the reference sees to that."""

import re
from collections.abc import Callable, Iterator
from functools import partial, wraps
from itertools import islice

from tree_sitter import Node

from clverdict.api import calls as c
from clverdict.api import paths
from clverdict.api.options import join_options, split_options
from clverdict.api.parameters import Data
from clverdict.api.records import Includes
from clverdict.compiler.frontend import Source, preprocess
from clverdict.compiler.target import OptionError, Target, parse_options
from clverdict.reducing.case import Case, calls_of, changed, replace, sources_of, with_sources, without
from clverdict.reducing.dependence import swept
from clverdict.reducing.outline import reachable
from clverdict.reducing.search import Pass, chunks
from clverdict.reducing.syntax import (
    ATTRIBUTE,
    BY_STATEMENT,
    NAME,
    Edit,
    Tree,
    declared_name,
    descendants,
    formatted,
    from_list,
    parameters_of,
    parse,
    swap,
)

Edits = Iterator[list[Edit]]
WRAPPERS = ("if_statement", "for_statement", "while_statement", "do_statement", "switch_statement", "labeled_statement")
COMPOUND = (
    *("binary_expression", "conditional_expression", "cast_expression", "unary_expression", "call_expression"),
    *("subscript_expression", "field_expression", "pointer_expression", "comma_expression", "parenthesized_expression"),
)
LONG_TABLE = 8
ATOMS = ("identifier", "number_literal", "call_expression", "subscript_expression", "parenthesized_expression")
LEFT_IDENTITIES = {(b"+", b"0"), (b"|", b"0"), (b"^", b"0"), (b"*", b"1")}
RIGHT_IDENTITIES = LEFT_IDENTITIES | {(b"-", b"0"), (b"<<", b"0"), (b">>", b"0"), (b"/", b"1")}
SIMPLE = re.compile(rb"&?\w+|\(?-?[\d.]+\w*\)?")


def with_source(case: Case, index: int, text: bytes) -> Case:
    return changed(case, index, source=Data(text))


def resolved(case: Case, target: Target) -> Case:
    """Resolves includes and macros, which also takes the paths out of the options."""
    result, includes = list(case), Includes(b"/")
    for index, build in enumerate(case):
        includes = build if isinstance(build, Includes) else includes
        if not isinstance(build, c.BuildProgram | c.CompileProgram) or (
            isinstance(build, c.CompileProgram) and build.headers
        ):
            continue
        try:
            options = parse_options(split_options(build.options))
        except (OptionError, ValueError):  # that may be the very fault
            return case
        files = tuple((paths.decode(path), data.content or b"") for path, data in includes.files.items())
        for at, made in calls_of(case, c.CreateProgramWithSource):
            given = Source(made.source.content or b"", options, paths.decode(includes.directory), files)
            if made.number == build.program:
                if (text := preprocess(given, target)) is None:
                    return case
                standard = [f"-cl-std=CL{options.language / 100:.1f}"] if options.language else []
                standard += [f"-cl-std={options.cxx}"] if options.cxx else []
                result[at] = replace(made, source=Data(text.encode()))
                result[index] = replace(
                    build, options=join_options([*standard, *sorted(options.flags), *options.foreign])
                )
    return without(result, lambda _, record: isinstance(record, Includes))


def on_source(propose: Callable[[Tree], Edits]) -> Pass:
    @wraps(propose)
    def on_case(case: Case) -> Iterator[Case]:
        for index, call in calls_of(case, c.CreateProgramWithSource):
            tree = parse(call.source.content or b"")
            yield from (with_source(case, index, tree.edited(edits)) for edits in propose(tree) if edits)

    return on_case


def _enclosing(node: Node, kind: str) -> Node | None:
    parent = node.parent
    while parent and parent.type != kind:
        parent = parent.parent
    return parent


def _is_kernel(tree: Tree, function: Node) -> bool:
    return bool(re.search(rb"\b(__)?kernel\b", tree.text(function).split(b"{")[0]))


def _from_kernels(case: Case, cut: Callable[[bytes, set[bytes]], bytes]) -> Case:
    """`cut` gets each source, and the names that are needed outside it."""
    needed = {call.name or b"" for _, call in calls_of(case, c.CreateKernel)}
    linked = sources_of(case) if any(isinstance(one, c.CompileProgram) for one in case) else []

    def rewrite(text: bytes) -> bytes:
        return cut(text, needed.union(*(NAME.findall(other) for other in linked if other != text)))

    return with_sources(case, rewrite)


def reached(case: Case) -> Case:
    """Without the functions, types and tables that no kernel in use leads to."""
    return _from_kernels(case, reachable)


def one_statement_a_line(case: Case) -> Case:
    return with_sources(case, lambda text: formatted(text, BY_STATEMENT))


def dead_code(case: Case) -> Iterator[Case]:
    for stores in (True, False):
        yield _from_kernels(case, partial(swept, stores=stores))


def _weights(tree: Tree) -> Callable[[Node], int]:
    """How much source a node stands for, with the functions that it calls."""
    functions = {tree.text(declared_name(node)): node for node in tree.of("function_definition")}
    known: dict[bytes, int] = {}

    def weight(node: Node) -> int:
        return node.end_byte - node.start_byte + sum(known.get(name, 0) for name in tree.names_in(node))

    for name, node in functions.items():  # C defines a function before its callers, as a rule
        known[name] = weight(node)
    return weight


@on_source
def _runs_of_statements(tree: Tree) -> Edits:
    runs, weight = [], _weights(tree)
    for block in tree.of("compound_statement", "case_statement", "field_declaration_list"):
        inner = [node for node in block.named_children if node != block.child_by_field_name("value")]
        actions = [node for node in inner if node.type != "declaration"]
        is_whole_function = block.parent and block.parent.type == "function_definition"
        parts = (
            chunk
            for chunk in chunks(len(actions))
            if len(chunk) < len(actions) or not is_whole_function or len(chunk) == 1
        )
        runs += [[actions[index] for index in chunk] for chunk in parts]
        runs += [[node] for node in inner if node.type == "declaration" and b"(" in tree.text(node)]
    for run in sorted(runs, key=lambda run: -sum(map(weight, run)).bit_length()):
        yield [swap(node) for node in run]


def statements(case: Case) -> Iterator[Case]:
    """Large runs everywhere before small ones anywhere, since each success makes all later tests cheaper.

    What a success has left unused goes first.
    """
    yield from islice(dead_code(case), 1)
    yield from _runs_of_statements(case)


@on_source
def tables(tree: Tree) -> Edits:
    """Empties a long table, or puts one of its items where it is read."""
    for declarator in tree.of("init_declarator"):
        items, name = declarator.child_by_field_name("value"), tree.text(declared_name(declarator))
        if items and items.type == "initializer_list" and items.named_child_count > LONG_TABLE:
            reads = [node for node in tree.of("subscript_expression") if tree.text(node.named_children[0]) == name]
            for item in (items.named_children[0], items.named_children[items.named_child_count // 3]):
                yield [swap(items, b"{0}"), *(swap(node, b"(%s)" % tree.text(item)) for node in reads)]
            yield [swap(items, b"{0}")]


@on_source
def top_level(tree: Tree) -> Edits:
    yield from ([swap(node)] for node in reversed(tree.root.named_children))
    yield from ([swap(node)] for node in tree.of("preproc_call", "comment", "else_clause"))
    for found in (
        *ATTRIBUTE.finditer(tree.source),
        *re.finditer(rb"\b(?:const|volatile|restrict|static|inline)\b(?: inline)?", tree.source),
    ):
        yield [
            (each.start(), each.end(), b"")
            for each in re.finditer(rb"\b" + re.escape(found[0]) + rb"(?!\w)", tree.source)
        ]


@on_source
def unwrapping(tree: Tree) -> Edits:
    for node in tree.of(*WRAPPERS, "compound_statement"):
        if node.type != "compound_statement":
            alternative = node.child_by_field_name("alternative")
            bodies = [
                node.child_by_field_name("consequence") or node.child_by_field_name("body") or node.named_children[-1]
            ]
            start = tree.text(node.child_by_field_name("initializer"))
            for body in bodies + (alternative.named_children if alternative else []):
                yield [
                    swap(
                        node,
                        b"{" + start + (b"" if start.endswith(b";") or not start else b";") + tree.text(body) + b"}",
                    )
                ]
        elif node.parent and (
            node.parent.type == "compound_statement"
            or (node.parent.type != "function_definition" and len(node.named_children) == 1)
        ):
            yield [swap(node, tree.text(node)[1:-1])]


def _is_condition(node: Node) -> bool:
    return bool(node.parent and node.parent.type in WRAPPERS and node.type == "parenthesized_expression")


def _without_identity(tree: Tree, node: Node) -> Node | None:
    """The part of an expression that is all there is to it, as in `x + 0` or `(x)`."""
    if node.type == "parenthesized_expression" and not _is_condition(node) and node.named_child_count == 1:
        inner, outer = node.named_children[0], node.parent.type if node.parent else ""
        is_loose = outer in ("argument_list", "init_declarator", "assignment_expression", "return_statement")
        is_vector = outer == "cast_expression" or inner.type == "comma_expression"
        return inner if not is_vector and (is_loose or inner.type in ATOMS) else None
    left, right = node.child_by_field_name("left"), node.child_by_field_name("right")
    if node.type != "binary_expression" or not left or not right:
        return None
    sign = tree.text(node.child_by_field_name("operator"))
    if (sign, tree.text(right)) in RIGHT_IDENTITIES:
        return left
    return right if (sign, tree.text(left)) in LEFT_IDENTITIES else None


def _plainly(source: bytes) -> bytes:
    while True:
        tree, edits = Tree(source), list[Edit]()
        for node in tree.of("binary_expression", "parenthesized_expression", "if_statement"):
            if tree.text(node.child_by_field_name("condition")) == b"(1)":
                edits.append(swap(node, tree.text(node.child_by_field_name("consequence"))))
            elif re.fullmatch(rb".*(?:%\s*1|\*\s*0)", tree.text(node), re.S) and tree.text(node.children[1]) in b"%*":
                edits.append(swap(node, b"0"))
            elif part := _without_identity(tree, node):
                edits += [(node.start_byte, part.start_byte, b" "), (part.end_byte, node.end_byte, b" ")]
        if not edits:
            return source
        source = tree.edited(edits)


def identities(case: Case) -> Iterator[Case]:
    """Generated code is full of them, and a compiler drops them first thing."""
    yield with_sources(case, _plainly)


@on_source
def late_values(tree: Tree) -> Edits:
    """Declares a variable where it gets its first value: all of them, and then each."""
    moves = []
    for declaration in tree.of("declaration"):
        declarator, *others = declaration.children_by_field_name("declarator") or [declaration]
        name = tree.text(declared_name(declarator))
        if others or declarator.type not in ("identifier", "pointer_declarator") or not declaration.parent:
            continue
        later = (one for one in declaration.parent.named_children if one.start_byte > declaration.start_byte)
        first = next((one for one in later if tree.names_in(one)[name]), None)
        if first and (found := re.match(rb"%s\s*=(?!=)" % name, tree.text(first))):
            head = tree.text(declaration).rstrip(b";") + b" ="
            moves.append([swap(declaration), (first.start_byte, first.start_byte + found.end(), head)])
    yield [edit for move in moves for edit in move]
    yield from moves


@on_source
def expressions(tree: Tree) -> Edits:
    for node in sorted(tree.of(*COMPOUND), key=lambda node: -(node.end_byte - node.start_byte).bit_length()):
        assigned = (
            node.parent
            and node.parent.type == "assignment_expression"
            and node.parent.child_by_field_name("left") == node
        )
        if _is_condition(node) or (node.parent and node.parent.type == "expression_statement"):
            continue
        parts = [
            part
            for child in node.named_children
            for part in (child.named_children if child.type == "argument_list" else [child])
        ]
        is_access = node.type == "subscript_expression" or tree.text(node).startswith(b"*")
        unlike = node.child_by_field_name("argument" if is_access else "function")  # a pointer, or a function
        texts = [
            tree.text(part)
            for part in parts
            if part.type not in ("type_descriptor", "field_identifier") and part != unlike
        ]
        constants = [] if assigned or node.type == "parenthesized_expression" else [b"0", b"1"]
        yield from ([swap(node, text)] for text in dict.fromkeys([*constants[:1], *texts, *constants[1:]]))


@on_source
def literals(tree: Tree) -> Edits:
    for _, arguments in _calls_to(tree, b"printf"):
        yield from ([from_list(tree, arguments, [index])] for index in range(1, len(arguments)))
    for node in tree.of("number_literal", "string_literal", "initializer_list"):
        text = tree.text(node)
        if node.type == "initializer_list":
            yield [swap(node, b"{0}")]
        elif node.type == "string_literal":
            pieces = re.findall(rb"%[^a-zA-Z%]*(?:v\d+)?[hl]*.|\\.|[^%\\]+", text[1:-1])
            yield from (
                [swap(node, b'"' + b"".join(pieces[:index] + pieces[index + 1 :]) + b'"')]
                for index in range(len(pieces))
            )
        elif len(text) > 3:
            yield from ([swap(node, plain)] for plain in ((b"1.0f", b"0.5f") if b"." in text else (b"1", b"2")))


@on_source
def variables(tree: Tree) -> Edits:
    """Puts a variable's initial value where it is used."""
    for declarator in tree.of("init_declarator"):
        name, value = declared_name(declarator), declarator.child_by_field_name("value")
        scope, declaration = _enclosing(declarator, "compound_statement"), declarator.parent
        if not name or not value or not scope or not declaration:
            continue
        uses = [
            node
            for node in descendants(scope)
            if node.type == "identifier" and tree.text(node) == tree.text(name) and node != name
        ]
        text = (
            tree.text(value)
            if value.type in ("identifier", "number_literal", "call_expression", "subscript_expression")
            else b"(" + tree.text(value) + b")"
        )
        all_of = declaration.children_by_field_name("declarator")
        yield [
            swap(declaration) if len(all_of) == 1 else from_list(tree, all_of, [all_of.index(declarator)]),
            *(swap(use, text) for use in uses),
        ]


def _calls_to(tree: Tree, name: bytes) -> list[tuple[Node, list[Node]]]:
    found = (node for node in tree.of("call_expression") if tree.text(node.child_by_field_name("function")) == name)
    return [(node, node.named_children[-1].named_children) for node in found]


@on_source
def functions(tree: Tree) -> Edits:
    """Drops a helper's parameters, and puts a helper's body where it is called."""
    for function in tree.of("function_definition"):
        given, body = parameters_of(function), function.child_by_field_name("body")
        calls, names = (
            _calls_to(tree, tree.text(declared_name(function))),
            [tree.text(declared_name(one)) for one in given],
        )
        if not body or not calls or any(len(arguments) != len(given) for _, arguments in calls):
            continue
        idle = [index for index, name in enumerate(names) if not tree.names_in(body)[name]]
        for unwanted in [idle, *([index] for index in idle)] if idle else ():
            yield [from_list(tree, items, unwanted) for items in (given, *(arguments for _, arguments in calls))]
        inner = body.named_children
        returned = (
            inner[0].named_children[0]
            if len(inner) == 1 and inner[0].type == "return_statement" and inner[0].named_children
            else None
        )
        edits = [swap(function)]
        for call, arguments in calls:
            values = {
                name: text if SIMPLE.fullmatch(text) else b"(" + text + b")"
                for name, text in zip(names, map(tree.text, arguments), strict=True)
            }
            text = re.sub(
                rb"(?<![.\w])\w+",
                lambda found, values=values: values.get(found[0], found[0]),  # type: ignore[misc]
                tree.text(returned or body),
            )
            text = re.sub(rb"\(\s*\*\s*&(\w+)\s*\)|\*\s*&(\w+)", rb"\1\2", text)
            edits.append(swap(call, b"(" + text + b")") if returned or not call.parent else swap(call.parent, text))
        yield edits


def kernel_arguments(case: Case) -> Iterator[Case]:
    """Drops the arguments that a kernel does not use, and writes an integer argument into its kernel."""
    for index, made in calls_of(case, c.CreateProgramWithSource):
        tree = parse(made.source.content or b"")
        for function in (one for one in tree.of("function_definition") if _is_kernel(tree, one)):
            given, body = parameters_of(function), function.child_by_field_name("body") or function
            kernels = {
                call.number
                for _, call in calls_of(case, c.CreateKernel)
                if call.name == tree.text(declared_name(function))
            }
            for position, parameter in reversed(list(enumerate(given))):
                name, rest = tree.text(declared_name(parameter)), list[object]()
                uses = [node for node in descendants(body) if node.type == "identifier" and tree.text(node) == name]
                result: Case = []
                for record in case:
                    if isinstance(record, c.SetKernelArg | c.SetKernelArgSVMPointer) and record.kernel in kernels:
                        rest += [record.value if isinstance(record, c.SetKernelArg) else None] * (
                            record.index == position
                        )
                        result += [replace(record, index=record.index - (record.index > position))] * (
                            record.index != position
                        )
                    else:
                        result.append(record)
                value = rest[0] if len(rest) == 1 and re.search(rb"\bu?int\s+\w+$", tree.text(parameter)) else None
                if not uses or isinstance(value, bytes):
                    number = b"%d" % int.from_bytes(value, "little", signed=True) if isinstance(value, bytes) else b""
                    yield with_source(
                        result,
                        index,
                        tree.edited([from_list(tree, given, [position]), *(swap(use, number) for use in uses)]),
                    )


def renamed(case: Case) -> Case:
    """Replaces every name that the sources declare."""
    names: dict[bytes, bytes] = {}
    prefixes = {"function_definition": b"f", "type_definition": b"type", "field_declaration": b"field"}
    trees = {index: parse(call.source.content or b"") for index, call in calls_of(case, c.CreateProgramWithSource)}
    for tree in trees.values():
        for node in tree.of(
            *prefixes,
            "declaration",
            "parameter_declaration",
            "struct_specifier",
            "union_specifier",
            "enum_specifier",
            "enumerator",
            "labeled_statement",
        ):
            found = [
                *map(declared_name, node.children_by_field_name("declarator")),
                node.child_by_field_name("name"),
                node.child_by_field_name("label"),
            ]
            for name in filter(None, found):
                names.setdefault(tree.text(name), prefixes.get(node.type, b"v") + b"%d" % (len(names) + 1))
    result = [
        replace(one, name=names.get(one.name or b"", one.name)) if isinstance(one, c.CreateKernel) else one
        for one in case
    ]
    for index, tree in trees.items():
        fields = {
            tree.text(declared_name(one))
            for node in tree.of("field_declaration")
            for one in node.children_by_field_name("declarator")
        }
        uses = (
            node
            for node in tree.of("identifier", "type_identifier", "field_identifier", "statement_identifier")
            if tree.text(node) in names
        )
        result = with_source(
            result,
            index,
            tree.edited(
                swap(node, names[tree.text(node)])
                for node in uses
                if node.type != "field_identifier" or tree.text(node) in fields
            ),
        )
    return result
