"""A linked program: its kernels' signatures and its variables. Kernels are compiled only when launched."""

import itertools
import re
from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple
from weakref import WeakValueDictionary

from msgspec.structs import replace

from clverdict.cache import cached, digest, is_cached
from clverdict.compiler import Unsupported, linking, macros
from clverdict.compiler.frontend import CONSTRUCTOR, Source, compile_source, is_block_kernel
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.clang import ClangReader
from clverdict.compiler.ir.module import Initial, block_number
from clverdict.compiler.ir.reader import Argument as Argument
from clverdict.compiler.ir.reader import Reader, room_for
from clverdict.compiler.ir.reader import Signature as Signature
from clverdict.compiler.ir.types import PRIVATE
from clverdict.compiler.plan import Liberties, Plan, Variant
from clverdict.compiler.spirv.reader import SpirvReader
from clverdict.compiler.spirv.unit import Intermediate
from clverdict.compiler.target import Options, Setting, Target, language_of
from clverdict.findings.facts.build import Concern, Why

PRIVATE_BYTES = 1 << 16
"""No query tells how much private memory a device has, so no driver is held to a kernel that needs more than this."""
MOST_ALTERNATIVES = 64
DEVICE_CALLS = re.compile(r'\ndeclare .*(?:"spirv.(?:Queue|DeviceEvent)"|@__get_kernel_)')


class Unit(NamedTuple):
    source: Source | Intermediate
    ir: str = ""
    """What clang made of a `Source`."""
    concerns: Sequence[Concern] = ()

    def reader(self, place: int) -> Reader:
        """`place` is its own among the program's units."""
        if isinstance(self.source, Intermediate):
            return self.source.reader()
        return ClangReader(self.ir.replace(CONSTRUCTOR, f"{CONSTRUCTOR}{place}"))


class LinkError(Exception):
    def __init__(self, symbol: str, is_missing: bool) -> None:
        super().__init__(f"{symbol} is declared but never defined" if is_missing else f"{symbol} is defined twice")
        self.symbol, self.is_missing = symbol, is_missing


class Executable:
    def __init__(self, units: Sequence[Unit], target: Target, link_options: Options) -> None:
        self.units, self.target = units, target
        self.modules = [unit.reader(at) for at, unit in enumerate(units)]
        self._sources = [unit.source for unit in units if isinstance(unit.source, Source)]
        self._flags = link_options.flags.union(*(unit.source.options.flags for unit in units))
        self._kernels = {name: index for index, module in enumerate(self.modules) for name in module.kernel_names}
        self._signatures: dict[str, Signature] = {}
        self._plans: dict[tuple[str, Variant], Plan] = {}
        self.passing_unwritten: set[str] = set()
        """The kernels that have been seen to give an unwritten variable to a function, or to divide by one."""
        self._check_symbols()

    def _check_symbols(self) -> None:
        defined: set[str] = set()
        for module in self.modules:
            own = {name for name, linkage in module.linkages.items() if linkage == "exported"}
            if twice := own & defined:
                raise LinkError(min(twice), is_missing=False)
            defined.update(own, module.variable_names)
            if isinstance(module, SpirvReader):  # an `inline` function of C is no definition for the linker
                defined.update(name for name, linkage in module.linkages.items() if linkage == "shared")
        for module in self.modules:
            if missing := [name for name in module.undefined if name not in defined]:
                raise LinkError(missing[0], is_missing=True)

    @property
    def kernel_names(self) -> list[str]:
        return [name for name in self._kernels if not name.startswith(CONSTRUCTOR) and not is_block_kernel(name)]

    @cached_property
    def constructors(self) -> list[str]:
        """The kernels that one work-item must run before any other."""
        return [name for name in self._kernels if name.startswith(CONSTRUCTOR)]

    def signature(self, name: str) -> Signature:
        if name not in self._signatures:
            unit = self._kernels[name]
            self._signatures[name] = self.modules[unit].signature(name, unit)
        return self._signatures[name]

    @cached_property
    def _block_kernels(self) -> dict[int, str]:
        return {block_number(name): name for name in self._kernels if is_block_kernel(name)}

    def block_kernel(self, number: int, captured: int) -> Signature:
        """Of the kernel that a block is enqueued as, with so many bytes that it has captured."""
        if number not in self._block_kernels:
            raise Unsupported("enqueue_kernel is called with no block")
        signature = self.signature(self._block_kernels[number])
        first, *others = signature.arguments
        return signature._replace(arguments=[first._replace(size=captured), *others], block_size=room_for(captured))

    @cached_property
    def uses_device_queues(self) -> bool:
        layouts = (module.layout for module in self.modules if isinstance(module, SpirvReader))
        in_spirv = any("DeviceEnqueue" in layout.capabilities for layout in layouts)
        return in_spirv or any(DEVICE_CALLS.search(unit.ir) for unit in self.units)

    @property
    def names_enqueue_errors(self) -> bool:
        return "-g" in self._flags

    @cached_property
    def variable_bytes(self) -> int:
        return sum(module.variable(name).type.size for module in self.modules for name in module.variable_names)

    def allows_non_uniform(self, name: str) -> bool:
        source = self.units[self._kernels[name]].source
        return self.language_of(source) >= 200 and "-cl-uniform-work-group-size" not in self._flags

    def language_of(self, source: Source | Intermediate) -> int:
        """SPIR-V has all that its device's version has."""
        return language_of(source.options, self.target) if isinstance(source, Source) else self.target.version

    def initial_value(self, symbol: str) -> Initial:
        unit, name = symbol.split(":", 1)
        return self.modules[int(unit)].variable(name).initial()

    @cached_property
    def global_variable_bytes(self) -> int:
        variables = (module.variable(name) for module in self.modules for name in module.variable_names)
        return sum(variable.type.size for variable in variables if variable.space == t.GLOBAL)

    @cached_property
    def mismatches(self) -> list[Concern]:
        return list(linking.mismatches([module for module in self.modules if isinstance(module, ClangReader)]))

    @cached_property
    def concerns(self) -> list[Concern]:
        found = [concern for unit in self.units for concern in unit.concerns]
        if len(self.units) > 1:  # a kernel may call into any other unit
            found = [replace(concern, kernels=None) for concern in found] + self.mismatches
        return found

    def peculiarity(self, kernel: str) -> Concern | None:
        """Why a driver may rightly compute something else with this kernel than we do."""
        about = (one for one in self.concerns if one.kernels is None or kernel in one.kernels)
        if found := next((one for one in about if one.may_differ), None):
            return found
        if kernel in self.passing_unwritten:
            return Concern(Why.UNWRITTEN_ARGUMENT, kernel)
        plans = [plan for (name, _), plan in self._plans.items() if name == kernel]
        if any(plan.guesses for plan in plans):
            return Concern(Why.RACING_GUESS, kernel)
        if any(sum(one.size for one in plan.memories if one.space == PRIVATE) > PRIVATE_BYTES for plan in plans):
            return Concern(Why.TOO_MUCH_MEMORY, kernel)
        return Concern(Why.OPEN_MACROS, ", ".join(self._open_macros)) if self._settings is None else None

    @cached_property
    def _open_macros(self) -> macros.Choices:
        return {name: each for source in self._sources for name, each in macros.choices(source, self.target).items()}

    @cached_property
    def _settings(self) -> list[Setting] | None:
        """Every other way to set the open macros, the smallest changes first. None if there are too many."""
        each = [[(), *(((name, value),) for value in values)] for name, values in self._open_macros.items()]
        if prod(map(len, each)) > MOST_ALTERNATIVES:
            return None
        return sorted((tuple(itertools.chain(*parts)) for parts in itertools.product(*each)), key=len)[1:]

    def _compiled_with(self, setting: Setting) -> tuple[str | None, ...]:
        target = replace(self.target, macros=setting)
        return tuple(compile_source(source, target).ir for source in self._sources)

    @cached_property
    def _other_builds(self) -> dict[tuple[str | None, ...], Setting]:
        """One setting for each other IR that the units can have."""
        singles = [((name, value),) for name, values in self._open_macros.items() for value in values]
        builds: dict[tuple[str | None, ...], Setting] = {}
        for setting in singles[:MOST_ALTERNATIVES] if self._settings is None else self._settings:
            builds.setdefault(self._compiled_with(setting), setting)
        builds.pop(tuple(unit.ir for unit in self.units if unit.ir), None)
        return builds

    def other_settings(self) -> list[Setting]:
        """The values of `Target.macros` with which another compiler may make other code of this program."""
        return [setting for units, setting in self._other_builds.items() if all(units)]

    def may_not_build(self) -> Concern | None:
        """Unless the program builds whatever a compiler makes of the open macros."""
        if self._settings is not None and all(map(all, self._other_builds)):
            return None
        return Concern(Why.OPEN_MACROS, ", ".join(self._open_macros))

    @cached_property
    def liberties(self) -> Liberties:
        flags, target = self._flags, self.target
        fast = "-cl-fast-relaxed-math" in flags
        unsafe = fast or "-cl-unsafe-math-optimizations" in flags
        mad = unsafe or "-cl-mad-enable" in flags
        texts = (text for source in self._sources for text in source.texts)
        in_c = bool(self._sources) and not any(re.search(rb"FP_CONTRACT\s+OFF", text) for text in texts)
        in_spirv = any(module.contracts for module in self.modules if isinstance(module, SpirvReader))
        denormals = tuple(bits for bits in target.denormals if bits != 16 or not target.embedded)
        return Liberties(
            denormals=() if unsafe or "-cl-denorms-are-zero" in flags else denormals,
            contracts=mad or in_c or in_spirv,
            unsafe=unsafe,
            finite_only=unsafe or "-cl-finite-math-only" in flags,  # unsafe maths assumes valid arguments and results
            unsigned_zero=unsafe or target.embedded or "-cl-no-signed-zeros" in flags,
            exact_division="-cl-fp32-correctly-rounded-divide-sqrt" in flags,
            embedded=target.embedded,
            mad=mad,
            language=min((self.language_of(unit.source) for unit in self.units), default=120),
            version=target.version,
            truncating=target.truncating,
            finite=target.finite,
        )

    @cached_property
    def _digest(self) -> str:
        return digest([unit.ir or unit.source for unit in self.units])

    def _key(self, name: str, variant: Variant) -> object:
        from clverdict.compiler import jit

        return ("kernel", self._digest, name, variant, self.liberties, jit.processor())

    def is_compiled(self, name: str, variant: Variant) -> bool:
        return is_cached(self._key(name, variant))

    def plan(self, name: str, variant: Variant) -> Plan:
        def make() -> Plan:
            from clverdict.compiler.kernel import compile_kernel  # not needed with a warm cache

            signature = self.signature(name)
            offsets = [argument.offset for argument in signature.arguments]
            return compile_kernel(self.modules, signature.unit, name, offsets, variant, self.liberties)

        if (name, variant) not in self._plans:
            self._plans[name, variant] = cached(self._key(name, variant), Plan, make)
        return self._plans[name, variant]


_linked: WeakValueDictionary[str, Executable] = WeakValueDictionary()


def link(units: Sequence[Unit], target: Target, options: Options) -> Executable:
    """An executable never changes, so equal builds share one, as each pass of the judge does with the first."""
    key = digest(units, target, options)
    if not (executable := _linked.get(key)):
        executable = _linked[key] = Executable(units, target, options)
    return executable
