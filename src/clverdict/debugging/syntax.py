"""Parses an expression of C, with gdb's `@` and `$N`. Which names are types decides how C is read, so it is told."""

import re
from collections.abc import Callable
from typing import NamedTuple

from clverdict.compiler.ir import variables as v
from clverdict.compiler.ir.variables import CType
from clverdict.debugging import Mistake

TOKEN = re.compile(r"\.?\d(?:[eEpP][-+]|[\w.])*|[\w$]+|'(?:\\.|[^'\\])+'|->|<<|>>|[<>=!]=|&&|\|\||\+\+|--|\S")
LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "@", "+ -", "* / %")
BINDING = {operator: level for level, operators in enumerate(LEVELS, 1) for operator in operators.split()}
QUALIFIERS = re.compile(r"(?:__)?(?:global|local|constant|private|generic)|const|volatile|restrict")

MOST_TOKENS, DEEPEST = 300, 50


class Node(NamedTuple):
    what: str
    """An operator; or name, number, cast, sizeof, call, or `u` and a unary operator."""
    operands: tuple["Node", ...] = ()
    word: str = ""
    type: CType = v.VOID


class _Parser:
    def __init__(self, text: str, type_named: Callable[[str], CType | None], word: int) -> None:
        self._tokens, self._type_named, self._word = ["", *reversed(TOKEN.findall(text))], type_named, word
        self._depth = 0

    def _accept(self, token: str) -> bool:
        found = self._tokens[-1] == token
        if found:
            self._tokens.pop()
        return found

    def _unexpected(self) -> Mistake:
        if (token := self._tokens[-1]) in ("=", "++", "--"):
            return Mistake("The run is a recorded one, so nothing in it can be changed.")
        return Mistake(
            f"A syntax error in the expression, near `{token}`." if token else "The expression ends too soon."
        )

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._unexpected()

    def _name(self) -> str:
        if not self._tokens[-1].isidentifier():
            raise self._unexpected()
        return self._tokens.pop()

    def _type(self) -> CType | None:
        """One in brackets, if that comes next."""
        if self._tokens[-1] != "(" or ")" not in self._tokens:
            return None
        end = len(self._tokens) - 1 - self._tokens[::-1].index(")")
        words = [word for word in self._tokens[-2:end:-1] if not QUALIFIERS.fullmatch(word)]
        name, stars = " ".join(word for word in words if word != "*"), words.count("*")
        if "*" in words[: len(words) - stars] or not (kind := self._type_named(name)):
            return None
        del self._tokens[end:]
        for _ in range(stars):
            kind = v.pointer(kind, self._word)
        return kind

    def _primary(self) -> Node:
        if self._accept("("):
            inner = self._conditional()
            self._expect(")")
            return inner
        if re.match(r"\.?\d|'.", self._tokens[-1]):
            return Node("number", word=self._tokens.pop())
        name = self._tokens.pop() if self._tokens[-1].startswith("$") else self._name()
        if not self._accept("("):
            return Node("name", word=name)
        arguments: list[Node] = []
        while not self._accept(")"):
            if arguments:
                self._expect(",")
            arguments.append(self._conditional())
        return Node("call", tuple(arguments), name)

    def _postfix(self) -> Node:
        node = self._primary()
        while self._tokens[-1] in ("[", ".", "->"):
            if self._accept("["):
                node = Node("[]", (node, self._conditional()))
                self._expect("]")
            else:
                holder = node if self._tokens.pop() == "." else Node("u*", (node,))
                node = Node(".", (holder,), self._name())
        return node

    def _unary(self) -> Node:
        self._depth += 1
        if self._depth > DEEPEST:
            raise Mistake("The expression is nested too deeply.")
        if self._accept("sizeof"):
            node = Node("sizeof", type=kind) if (kind := self._type()) else Node("sizeof", (self._unary(),))
        elif kind := self._type():
            node = Node("cast", (self._unary(),), type=kind)
        elif self._tokens[-1] in ("-", "+", "!", "~", "*", "&"):
            node = Node(f"u{self._tokens.pop()}", (self._unary(),))
        else:
            node = self._postfix()
        self._depth -= 1
        return node

    def _binary(self, least: int) -> Node:
        node = self._unary()
        while (level := BINDING.get(self._tokens[-1], 0)) >= least:
            node = Node(self._tokens.pop(), (node, self._binary(level + 1)))
        return node

    def _conditional(self) -> Node:
        test = self._binary(1)
        if not self._accept("?"):
            return test
        then = self._conditional()
        self._expect(":")
        return Node("?", (test, then, self._conditional()))

    def whole(self) -> Node:
        if len(self._tokens) > MOST_TOKENS:
            raise Mistake("The expression is too long.")
        node = self._conditional()
        if self._tokens != [""]:
            raise self._unexpected()
        return node


def parse(text: str, type_named: Callable[[str], CType | None], word: int) -> Node:
    """`word` is the size of a pointer."""
    return _Parser(text, type_named, word).whole()
