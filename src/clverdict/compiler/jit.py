"""LLVM IR to machine code, and machine code into this process.

Only IR that we generate gets here, so a kernel can name no symbol of the host.
"""

import ctypes
import importlib
import shutil
import threading
from collections.abc import Collection
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm

from clverdict import cache as disk
from clverdict import system
from clverdict.compiler import Unsupported, symbols
from clverdict.compiler.subset import Library, symbol
from clverdict.system import memory

LEAST_PROCESSOR = "x86-64-v3", ""
TRIPLES = {"linux": "x86_64-unknown-linux-gnu", "windows": "x86_64-pc-windows-msvc-elf"}
"""Each system's own calling convention and stack probes, and one format of object files."""
PREBUILT = Path(__file__).parent / "runtime" / "prebuilt"
_lock = threading.RLock()
_loaded: dict[str, "Code"] = {}


@cache
def _initialise() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


@cache
def processor() -> tuple[str, str]:
    features = llvm.get_host_cpu_features()
    if not all(map(features.get, ("avx2", "bmi2", "f16c", "fma"))):
        raise Unsupported("the reference needs a processor with AVX2, FMA and F16C (x86-64-v3)")
    return llvm.get_host_cpu_name(), features.flatten()


def _machine(level: int, is_portable: bool = False, on: str = system.NAME) -> Any:
    _initialise()
    name, features = LEAST_PROCESSOR if is_portable else processor()
    target = llvm.Target.from_triple(TRIPLES[on])
    return target.create_target_machine(
        cpu=name, features=features, opt=level, reloc="static", codemodel="large", jit=True
    )


def _optimised(text: str, machine: Any, level: int, unrolls: bool, vectorises: bool = False) -> Any:
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    if level:
        tuning = llvm.create_pipeline_tuning_options(speed_level=level)
        tuning.loop_vectorization, tuning.slp_vectorization, tuning.loop_unrolling = vectorises, False, unrolls
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
    return module


def compile_ir(text: str, level: int, unrolls: bool = True) -> bytes:
    """An object file. Level 0 runs no pass at all: each would cost more than it saves."""
    with _lock:
        machine = _machine(level)
        return bytes(machine.emit_object(_optimised(text, machine, level, unrolls)))


def simplified(text: str) -> str:
    """Optimised, with no `switch`, with every loop in LLVM's simplest form, and with a name for every value."""
    with _lock:
        module = _optimised(text, machine := _machine(2), 2, True)
        passes = llvm.create_new_module_pass_manager()
        passes.add_lower_switch_pass()
        passes.add_loop_simplify_pass()
        passes.add_lcssa_pass()
        passes.add_instruction_namer_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0)))
        return str(module)


def _is_known(name: str) -> bool:
    """The C library comes first, since a process may have several. LLVM may call helpers of its own, and would link a
    missing one as address 0."""
    if function := getattr(memory.c_library(), name, None):
        llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return bool(llvm.address_of_symbol(name))


class Code:
    """Loaded machine code. It lives as long as this object."""

    def __init__(self, code: bytes, imports: list[str]) -> None:
        with _lock:
            for name in imports:
                runtime(name)
            # Left to choose its memory manager, llvmlite asks WMI for the processor, which is slow and crashes Wine 8.
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(0), use_lmm=False)
            if missing := [name for name in symbols.undefined(code) if not _is_known(name)]:
                raise Unsupported(f"its machine code needs {missing[0]}, which this process lacks")
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with _lock:
            return int(self._engine.get_function_address(name))


def _functions(name: str) -> list[FunctionType]:
    values = vars(importlib.import_module(name)).values()
    return [value for value in values if isinstance(value, FunctionType) and value.__module__ == name]


def _compile_runtime(name: str, on: str = system.NAME) -> bytes:
    library = Library(lambda _: True, exported=frozenset(functions := _functions(name)))
    for function in functions:
        library.use(function)
    machine = _machine(2, is_portable=True, on=on)
    return bytes(machine.emit_object(_optimised("\n".join(library.text.values()), machine, 2, False, vectorises=True)))


def prebuild(systems: Collection[str] = (system.NAME,)) -> None:
    """Compiles the runtime ahead of time, for the wheel. A checkout that has changed since compiles it when needed."""
    from clverdict.compiler.kernel import SHARED

    shutil.rmtree(PREBUILT, ignore_errors=True)
    PREBUILT.mkdir()
    for name in (f"{__package__}.runtime.{module}" for module in sorted({*SHARED, "cores", "seats"})):
        for on in systems:
            (PREBUILT / disk.name_of(("runtime", name, on))).write_bytes(_compile_runtime(name, on))


def runtime(name: str) -> Code:
    """One module of the runtime, compiled for the full tier, with its functions known to later code."""
    with _lock:
        if name not in _loaded:
            key = "runtime", name, system.NAME
            if (path := PREBUILT / disk.name_of(key)).exists():
                machine_code = path.read_bytes()
            else:
                machine_code = disk.cached(key, bytes, lambda: _compile_runtime(name))
            _loaded[name] = code = Code(machine_code, [])
            for function in _functions(name):
                llvm.add_symbol(symbol(function), code.address(symbol(function)))
        return _loaded[name]
