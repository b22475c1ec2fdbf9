"""OpenCL C as a syntax tree. It is parsed as C, with its own qualifiers disguised as `const`."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

import clang_format
import tree_sitter_c
from tree_sitter import Language, Node, Parser

QUALIFIERS = re.compile(rb"\b(?:__)?(?:kernel|global|local|constant|private|generic|read_only|write_only|read_write)\b")
ATTRIBUTE = re.compile(rb"__attribute__\s*\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)")
NAME = re.compile(rb"\b[A-Za-z_]\w*")
STYLE = "BasedOnStyle: LLVM, IndentWidth: 4, MaxEmptyLinesToKeep: 0, BreakStringLiterals: false, SortIncludes: false"
FOR_READERS = "ColumnLimit: 110, AllowShortIfStatementsOnASingleLine: WithoutElse, AllowShortLoopsOnASingleLine: true"
BY_STATEMENT = "ColumnLimit: 100000, AllowShortFunctionsOnASingleLine: None"
Edit = tuple[int, int, bytes]
_parser = Parser(Language(tree_sitter_c.language()))


class Tree:
    def __init__(self, source: bytes) -> None:
        self.source = source
        disguised = ATTRIBUTE.sub(lambda found: b"const".ljust(len(found[0])), source)
        self.root = _parser.parse(QUALIFIERS.sub(lambda found: b"const".ljust(len(found[0])), disguised)).root_node

    @cached_property
    def nodes(self) -> list[Node]:
        """Outer ones first."""
        return list(descendants(self.root))

    def text(self, node: Node | None) -> bytes:
        return self.source[node.start_byte : node.end_byte] if node else b""

    def of(self, *kinds: str) -> list[Node]:
        return [node for node in self.nodes if node.type in kinds]

    def names_in(self, node: Node) -> Counter[bytes]:
        return Counter(NAME.findall(self.text(node)))

    def edited(self, edits: Iterable[Edit]) -> bytes:
        return edited(self.source, edits)


def edited(source: bytes, edits: Iterable[Edit]) -> bytes:
    """Where edits overlap, the one that begins first wins."""
    parts, at = [], 0
    for start, end, text in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if start >= at:
            parts += [source[at:start], text]
            at = end
    return b"".join([*parts, source[at:]])


parse = lru_cache(maxsize=8)(Tree)


def descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    for node in pending:
        yield node
        pending += node.named_children


def swap(node: Node, text: bytes = b"") -> Edit:
    return node.start_byte, node.end_byte, text


def without_statement(node: Node) -> Edit:
    """An empty one takes its place where the grammar needs one."""
    return swap(node, b"" if node.parent and node.parent.type == "compound_statement" else b";")


def declared_name(node: Node | None) -> Node | None:
    """The identifier inside a declarator, a parameter or a definition."""
    while node and node.type not in ("identifier", "type_identifier", "field_identifier"):
        node = node.child_by_field_name("declarator") or (
            node.named_children[0] if node.type == "parenthesized_declarator" else None
        )
    return node


def parameters_of(function: Node) -> list[Node]:
    lists = (node for node in descendants(function) if node.type == "parameter_list")
    return [
        one
        for one in next(lists, function).named_children
        if one.type == "parameter_declaration" and one.child_by_field_name("declarator")
    ]


def from_list(tree: Tree, items: list[Node], unwanted: Iterable[int]) -> Edit:
    """Takes items out of a list with commas."""
    dropped = set(unwanted)
    return (
        items[0].start_byte,
        items[-1].end_byte,
        b", ".join(tree.text(item) for index, item in enumerate(items) if index not in dropped),
    )


def formatted(source: bytes, style: str = FOR_READERS) -> bytes:
    command = [
        clang_format.get_executable("clang-format"),
        f"--style={{{STYLE}, {style}}}",
        "--assume-filename=kernel.c",
    ]
    return subprocess.run(command, input=source, capture_output=True, check=True).stdout.strip() + b"\n"
