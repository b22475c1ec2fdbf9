"""Where each instruction comes from, and what its variables are called.

It reads OpLine, and the instruction sets DebugInfo, OpenCL.DebugInfo.100 and NonSemantic.Shader.DebugInfo. Debug
information has no meaning for a kernel, so whatever is wrong with it is passed over. In a function that has none, an
instruction's place is its line in the module's listing.
"""

import re
from collections.abc import Sequence

from clverdict.compiler.ir.model import Location
from clverdict.compiler.spirv.binary import Instruction, string_in

DEBUG_SETS = re.compile(r"DebugInfo|SPIRV\.debug|OpenCL\.DebugInfo\.100|NonSemantic\.Shader\.DebugInfo\.\d+")
FUNCTION, BLOCK, DISCRIMINATOR, SCOPE, NO_SCOPE, INLINED_AT, LOCAL_VARIABLE, DECLARE, VALUE = *range(20, 27), 28, 29
SOURCE, SOURCE_CONTINUED, LINE = 35, 102, 103
MAX_INLINING = 100


class Lines:
    def __init__(self) -> None:
        self.sets: dict[int, str] = {}
        """The name of each imported set of instructions."""
        self.texts: dict[str, str] = {}
        """The source files that the module carries."""
        self.strings: dict[int, str] = {}
        self.numbers: dict[int, int] = {}
        self._records: dict[int, Instruction] = {}
        self._last_file = ""

    def is_debug(self, one: Instruction) -> bool:
        return one.name.startswith("ExtInst") and bool(DEBUG_SETS.fullmatch(self.sets.get(one.operands[0], "")))

    def is_inert(self, one: Instruction) -> bool:
        """It does nothing when it is executed."""
        if one.name.startswith("ExtInst"):
            return self.is_debug(one) or self.sets.get(one.operands[0], "").startswith("NonSemantic.")
        return one.name in ("Line", "NoLine", "Nop")

    def declare(self, one: Instruction) -> None:
        operands = one.operands
        if one.name in ("String", "ExtInstImport"):
            (self.strings if one.name == "String" else self.sets)[one.result] = string_in(operands)[0]
        elif one.name == "Constant":
            self.numbers[one.result] = operands[0]
        elif one.name == "Source" and len(operands) > 3:
            self._begin_text(operands[2], string_in(operands[3:])[0])
        elif one.name == "SourceContinued":
            self._continue_text(string_in(operands)[0])
        elif self.is_debug(one):
            self._records[one.result] = one
            if operands[1] == SOURCE:
                self._begin_text(operand(one, 0), self.strings.get(operand(one, 1), ""))
            elif operands[1] == SOURCE_CONTINUED:
                self._continue_text(self.strings.get(operand(one, 0), ""))

    def _begin_text(self, file: int, text: str) -> None:
        self._last_file = self.strings.get(file, "")
        if text and not text.startswith("//__CSK_"):  # LLVM's translator puts a checksum there
            self.texts[self._last_file] = text

    def _continue_text(self, text: str) -> None:
        self.texts[self._last_file] = self.texts.get(self._last_file, "") + text

    def record(self, reference: int, *kinds: int) -> Instruction | None:
        found = self._records.get(reference)
        return found if found and found.operands[1] in kinds else None

    def number(self, one: Instruction, index: int) -> int:
        """The non-semantic sets have constants where the others have literals."""
        word = operand(one, index)
        return self.numbers.get(word, 0) if self.sets[one.operands[0]].startswith("NonSemantic") else word

    def _file(self, source: int) -> str:
        record = self.record(source, SOURCE)
        return self.strings.get(operand(record, 0) if record else source, "")

    def _callers(self, reference: int, depth: int = 0) -> Location | None:
        if depth > MAX_INLINING or not (call := self.record(reference, INLINED_AT)):
            return None
        has_column = self.sets[call.operands[0]].endswith(".200")
        scope = self.record(operand(call, 1 + has_column), FUNCTION, BLOCK, DISCRIMINATOR)
        file = self._file(operand(scope, 2 if scope.operands[1] == FUNCTION else 0)) if scope else ""
        outer = self._callers(operand(call, 2 + has_column), depth + 1)
        return Location(file, self.number(call, 0), has_column and self.number(call, 1), outer) if file else outer

    def _stated(self, one: Instruction) -> tuple[str, int, int] | None:
        if one.name == "Line":
            return self.strings.get(one.operands[0], ""), one.operands[1], one.operands[2]
        if self.is_debug(one) and one.operands[1] == LINE:
            return self._file(operand(one, 0)), self.number(one, 1), self.number(one, 3)
        return None

    def places(self, function: Sequence[Instruction]) -> dict[int, Location]:
        """By the number of each instruction. One that has no line of its own takes the last one's."""
        stated = {one.number: line for one in function if (line := self._stated(one)) and line[0] and line[1]}
        if not stated:
            return {one.number: Location("", one.number, 0) for one in function}
        found, callers = {}, None
        place = Location(*next(iter(stated.values())))
        for one in function:
            if one.number in stated:
                place = Location(*stated[one.number], callers)
            elif self.is_debug(one) and one.operands[1] == SCOPE:
                callers = self._callers(operand(one, 1))
                place = place._replace(caller=callers)
            found[one.number] = place
        return found

    def variables(self, function: Sequence[Instruction]) -> dict[int, Instruction]:
        """The records of those that have a name, by the id of what holds each."""
        found: dict[int, Instruction] = {}
        for one in (one for one in function if self.is_debug(one) and one.operands[1] in (DECLARE, VALUE)):
            if (variable := self.record(operand(one, 0), LOCAL_VARIABLE)) and self.name_of(variable):
                found.setdefault(operand(one, 1), variable)
        return found

    def name_of(self, record: Instruction) -> str:
        return self.strings.get(operand(record, 0), "")

    def variable_names(self, function: Sequence[Instruction]) -> dict[int, str]:
        return {holder: self.name_of(record) for holder, record in self.variables(function).items()}


def operand(record: Instruction, index: int) -> int:
    """An operand of an extended instruction; 0 if it has none there."""
    return record.operands[2 + index] if 2 + index < len(record.operands) else 0
