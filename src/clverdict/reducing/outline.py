"""A source as its declarations at file scope, each with the names that it defines and uses.

It takes time in proportion to the source, and never parses a function's body, so it suits megabytes of headers.
"""

import re
from collections.abc import Iterator, Set
from functools import lru_cache
from typing import NamedTuple

from clverdict.reducing.syntax import ATTRIBUTE, NAME, Tree, declared_name

BOUNDARY = re.compile(
    rb'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'|//.*|/\*(?s:.*?)\*/|^[ \t]*#(?:\\\n|.)*|[{};]', re.M
)


class Item(NamedTuple):
    text: bytes
    defines: frozenset[bytes]
    """Empty for a directive, and for what is not understood."""
    is_global_variable: bool = False


def _pieces(source: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each declaration, and the same without a function's body."""
    start = depth = 0
    head = b""
    for found in BOUNDARY.finditer(source):
        mark = found[0]
        if mark == b"{" and not depth:
            before = ATTRIBUTE.sub(b"", source[start : found.start()]).rstrip()
            head = before + b" {}" if before.endswith(b")") and b"=" not in before else b""
        depth += (mark == b"{") - (mark == b"}")
        is_directive = mark.lstrip().startswith(b"#") and not source[start : found.start()].strip()
        if not depth and (mark == b";" or (mark == b"}" and head) or is_directive):
            yield source[start : found.end()], b"" if is_directive else head or source[start : found.end()]
            start, head = found.end(), b""
    yield source[start:], b""


@lru_cache(maxsize=1024)
def _item(text: bytes, skeleton: bytes) -> Item:
    tree = Tree(re.sub(rb"=\s*\{[^;]*\}\s*;\s*$", b"= 0;", skeleton))  # a table may have a million numbers
    tops = [node for node in tree.root.named_children if node.type != "comment"]
    if not tops or tree.root.has_error:
        return Item(text, frozenset())
    declarators = tops[0].children_by_field_name("declarator")
    names = [declared_name(one) for one in declarators]
    tagged = tree.of("struct_specifier", "union_specifier", "enum_specifier")
    names += [
        node.child_by_field_name("name") for node in tagged if node.child_by_field_name("body") or not declarators
    ]
    names += [node.child_by_field_name("name") for node in tree.of("enumerator")]
    is_variable = tops[0].type == "declaration" and not tree.of("function_declarator")
    is_global = is_variable and not re.search(rb"\b(?:(?:__)?constant|sampler_t)\b", skeleton)
    return Item(text, frozenset(tree.text(name) for name in names if name), is_global)


@lru_cache(maxsize=16)
def outline(source: bytes) -> list[Item]:
    return [_item(text, skeleton) for text, skeleton in _pieces(source)]


def reachable(source: bytes, roots: Set[bytes]) -> bytes:
    """Without the declarations that these names do not lead to."""
    items, definers = outline(source), dict[bytes, list[int]]()
    for index, item in enumerate(items):
        for name in item.defines:
            definers.setdefault(name, []).append(index)
    pending = [index for index, item in enumerate(items) if not item.defines or item.defines & roots]
    kept = set(pending)
    for index in pending:
        used = {other for name in set(NAME.findall(items[index].text)) for other in definers.pop(name, ())}
        pending += used - kept
        kept |= used
    return b"".join(item.text for index, item in enumerate(items) if index in kept)
