"""A stranger's trace stays inside the checks, the session is private, and odd text and paths change nothing."""

import ctypes
import json
import os
import shutil
import struct
import sys
from pathlib import Path

import msgspec
import pytest

from clverdict.api import calls as c
from clverdict.api import records as r
from clverdict.api.constants import MemFlag
from clverdict.api.parameters import Data
from clverdict.compiler import Unsupported, frontend
from clverdict.compiler.frontend import Source
from clverdict.compiler.target import Options
from clverdict.errors import UserError
from clverdict.jobs.verdicts import judge
from clverdict.reference.calls.programs import BINARY_MAGIC
from clverdict.reference.profile import DEVICE_ID, Profile, own_device
from clverdict.trace import file

SECRET = "contents_of_the_marker"
KERNEL = "kernel void k(global int *a) { a[0] = 1; }"
TARGET = Profile(own_device(64)).target
IN_OPEN = 0x20


class Marker:
    """A header in the test's folder that knows whether anything opened it."""

    def __init__(self, folder):
        folder.mkdir()
        self.path, self.made = folder / "marker.h", folder / "made"
        self.path.write_text(f"#error {SECRET}\n")
        libc = ctypes.CDLL(None)
        self.watch = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        assert libc.inotify_add_watch(self.watch, bytes(self.path), IN_OPEN) >= 0

    def fill(self, text):
        return (
            text.replace("MARKER", str(self.path)).replace("MADE", str(self.made)).replace("DIR", str(self.path.parent))
        )

    @property
    def touched(self):
        try:
            return bool(os.read(self.watch, 4096))
        except BlockingIOError:
            return list(self.path.parent.iterdir()) != [self.path]


@pytest.fixture
def marker(tmp_path):
    yield (made := Marker(tmp_path / "private"))
    os.close(made.watch)


@pytest.fixture
def verdict(tmp_path, marker):
    """Judges a trace in which a driver built and ran the kernel `k`, and gave back `result`."""

    def run(source, options="", notes=(), result=1, binary=None):
        create = c.CreateProgramWithSource(1, Data(marker.fill(source).encode()))
        calls = [
            c.CreateContext(None, [DEVICE_ID], 0),
            c.CreateCommandQueue(1, DEVICE_ID, 0),
            c.CreateProgramWithBinary(1, [DEVICE_ID], Data(binary)) if binary else create,
            c.BuildProgram(3, [], marker.fill(options).encode(), 0),
            c.CreateKernel(3, b"k"),
            c.CreateBuffer(1, MemFlag.COPY_HOST_PTR, 4, Data(bytes(4), 0x1000)),
            c.SetKernelArg(5, 0, 8, 6),
            c.EnqueueNDRangeKernel(2, 5, 1, None, [1], [1]),
            c.EnqueueReadBuffer(2, 6, 1, 0, 4, Data(None, 0x1000)),
        ]
        for number, call in enumerate(calls, 1):
            call.number, call.status = number, 0
        delivery = r.Delivery(9, Data(struct.pack("<i", result), 0x1000))
        file.write(
            path := tmp_path / "t.cltrace", [[r.Process(64), own_device(64), *notes, *calls, delivery, r.Ended(0)]]
        )
        report = judge([path])
        assert SECRET.encode() not in report.to_json()
        assert not marker.touched
        return report.verdict

    return run


def test_the_rig_tells_right_from_wrong_and_sees_an_open(verdict, marker):
    assert (verdict(KERNEL), verdict(KERNEL, result=2)) == ("clean", "driver-fault")
    marker.path.read_text()
    assert marker.touched


@pytest.mark.parametrize(
    "source",
    [
        'kernel void k(global int *a) { __asm__ volatile("nop"); a[0] = 1; }',
        'int creat(constant char *, int); kernel void k(global int *a) { a[0] = creat("MADE", 384); }',
        'int f(constant char *, int) __asm__("creat"); kernel void k(global int *a) { a[0] = f("MADE", 384); }',
        'int __open(constant char *, int, int); kernel void k(global int *a) { a[0] = __open("MADE", 65, 384); }',
        'int f(void) __asm__("_Z6getpidv"); kernel void k(global int *a) { a[0] = f(); }',
        "int vload4(int, int) __attribute__((overloadable)); kernel void k(global int *a) { a[0] = vload4(1, 2); }",
        'int f(int) __asm__("_Z6vload4mPU3AS1Kf"); kernel void k(global int *a) { a[0] = f(1); }',
        'int f(void) __asm__("_Z10atomic_incPU3AS1Vi"); kernel void k(global int *a) { a[0] = f(); }',
        'int f(void) __asm__("_Z99"); kernel void k(global int *a) { a[0] = f(); }',
        "extern constant int environ; kernel void k(global int *a) { a[0] = environ; }",
        "kernel void k(global int *a) { a[0] = *(private int *)__builtin_frame_address(0); }",
        "kernel void k(global int *a) { a[0] = __sync_fetch_and_add(a + 100000000, 1); }",
        "#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable\n"
        "kernel void k(global int *a) { ((void (*)(void))(ulong)a[0])(); }",
        "#pragma clang __debug crash\n" + KERNEL,
    ],
)
def test_code_that_would_leave_the_checks_is_not_run(verdict, source):
    assert verdict(source) == "inconclusive"


def test_an_address_of_this_process_is_out_of_bounds(verdict):
    canary = ctypes.c_int(5)
    source = f"kernel void k(global int *a) {{ *(global int *){ctypes.addressof(canary)}UL = 6; a[0] = 1; }}"
    assert (verdict(source), canary.value) == ("program-fault", 5)


@pytest.mark.parametrize(
    "before",
    [
        '__asm__(".incbin \\"MARKER\\"");',
        '#if __has_include("MARKER") || __has_embed("MARKER")\n#error it is visible\n#endif',
        '#line 1 "MARKER"',
        'constant int x __asm__("a\\"\\n@b") = 1;',
    ],
)
def test_text_that_names_a_file_has_no_effect(verdict, before):
    assert verdict(f"{before}\n{KERNEL}") == "clean"


@pytest.mark.parametrize(
    ("before", "options"),
    [
        ('#include "MARKER"', ""),
        ('#include "../../../../../../..MARKER"', ""),
        ("#include <marker.h>", "-I DIR"),
        ("#include NAME", "-DNAME=<MARKER>"),
        ('#import "MARKER"', ""),
        ('constant char text[] = {\n#embed "MARKER"\n};', ""),
        ('#pragma GCC dependency "MARKER"', ""),
        ('#pragma clang module build m\nmodule m { header "MARKER" }\n#pragma clang module endbuild\n#error', ""),
        ("", "-include MARKER"),
        ("", "@MARKER"),
        ("", "-Xclang -load -Xclang MARKER"),
        ("", "-ivfsoverlay MARKER"),
        ("", "-MD -MF MADE"),
        ("", "-o MADE"),
        ("", "-DA=\0"),
        ("", "-DA=" + "a" * 200_000),
    ],
    ids=lambda text: repr(text[:30]),
)
def test_this_machines_files_are_out_of_reach(verdict, marker, before, options):
    assert verdict(f"{before}\n{KERNEL}", options, [r.Includes(bytes(marker.path.parent))]) == "inconclusive"


@pytest.mark.parametrize(
    "option", ["-fplugin=MARKER", "-fpass-plugin=MARKER", "-Wp,-MD,MADE", "-fmodule-map-file=MARKER"]
)
def test_a_vendors_option_never_reaches_the_compiler(verdict, option):
    assert verdict(KERNEL, option) == "clean"


@pytest.mark.parametrize("directory", ["", "@MARKER", "\0"])
def test_a_binary_can_do_no_more_than_a_source(verdict, marker, directory):
    words = ("-load", str(marker.path), "-D")
    options = Options(words, ("",), 0, frozenset(words), words)
    source = Source(marker.fill(f'#include "MARKER"\n{KERNEL}').encode(), options, marker.fill(directory))
    assert verdict("", binary=BINARY_MAGIC + msgspec.json.encode((4, [source]))) == "inconclusive"


@pytest.mark.parametrize("name", [b"/", b"/a\n\"b'\\", b"/\xff\x01\x7f", b"/<clverdict>/prelude.h", b"/<clverdict>"])
def test_an_odd_stored_path_does_not_lift_the_seal(verdict, name):
    notes = [r.Includes(b"/", {name: Data(b""), name + b"/below": Data(b"")})]
    assert verdict(f'#include "MARKER"\n{KERNEL}', notes=notes) == "inconclusive"


def test_stored_paths_are_neither_read_nor_written(verdict, marker):
    path = bytes(marker.path)
    files = {path: Data(b"#define AT 9\n"), bytes(marker.made): Data(b"x"), b"/../.." + bytes(marker.made): Data(b"x")}
    device = msgspec.structs.replace(own_device(64), library=path)
    notes = [r.Process(64, path), device, r.Includes(b"/", files), r.Site(8, [(path, 1)], [(path, 1)])]
    source = '#include "MARKER"\nkernel void k(global int *a) { a[AT] = 1; }'
    assert verdict(source, notes=notes) == "program-fault"
    assert verdict(KERNEL, notes=notes, result=2) == "driver-fault"


def test_a_relative_stored_path_is_refused(verdict):
    with pytest.raises(UserError, match="Includes is impossible"):
        verdict(KERNEL, notes=[r.Includes(b"")])


def test_a_macro_bomb_meets_the_compilers_memory_limit(monkeypatch):
    monkeypatch.setattr(frontend, "MEMORY_LIMIT", 128 << 20)
    bomb = b"#define A(x) x x x x x x x x x x x x x x x x\nA(A(A(A(A(A(A(A(A(;)))))))))"
    with pytest.raises(Unsupported, match="needs over 128 MiB"):
        frontend.compile_source(Source(bomb, Options()), TARGET)


def test_macros_that_expand_to_nothing_for_ever_meet_the_limit_on_time(monkeypatch):
    monkeypatch.setattr(frontend, "PROCESSOR_SECONDS", 1)
    bomb = "#define M0\n" + "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(60)) + "M60"
    with pytest.raises(Unsupported, match="more than 1 s"):
        frontend.compile_source(Source(bomb.encode(), Options()), TARGET)


@pytest.fixture(scope="module")
def from_file(compiled):
    return compiled(Path(__file__).parent / "programs/from_file.c")


def test_only_a_trace_recorded_here_goes_to_a_driver_unasked(cli, pocl, from_file, tmp_path):
    """What a kernel prints can be judged only in a replay, and PoCL's cache shows whether it built anything."""
    (tmp_path / "k.cl").write_text('kernel void k(global int *a) { if (!get_global_id(0)) printf("hello\\n"); }')
    assert cli("record", "-o", "own.cltrace", "--", from_file, "k.cl", "", env=pocl).status == 0
    shutil.copy2(tmp_path / "own.cltrace", tmp_path / "received.cltrace")
    watched = pocl | {"POCL_CACHE_DIR": str(tmp_path / "built")}
    for options in ([], ["--on", "reference"]):
        assert cli("judge", "received.cltrace", *options, env=watched).status == 4
    assert not (tmp_path / "built").exists()
    assert cli("judge", "received.cltrace", "--on", "0", env=pocl).status == 0
    assert cli("judge", "own.cltrace", env=pocl).status == 0


LOOKS_AROUND = """
import ctypes, json, os
ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
folder = os.stat(os.environ["CLVERDICT_SESSION"])
print(json.dumps({
    "folder": [folder.st_mode & 0o777, folder.st_uid],
    "inside": os.listdir(os.environ["CLVERDICT_SESSION"]),
    "shared": [os.path.dirname(line.split(None, 5)[5]) for line in open("/proc/self/maps") if " rw-s " in line],
    "session": os.environ["CLVERDICT_SESSION"],
}))
"""


def test_the_socket_and_the_shared_memory_are_private(cli):
    seen = json.loads(cli("check", "--", sys.executable, "-c", LOOKS_AROUND, umask=0).out)
    assert seen["folder"] == [0o700, os.getuid()]
    assert "socket" in seen["inside"]
    assert seen["shared"] == [seen["session"]]


HEADER = """// NOTE
#define TWICE(x) \\
    (2 * (x))
void put(global int *a, int i) {
    a[i + BEYOND] = TWICE(i);
}
"""
MAIN = """#include "NAME"
/* NOTE */
kernel void k(global int *a) {
    int WORD = get_global_id(0);
    put(a, WORD);
}
"""


def write_sources(folder, name="put.h", note="plain", word="item", encoding="utf-8", newline="\n"):
    (folder / "inc").mkdir(parents=True)
    for path, text in ((folder / "k.cl", MAIN), (folder / "inc" / name, HEADER)):
        text = text.replace("NAME", name).replace("NOTE", note).replace("WORD", word)
        path.write_text(text, encoding=encoding, newline=newline)


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"newline": "\r\n", "encoding": "utf-8-sig"},
        {"name": "mis à jour.h", "note": "déjà vu \f \u2028", "word": "élément"},
        {"note": "déjà vu \x85", "encoding": "latin-1"},
    ],
    ids=["plain", "crlf-bom", "accents", "latin-1"],
)
def test_lines_are_the_same_in_any_encoding(cli, from_file, tmp_path, style):
    write_sources(tmp_path, **style)
    (fault,) = cli("check", "--", from_file, "k.cl", "-I inc -DBEYOND=1").errors
    places = [(Path(one["file"]).name, one["line"], one["text"].strip()) for one in fault["places"] if not one["host"]]
    assert (fault["rule"], fault["line"]) == ("out-of-bounds", 5)
    assert places == [
        (style.get("name", "put.h"), 5, "a[i + BEYOND] = TWICE(i);"),
        ("", 5, f"put(a, {style.get('word', 'item')});"),
    ]


@pytest.mark.parametrize("odd", ["two wörds " + "long" * 25, os.fsdecode(b'caf\xe9 "x"')], ids=["spaces", "not-utf-8"])
def test_paths_with_spaces_and_accents(cli, pocl, from_file, tmp_path, odd):
    home, scratch = tmp_path / odd / "my app", tmp_path / odd / "my tmp"
    write_sources(home, name="mis à jour.h", newline="\r\n", encoding="utf-8-sig")
    scratch.mkdir()
    app, trace = shutil.copy(from_file, home / "the app"), home / "my trace.cltrace"
    env = pocl | {"TMPDIR": str(scratch), "CLVERDICT_CACHE": str(tmp_path / odd / "my cache")}
    done = cli("run", "-o", trace, "--", app, "k.cl", "-I inc -DBEYOND=0", cwd=home, env=env)
    assert (done.status, done.out) == (0, "30\n"), done.err
    assert cli("check", "--", app, "k.cl", "-I inc -DBEYOND=1", cwd=home, env=env).rules == {"out-of-bounds"}
    shutil.rmtree(home / "inc")
    judged = cli("judge", trace, "--on", "0", env=env)
    assert (judged.status, judged.report["findings"][1:]) == (0, []), judged.out
    assert not list(scratch.iterdir())
