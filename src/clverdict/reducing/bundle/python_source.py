"""Writes `repro.py`, for PyOpenCL. What that has no exact call for, such as USM, goes to the C API through `ctypes`."""

import math
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from clverdict.api import calls as c
from clverdict.api.parameters import parameters
from clverdict.reducing.bundle import steps as s
from clverdict.reducing.bundle.c_source import WIDTH
from clverdict.reducing.bundle.python_calls import CLASSES, spelt
from clverdict.reducing.bundle.steps import Expression, Program, filled, literal

ELEMENTS = {ctype: f"np.{ctype[3:]}" for ctype in s.C_TYPES.values()} | {"cl_float": "np.float32"}
ELEMENTS |= {"cl_char": "np.int8", "cl_uchar": "np.uint8", "cl_int": "np.int32", "cl_uint": "np.uint32"}
ELEMENTS |= {"cl_long": "np.int64", "cl_ulong": "np.uint64", "cl_image_format": "np.uint32", "size_t": "np.uintp"}
SCALARS = {"int32_t": "i", "uint32_t": "I", "uint64_t": "Q", "size_t": "N"}
MODULES = ("argparse", "ctypes", "os", "struct", "subprocess", "sys", "traceback")
HEAD = """
os.environ["PYOPENCL_NO_CACHE"] = "1"
try:
    import numpy as np
    import pyopencl as cl
except ImportError as error:
    print(f"{error}: pip install pyopencl")
    sys.exit(2)

KEPT = []  # PyOpenCL would release an object, and wait for a transfer, once nothing names it
"""
HELPERS = {
    "address": '''
def address(thing):
    """Of an array, a string or an allocation; or an object's handle."""
    if isinstance(thing, np.ndarray):
        return thing.ctypes.data
    if isinstance(thing, bytes):
        return ctypes.cast(thing, ctypes.c_void_p).value
    return getattr(thing, "svm_ptr", None) or getattr(thing, "int_ptr", thing) or 0
''',
    "pointers": """
def pointers(*things):
    return np.array([address(thing) for thing in things], np.uintp)
""",
    "call": '''
def call(device, name, types, *arguments):
    """A call of the C API. `types` has the result's and the arguments', as `struct` spells them."""
    kinds = {"i": ctypes.c_int32, "I": ctypes.c_uint32, "Q": ctypes.c_uint64}
    kinds.update(N=ctypes.c_size_t, P=ctypes.c_void_p)
    loader = ctypes.WinDLL("OpenCL") if os.name == "nt" else ctypes.CDLL("libOpenCL.so.1")
    if name.endswith("INTEL"):
        function = call(device, "clGetExtensionFunctionAddressForPlatform", "PPP", device.platform, name.encode())
        check(0 if function else -59, name)
    else:
        function = (name, loader)
    prototype = getattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE)(*(kinds[letter] for letter in types))
    return prototype(function)(*map(address, arguments)) or 0
''',
    "check": """
def check(status, name, exit_status=2):
    if status:
        print(f"{name}: expected CL_SUCCESS, actual {status}")
        sys.exit(exit_status)
""",
    "place": '''
def place(low_bits, content):
    """A copy whose address has these low 32 bits. A 32-bit process gets the low 21 and the top one."""
    pages = ctypes.WinDLL("kernel32").VirtualAlloc if os.name == "nt" else ctypes.CDLL(None).mmap
    pages.restype, rest = ctypes.c_void_p, (0x3000, 4) if os.name == "nt" else (3, 0x22, -1, ctypes.c_long(0))
    for step in range(1024):
        narrow = low_bits & 0x80000000 | low_bits + (step << 21) & 0x7FFFFFFF
        at = low_bits + (step + 16 << 32) if sys.maxsize >> 32 else narrow
        if pages(ctypes.c_void_p(at & ~0xFFFF), ctypes.c_size_t(0x10000 + content.nbytes), *rest) == at & ~0xFFFF:
            ctypes.memmove(at, content.ctypes.data, content.nbytes)
            return np.frombuffer((ctypes.c_char * content.nbytes).from_address(at), content.dtype)
    check(-6, "place")
''',
}
RUN = """

def run(wanted):
    devices = []
    for platform in cl.get_platforms():
        try:
            devices += platform.get_devices()
        except cl.Error:
            continue
    for index, device in enumerate(devices):
        print(f"{'*' if index == wanted else ' '} device {index}: {device.name}, driver {device.driver_version}")
    if not 0 <= wanted < len(devices):
        print("there is no such device")
        return 2
    sys.stdout.flush()
    return int(test(devices[wanted]) != 0)
"""
WATCH = """

def watch(wanted):
    command = [sys.executable, __file__, "--device", str(wanted), "--child"]
    try:
        child = subprocess.run(command, stdout=subprocess.PIPE, timeout=SECONDS)
    except subprocess.TimeoutExpired as hang:
        print(f"{(hang.stdout or b'').decode(errors='replace')}expected an end, actual none after SECONDS s")
        return 1
    text = child.stdout.replace(b"\\r\\n", b"\\n")
    print(text.decode(errors="replace"), end="")
    if child.returncode - CHILD not in (0, 1, 2):
        print(f"expected a normal end, actual a crash with status {child.returncode}")
        return 1
"""
OVERHEAR = """    want, got = bEXPECTED, text.partition(b"OUTPUT_BEGINS\\n")[2]
    print(f"\\nExpected:\\n{want.decode(errors='replace')}")
    return child.returncode - CHILD or int(DIFFERS)
"""
MAIN = """

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", type=int, default=0, metavar="N")
OPTIONS    options = parser.parse_args()
    try:
        status = next(filter(None, (TRY for _ in range(RUNS))), 0)
    except SystemExit as stop:
        status = stop.code
    except Exception:
        traceback.print_exc()
        status = 2
    if IS_VERDICT:
        print("WRONG" if status else "right")
    sys.stdout.flush()
FLUSH    os._exit(STATUS)  # a driver's own teardown is no part of the test


if __name__ == "__main__":
    main()
"""
WATCHED_OPTIONS = """    parser.add_argument("--direct", action="store_true", help="in this process, for a debugger")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
"""
FLUSH = """    ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)\n"""


def _number(value: Any) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'


def _wrapped(text: str) -> list[str]:
    """It breaks only after a comma, and never inside a string."""
    pieces = re.findall(r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^,])+,?""", text)
    lines = [pieces[0]]
    for piece in pieces[1:]:
        if len(lines[-1]) + len(piece) > WIDTH - 8:
            lines.append("    " + piece.lstrip())
        else:
            lines[-1] += piece
    return lines


def _array(step: s.Array) -> list[str]:
    kind, count, values = f"np.{step.values.dtype.name}", len(step.values), step.values.tolist()
    if step.form == "constant":
        made = f"np.full({count}, {values[0] if values else 0!r}, {kind})"
    elif step.form == "pattern":
        made = f"(1 + np.arange({count}) % 199).astype({kind})"
    else:
        made = f"np.array({values!r}, {kind})"
    return _wrapped(f"{step.name} = {f'place({step.address:#x}, {made})' if step.address else made}")


def _check(step: s.Check) -> Iterator[str]:
    both_nan = "min(got & 0x7FFF, want & 0x7FFF) > 0x7C00" if step.code == "e" else "(got != got and want != want)"
    step = step._replace(code=step.code.replace("e", "H"))
    yield "for label, offset, want, tolerance in ("
    for one in step.witnesses:
        yield f'    ("{one.label}", {one.offset}, {_number(one.expected.item())}, {one.tolerance!r}),'
    yield "):"
    yield f'    found = ctypes.string_at(address({step.memory}) + offset, struct.calcsize("={step.code}"))'
    yield f'    (got,) = struct.unpack("={step.code}", found)'
    yield f'    same = found == struct.pack("={step.code}", want) or {both_nan}'
    yield "    if not same and not (tolerance and abs(got - want) <= tolerance):"
    yield '        print(f"{label} expected {want}, actual {got}")'
    yield "        wrong += 1"


class _Test:
    def __init__(self, program: Program, literally: bool) -> None:
        self._program = program
        # A program that counts references itself cannot share that work with PyOpenCL.
        self._literally = literally or any(
            isinstance(step, s.Invoke) and step.record.role in ("RETAIN", "RELEASE") for step in program.steps
        )
        self._arrays = {step.name for step in program.steps if isinstance(step, s.Array)}
        self._outputs: dict[str, str] = {}
        """The variables that the next call is to fill, with their C types."""

    def _for_c(self, e: Expression) -> str:
        if isinstance(e, s.Items):
            items = [self._for_c(item) for item in e.items]
            if e.ctype == "cl_image_desc":
                return f'struct.pack("I6N2IP", {", ".join(items[:-1])}, address({items[-1]}))'
            if e.ctype in ELEMENTS:
                return f"np.array([{', '.join(items)}], {ELEMENTS[e.ctype]})"
            return f"pointers({', '.join(items)})"
        if isinstance(e, s.Offset):
            return f"address({e.base}) + {e.bytes}"
        if isinstance(e, s.Place):
            return e.name if e.name in self._outputs else f"pointers({e.name})"
        return "b" + literal(e) if isinstance(e, bytes) else str(e).replace("POINTER_SIZE", 'struct.calcsize("P")')

    def _for_pyopencl(self, kind: str, arguments: list[Expression]) -> str:
        e = arguments[1 if kind in ("HANDLES", "STRINGS") else 0]
        items = (
            [str(item) for item in e.items] if isinstance(e, s.Items) else [e.name] if isinstance(e, s.Place) else []
        )
        if kind == "HANDLES":
            return f"[{', '.join(items)}]"
        if kind in ("SIZES", "FORMAT") and items:
            return f"({', '.join(items)}{',' * (len(items) == 1)})"
        return items[0] if kind == "STRINGS" or isinstance(e, s.Place) else self._for_c(e)

    def _through_pyopencl(self, step: s.Invoke) -> list[str]:
        kinds = parameters(step.call)
        values = {name: self._for_pyopencl(kinds[name].kind, arguments) for name, arguments in step.fields.items()}
        if self._literally or step.must_be_null or step.due or not (text := spelt(step, values, self._arrays)):
            return []
        if name := step.result.name if step.result else next(iter(self._outputs), None):
            text = f"{name} = {text}"
        elif getattr(step.record, "blocking", 1) == 0:
            text = f"KEPT.append({text})"
        if not step.is_fault:
            return _wrapped(text)
        refusal = ["except cl.Error as error:", '    print(f"expected CL_SUCCESS, actual: {error}")', "    return 1"]
        return ["try:", *("    " + line for line in _wrapped(text)), *refusal]

    def _through_c(self, step: s.Invoke) -> Iterator[str]:
        name, returns, failure = step.record.function, step.call.returns, ", 1" * step.is_fault
        types = "P" if step.result else "i"
        types += "".join(SCALARS.get(ctype, "P") for ctype in s.c_types(step.call))
        arguments = [*map(self._for_c, step.arguments), *["status"] * (returns in c.WITH_ERRCODE)]
        text = f'call(device, "{name}", "{types}", {", ".join(arguments)})'
        yield from (f"{variable} = np.zeros(1, np.uintp)" for variable in self._outputs)
        if step.due:
            yield from _wrapped(text if returns in c.WITH_ERRCODE else f"status[0] = {text}")
            if step.is_fault:
                yield f"if status[0] != {step.due}:"
                yield from (f'    print(f"{name}: expected {step.due}, actual {{status[0]}}")', "    return 1")
            return
        if not step.result:
            yield from _wrapped(text if returns == "nothing" else f'check({text}, "{name}"{failure})')
        else:
            yield from _wrapped(f"{step.result.name} = {text}")
            if step.must_be_null:
                yield f"if {step.result.name} and status[0]:"
                yield from (f'    print("{name}: expected NULL, actual a handle")', "    return 1")
                return
            status = f"0 if {step.result.name} else -5" if returns == "address" else "status[0]"
            yield f'check({status}, "{name}"{failure})'
            if returns == "object" and not self._literally:
                made = "Image" if step.call.memory == "image" else CLASSES[step.call.makes]
                yield f"{step.result.name} = cl.{made}.from_int_ptr({step.result.name}, retain=False)"
        for variable, ctype in self._outputs.items():
            is_event = ctype == "cl_event" and not self._literally
            yield f"{variable} = " + f"{'cl.Event.from_int_ptr(%s, retain=False)' if is_event else '%s'}" % (
                f"int({variable}[0])"
            )

    def _copy_rows(self, step: s.CopyRows) -> Iterator[str]:
        row, layer = self._program.pitches[step.mapping]
        sides = [
            f"{step.mapping} + i // {step.box.rows} * {layer} + i % {step.box.rows} * {row}",
            f"address({step.packed}) + i * {step.box.width}",
        ]
        yield f"for i in range({step.box.rows * step.box.slices}):"
        yield f"    ctypes.memmove({', '.join(sides[:: -1 if step.outward else 1])}, {step.box.width})"

    def lines(self) -> Iterator[str]:
        if self._program.expectation.rule == "wrong-printf":
            yield f'print("{s.OUTPUT_BEGINS}", flush=True)'
        for step in self._program.steps:
            if isinstance(step, s.Array):
                yield from _array(step)
            elif isinstance(step, s.Variable):
                self._outputs[step.name] = step.ctype
            elif isinstance(step, s.Invoke):
                yield from self._through_pyopencl(step) or self._through_c(step)
                self._outputs.clear()
            elif isinstance(step, s.Copy):
                yield f"copied = {self._for_c(step.source)}"
                yield f"ctypes.memmove(address({self._for_c(step.target)}), address(copied), {step.size})"
            elif isinstance(step, s.CopyRows):
                yield from self._copy_rows(step)
            else:
                yield from _check(step)
        yield from ("KEPT.append(locals())", "return wrong")


def _harness(expectation: s.Expectation) -> str:
    if not expectation.needs_child:
        parts = {"TRY": "run(options.device)", "IS_VERDICT": "status < 2", "STATUS": "status"}
        return RUN + filled(MAIN, OPTIONS="", FLUSH="", RUNS=expectation.runs, **parts)
    prints = expectation.rule == "wrong-printf"
    watch = filled(
        WATCH + (OVERHEAR if prints else "    return child.returncode - CHILD\n"),
        SECONDS=expectation.seconds or None,
        CHILD=s.CHILD_STATUS,
        EXPECTED=literal(expectation.printed),
        OUTPUT_BEGINS=s.OUTPUT_BEGINS,
        DIFFERS="sorted(want) != sorted(got)" if expectation.any_order else "want != got",
    )
    main = filled(
        MAIN,
        OPTIONS=WATCHED_OPTIONS,
        TRY="(run if options.direct or options.child else watch)(options.device)",
        RUNS=f"1 if options.child else {expectation.runs}" if expectation.runs > 1 else 1,
        IS_VERDICT="status < 2 and not (options.direct or options.child)",
        FLUSH=FLUSH * prints,
        STATUS=f"status + {s.CHILD_STATUS} * options.child",
    )
    return RUN + watch + main


def _helpers(code: str) -> str:
    """Those that the code calls, and those that they call."""
    for _ in HELPERS:
        code += "".join(text for name, text in HELPERS.items() if f"{name}(" in code and text not in code)
    return "".join(f"\n{text}" for text in HELPERS.values() if text in code)


def write(program: Program, title: str, literally: bool = False) -> str:
    """`literally` makes every call through the C API, for a fault that PyOpenCL's own calls hide."""
    lines = list(_Test(program, literally).lines())
    lines[:0] = ["wrong = 0", *["status = np.zeros(1, np.int32)"] * any("status" in line for line in lines)]
    test = "\n\ndef test(device):\n" + "".join(f"    {line}\n" for line in lines)
    code = _helpers(test) + test + _harness(program.expectation)
    parts = ["# coding: utf-8\n"]  # or Python would take such words in the title for its encoding
    parts += [f"# {line}\n" for line in textwrap.wrap(s.summary(title), WIDTH - 2)]
    parts += ["\n", *(f"import {name}\n" for name in MODULES if f"{name}." in code), HEAD]
    parts += [f"{name} = {value:#x}\n" for name, value in program.constants.items() if name in code]
    for name, text in program.sources.items():
        pieces = text.splitlines(keepends=True) or [b""]
        parts += [f"\n{name} = (\n", *(f"    b{literal(piece)}\n" for piece in pieces), ")\n"]
    return "".join([*parts, code])
