"""Runs clang on OpenCL C.

A build sees only the files that its `Source` carries: clang gets a virtual file system with nothing else in it.
A drive is a folder there (`paths.rooted`), so a source of either system builds on both.
"""

import importlib.util
import json
import os
import plistlib
import re
import shutil
import subprocess
import tempfile
from functools import lru_cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from clverdict.api import paths
from clverdict.cache import cached
from clverdict.compiler import Unsupported
from clverdict.compiler.prelude import Purpose, prelude
from clverdict.compiler.target import Options, Target, cxx_version_of, language_of
from clverdict.system import processes

MAIN_FILE = "<stdin>"
HEADERS = "/<headers>"
"""Where the embedded headers of clCompileProgram appear."""
PRELUDE = "/<clverdict>/prelude.h"
"""It exists only in the virtual file system, so a build stops at once if that is not in place."""
KERNEL_BODY = "__clang_ocl_kern_imp_"
"""clang makes each kernel a stub that calls a function whose name starts so."""
CONSTRUCTOR = "_GLOBAL__sub_I_"
"""In C++, a kernel whose name starts so constructs the unit's objects at program scope."""
SECONDS = 300
PROCESSOR_SECONDS = 20
"""For each MiB of source that is begun. Real ones take about 1, but nested macros or types can take for ever."""
MEMORY_LIMIT = 4 << 30
OPTIONS_LIMIT = 120 << 10
SOURCE_LIMIT = 32 << 20
LENIENT = ("incompatible-pointer-types", "int-conversion", "implicit-int")
"""Errors to clang 22, which the older compilers in many drivers only warn about."""
UNDEFINED_BUT_SILENT = ("expansion-to-defined", "embedded-directive", "undefined-inline")
"""Warnings of behaviour that C99 leaves undefined, which clang gives only when asked."""
PEDANTIC = re.compile(r"pedantic|gnu|c\d|c\+\+|zero|vari|incompat|int-conv|implicit-int$|pointer-sign|reserved")
"""The warnings that say that a source goes beyond C99."""
LINE_DIRECTIVE = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*(?:line\b|\d)[^\r\n\\]*", re.M)
DRIVE = re.compile(r"(?<=[=\"])[A-Za-z]:/[^\"]*")
_running: "dict[subprocess.Popen[bytes], Path]" = {}


def is_block_kernel(name: str) -> bool:
    """clang makes a kernel of each block that is enqueued."""
    return bool(re.fullmatch(r"\w+_block_invoke(_\d+)?_kernel", name))


class Source(Struct, frozen=True):
    text: bytes
    options: Options
    directory: str = "/"
    files: tuple[tuple[str, bytes], ...] = ()

    @property
    def texts(self) -> list[bytes]:
        """All that the compiler may read: the source, its files, and the macros of its options."""
        return [self.text, *(text for _, text in self.files), *map(paths.encode, self.options.macros)]

    def text_of(self, file: str) -> str:
        """An empty name stands for the source itself."""
        files = {paths.same_file(path): text for path, text in self.files}
        return (files.get(paths.same_file(file), b"") if file else self.text).decode("utf-8-sig", errors="replace")

    def line_of(self, file: str, line: int) -> str:
        return "".join(re.split(r"\r\n|\n|\r", self.text_of(file))[max(line - 1, 0) : line])


class Diagnostic(Struct, frozen=True):
    is_error: bool
    option: str
    """The name of clang's warning, if it has one."""
    message: str
    file: str
    """Empty for the source as the program passed it."""
    line: int
    column: int
    about_prelude: bool = False
    """One of its notes points at a name that we predefine."""


class Output(Struct):
    ir: str | None
    """None if the build failed."""
    log: str
    diagnostics: list[Diagnostic] = []


def _standard(options: Options, target: Target) -> list[str]:
    if not options.cxx:
        language = min(language_of(options, target), 300)  # the prelude makes 3.1 of 3.0
        return ["-x", "cl", f"-cl-std=CL{language // 100}.{language // 10 % 10}"]
    # Neither is promised by the language: a lock around a static variable's first use, and destructors at the end.
    optional = ["-fno-threadsafe-statics", "-fc++-static-destructors=none"]
    return ["-x", "clcpp", f"-cl-std=CLC++{'1.0' if cxx_version_of(options, target) == 100 else '2021'}", *optional]


def _folders(source: Source) -> list[str]:
    return [paths.join(source.directory, folder) for folder in (*source.options.folders, "")]


def _clang(
    source: Source, target: Target, scratch: Path, folders: list[str], action: list[str], purpose: Purpose
) -> "subprocess.CompletedProcess[bytes]":
    options = source.options
    language = language_of(options, target)
    spec = importlib.util.find_spec("ziglang")
    if not spec or not spec.origin:
        raise ModuleNotFoundError("ziglang", name="ziglang")
    Path(scratch, "prelude.h").write_text(
        prelude(target, options, purpose, source.texts), encoding="utf-8", newline="\n"
    )
    features = [name for name in target.features if language >= 300]
    extensions = [
        name
        for name in target.extensions
        if name != "cl_khr_3d_image_writes" or language < 300 or "__opencl_c_3d_image_writes" in features
    ]
    arguments = [
        *_standard(options, target),
        "-fdeclare-opencl-builtins",
        *("-triple", f"spir{'64' if target.address_bits == 64 else ''}-unknown-unknown", "-nostdsysteminc"),
        *("-nobuiltininc", "-ferror-limit", "20", "-fdebug-compilation-dir=."),
        "-cl-ext=-all,+__cl_clang_variadic_functions" + "".join(f",+{name}" for name in (*extensions, *features)),
        *(["-fblocks"] if "__opencl_c_device_enqueue" in features and not options.cxx else []),
        *(f"-Wno-error={name}" for name in LENIENT),
        *(options.flags & {"-cl-single-precision-constant"}),
        *(
            "-include",
            PRELUDE if "-ivfsoverlay" in action else str(scratch / "prelude.h"),
            *(macro for macro in options.macros if macro[:2] in ("-D", "-U") and macro[2:]),
            *(f"-I{folder}" for folder in folders),
        ),
        *(*action, "-o", "-", "-"),
    ]
    # Findings count lines as the program passed them, so #line must not renumber them.
    text = source.text if b"__LINE__" in source.text else LINE_DIRECTIVE.sub(b"", source.text)
    zig = Path(spec.origin).with_name("zig")
    return _run(zig, arguments, text, scratch, PROCESSOR_SECONDS * (1 + (sum(map(len, source.texts)) >> 20)))


def _run(
    zig: Path, arguments: list[str], text: bytes, scratch: Path, seconds: int
) -> "subprocess.CompletedProcess[bytes]":
    """clang reads its input first, so the limits hold before it meets any source. Its files stay in `scratch`."""
    words = list(map(paths.encode, arguments))
    if any(b"\0" in word for word in words) or sum(map(len, words)) > OPTIONS_LIMIT:
        raise Unsupported(
            f"the build options hold a NUL byte, or are larger than the limit of {OPTIONS_LIMIT >> 10} KiB"
        )
    # They go in a file, since a command line on Windows is short.
    Path(scratch, "arguments").write_bytes(b" ".join(b'"%s"' % re.sub(rb'["\\]', rb"\\\g<0>", one) for one in words))
    command, pipe = [str(zig), "clang", "-cc1", "@arguments"], subprocess.PIPE
    environment = dict.fromkeys(("TMPDIR", "TMP"), str(scratch)) | {"SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=scratch, env=environment) as clang:
        _running[clang] = scratch
        try:
            with processes.confined(clang.pid, MEMORY_LIMIT, seconds):
                output, log = clang.communicate(text, SECONDS)
        except subprocess.TimeoutExpired:
            raise Unsupported(f"the source takes more than {SECONDS} s to compile") from None
        finally:
            clang.kill()
            del _running[clang]
    if clang.returncode in processes.OUT_OF_TIME:
        raise Unsupported(f"the source takes more than {seconds} s to compile")
    output, log = (one.replace(os.linesep.encode(), b"\n") for one in (output, log))
    return subprocess.CompletedProcess(command, clang.returncode, output, log)


def abandon_builds() -> None:
    """For a process that is about to exit while other threads still wait for clang."""
    for clang, scratch in list(_running.items()):
        clang.kill()
        clang.wait()  # until then Windows keeps its folder
        shutil.rmtree(scratch, ignore_errors=True)


def _diagnostics(log: Path) -> list[Diagnostic]:
    text = log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
    if not text:
        return []
    text = re.sub("[\0-\b\v\f\x0e-\x1f\ufffe\uffff]", "?", text)  # XML has no such characters
    found: list[Diagnostic] = []
    for entry in plistlib.loads(f"<plist>{text}</plist>".encode(), fmt=plistlib.FMT_XML)["diagnostics"]:
        file = entry.get("filename", MAIN_FILE)
        if entry["level"] != "note":
            place = ("" if file == MAIN_FILE else paths.unrooted(file), entry.get("line", 0), entry.get("column", 0))
            is_error = entry["level"] in ("error", "fatal error")
            found.append(Diagnostic(is_error, entry.get("WarningOption", ""), entry.get("message", ""), *place))
        elif found and file == PRELUDE:
            found[-1] = replace(found[-1], about_prelude=True)
    return found


def _rooted(source: Source) -> Source:
    """A source from Windows, with the paths in its includes and macros as the virtual file system has them."""

    def moved(path: str) -> str:
        return paths.rooted(path) if paths.is_windows(path) else path

    def in_macro(found: re.Match[str]) -> str:
        is_included = any(paths.same_file(path).startswith(paths.same_file(found[0])) for path, _ in source.files)
        return moved(found[0]) + "/" * found[0].endswith("/") if is_included else found[0]

    options = replace(source.options, macros=tuple(DRIVE.sub(in_macro, macro) for macro in source.options.macros))
    files = tuple((path, paths.with_includes(text, moved)) for path, text in source.files)
    return Source(paths.with_includes(source.text, moved), options, source.directory, files)


def _sealed(source: Source, target: Target, action: list[str], purpose: Purpose = "compile") -> Output:
    if len(source.text) > SOURCE_LIMIT:
        raise Unsupported(f"the source is larger than the limit of {SOURCE_LIMIT >> 20} MiB")
    if is_windows := paths.is_windows(source.directory):
        source = _rooted(source)
    with tempfile.TemporaryDirectory(prefix="clverdict-", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        visible = {}
        for index, (path, content) in enumerate(source.files):
            visible[paths.rooted(path)] = copy = scratch / str(index)
            copy.write_bytes(content)
        visible[PRELUDE] = scratch / "prelude.h"
        folders = [HEADERS, *map(paths.rooted, _folders(source)), "/"]  # on Windows `/a` is no absolute path
        roots = [
            *({"name": path, "type": "file", "external-contents": str(real)} for path, real in visible.items()),
            # An include may lead out of a folder that holds none of the files.
            *({"name": folder, "type": "directory", "contents": []} for folder in folders if folder != "/"),
        ]
        overlay = {"version": 0, "use-external-names": False, "redirecting-with": "redirect-only", "roots": roots}
        overlay["case-sensitive"] = not is_windows
        Path(scratch, "files").write_bytes(paths.encode(json.dumps(overlay, ensure_ascii=False)))
        files = ["-ivfsoverlay", str(scratch / "files"), "-diagnostic-log-file", str(scratch / "diagnostics")]
        done = _clang(source, target, scratch, folders, [*files, *action], purpose)
        if done.returncode not in (0, 1):
            limit = MEMORY_LIMIT >> 20
            raise Unsupported(f"the reference's compiler crashes on this source, or needs over {limit:,} MiB")
        diagnostics = _diagnostics(scratch / "diagnostics")
    log = done.stderr.decode(errors="replace").replace(PRELUDE, "prelude.h").replace(MAIN_FILE, "<source>")
    log = re.sub(r"(?<!\S)/\w+\$/", lambda found: paths.unrooted(found[0]), log)
    return Output(None if done.returncode else done.stdout.decode(errors="replace"), log, diagnostics)


def cache_key(source: Source, target: Target) -> object:
    options = source.options
    texts = (source.text, source.directory if source.files else "", source.files, options.macros, options.folders)
    return (texts, options.language, options.cxx, sorted(options.flags), target)


@lru_cache(maxsize=8)
def compile_source(source: Source, target: Target) -> Output:
    """Unoptimised IR that still has `nsw`, the types of accesses, lifetimes and lines. -w and -Werror do nothing."""
    action = ["-cl-kernel-arg-info", "-O1", "-disable-llvm-passes", "-debug-info-kind=constructor", "-emit-llvm"]
    action.append("-disable-llvm-verifier")  # clang compares queues and events, which LLVM does not allow
    action += ["-fno-builtin", *(f"-W{name}" for name in UNDEFINED_BUT_SILENT)]
    action.append("-fno-strict-float-cast-overflow")  # or clang folds (int)1e20f to poison, and its line is lost
    return cached(("ir", cache_key(source, target)), Output, lambda: _sealed(source, target, action))


def preprocess(source: Source, target: Target) -> str | None:
    """The source with its includes, macros and comments resolved. OpenCL's own constants keep their names."""
    return _sealed(source, target, ["-E", "-P"], "preprocess").ir


def preprocess_to_scan(source: Source, target: Target, purpose: Purpose = "scan") -> str:
    """The source with its macros resolved, and with markers of the form `# LINE "FILE"`."""
    return _sealed(source, target, ["-E", "-w"], purpose).ir or ""


def beyond_the_standard(source: Source, target: Target) -> Diagnostic | None:
    """The first use of one of clang's extensions and leniencies, or of a name that C99 reserves."""
    allowed = ("-Wno-newline-eof", "-Wno-strict-prototypes", "-Wno-extra-semi")
    output = _sealed(source, target, ["-fsyntax-only", "-pedantic", "-Wreserved-identifier", *allowed])
    return next((one for one in output.diagnostics if one.is_error or PEDANTIC.match(one.option)), None)


def included_files(source: Source, target: Target) -> list[str]:
    """The files of this machine that the source includes. Only for a program that the user is running."""
    with tempfile.TemporaryDirectory(prefix="clverdict-", ignore_cleanup_errors=True) as name:
        done = _clang(source, target, Path(name), _folders(source), ["-Eonly", "-H", "-w"], "compile")
    named = (paths.join(source.directory, paths.decode(one)) for one in re.findall(rb"(?m)^\.+ (.+)", done.stderr))
    return [path for path in named if not path.startswith(paths.join(name))]
