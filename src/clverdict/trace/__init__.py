"""Typed commands, and the file that keeps them."""

from collections.abc import Iterable

from clverdict.api.parameters import Record

Stream = Iterable[Record]
"""The records of one process, in order. It can be iterated more than once; a list will do."""
