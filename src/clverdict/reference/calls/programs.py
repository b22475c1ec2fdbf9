"""Creating, building, compiling and linking programs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from clverdict.api import calls as c
from clverdict.api import paths
from clverdict.api.constants import BinaryType
from clverdict.api.constants import Status as S
from clverdict.api.options import split_options
from clverdict.compiler import failures
from clverdict.compiler.failures import Failure
from clverdict.compiler.frontend import HEADERS, Source, compile_source
from clverdict.compiler.inspection import concerns_of
from clverdict.compiler.program import Executable, LinkError, Unit, link
from clverdict.compiler.spirv import Malformed
from clverdict.compiler.spirv.layout import layout_of
from clverdict.compiler.spirv.unit import Intermediate, concerns_of_module
from clverdict.compiler.target import OptionError, Options, Target, parse_options
from clverdict.findings.facts.build import Concern, Why
from clverdict.reference.calls.contexts import check_callback, profile_of
from clverdict.reference.handlers import handles
from clverdict.reference.objects import Build, Context, Program, Refusal, require
from clverdict.reference.profile import Profile
from clverdict.reference.state import State

BINARY_MAGIC = b"clverdict binary 2\n"
Binary = tuple[int, list[dict[str, object]]]
"""The reference's binaries hold the sources and modules, so loading one compiles nothing that a source could not."""
SUCCESS, ERROR = 0, -2
MALFORMED = "the module is no valid SPIR-V for OpenCL: {}"
CLEAR_THE_CACHE = (
    "the program is made from a binary whose source this run never saw. "
    "Delete the application's cache of compiled kernels, and run it again"
)


def binary_of(build: Build) -> bytes:
    return (
        BINARY_MAGIC + json.dumps(msgspec.to_builtins((build.type, [unit.source for unit in build.units]))).encode()
        if build.units
        else b""
    )


def _profiles(p: State, context: Context, devices: list[int] | None, among: Program | None = None) -> list[Profile]:
    require(devices is not None, S.INVALID_VALUE, "the list of devices and its length disagree")
    chosen = [profile_of(p, device, context) for device in devices or ()] or context.profiles
    return [profile for profile in chosen if not among or profile.id in among.builds]


class _Failed(Refusal):
    """A build fails. That is an answer that a correct program may get."""

    def __init__(self, status: int, failure: Failure) -> None:
        place = f" (line {failure.line} of {failure.file or 'the source'})" if failure.line else ""
        super().__init__(status, f"the reference cannot build the program: {failure.message}{place}", misuse=False)
        self.failure = failure


@contextmanager
def _noting_failure(p: State, call: c.Call) -> Iterator[None]:
    try:
        yield
    except _Failed as failed:
        p.builds.failed(call, failed.failure, _is_accepted(p, call), p.executor.launches)
        raise


def _is_accepted(p: State, call: c.Call) -> bool:
    """Whether a driver has built it."""
    return not p.live and call.status == 0


def _options(given: bytes | None, status: int) -> Options:
    try:
        return parse_options(split_options(given))
    except OptionError as error:
        raise _Failed(status, Failure(str(error), is_lack=error.is_lack)) from None
    except ValueError as error:  # each driver has its own idea of quotation marks
        raise _Failed(status, Failure(str(error), is_lack=True)) from None


@handles(c.CreateProgramWithSource)
def from_source(p: State, call: c.CreateProgramWithSource) -> None:
    context = p.objects.get(Context, call.context)
    require(call.source.content is not None, S.INVALID_VALUE, "there are no strings, or one is NULL")
    builds = {profile.id: Build() for profile in context.profiles}
    p.objects.add(
        Program(id=call.number, context=context, source=(call.source.content or b"").rstrip(b"\0"), builds=builds)
    )


@handles(c.CreateProgramWithIL)
def from_module(p: State, call: c.CreateProgramWithIL) -> None:
    context = p.objects.get(Context, call.context)
    offered = any(profile.takes_spirv for profile in context.profiles) or _is_accepted(p, call)
    require(offered, S.INVALID_OPERATION, "no device of the context takes an intermediate language", misuse=False)
    require(call.il, S.INVALID_VALUE, "the module is NULL or empty")
    assert call.il
    try:
        layout_of(call.il)
    except Malformed as error:  # a driver that takes it may have a language of its own
        raise Refusal(S.INVALID_VALUE, MALFORMED.format(error), misuse=not _is_accepted(p, call)) from None
    builds = {profile.id: Build() for profile in context.profiles}
    p.objects.add(Program(id=call.number, context=context, source=None, module=call.il, builds=builds))


@handles(c.SetProgramSpecializationConstant)
def specialise(p: State, call: c.SetProgramSpecializationConstant) -> None:
    program = p.objects.get(Program, call.program)
    require(program.module, S.INVALID_PROGRAM, f"program #{program.id} was not made from SPIR-V")
    size = layout_of(program.module).specialisation_sizes.get(call.id)
    require(size, S.INVALID_SPEC_ID, f"the module has no specialisation constant {call.id}")
    require(
        call.size == size, S.INVALID_VALUE, f"specialisation constant {call.id} takes {size} bytes, not {call.size}"
    )
    require(call.value, S.INVALID_VALUE, "the value is NULL")
    program.constants[call.id] = call.value or b""


def _read(build: Build, source: Intermediate, target: Target, status: int) -> Unit:
    try:
        return Unit(source, concerns=concerns_of_module(source, target))
    except Malformed as error:
        build.status, build.log = ERROR, f"error: {MALFORMED.format(error)}\n"
        raise _Failed(status, Failure(MALFORMED.format(error))) from None


def _compile(build: Build, source: Source, target: Target, status: int, is_accepted: bool) -> Unit:
    output, flags = compile_source(source, target), source.options.flags
    build.log = "" if output.ir and "-w" in flags else output.log
    if output.ir is None:
        build.status = ERROR
        raise _Failed(status, failures.of_compiling(source, target, output, is_accepted))
    if "-Werror" in flags and "-w" not in flags and output.diagnostics and not is_accepted:
        build.status, first = ERROR, output.diagnostics[0]
        raise _Failed(status, Failure(f"{first.message}, with -Werror", first.file, first.line, is_lack=True))
    return Unit(source, output.ir, concerns_of(source, target, output))


def _in_newer_language(source: Source, target: Target) -> Source | None:
    """Where the options name no version, some drivers take a newer one than 1.x."""
    for language in (300, 200) if not source.options.language else ():
        newer = replace(source, options=replace(source.options, language=language))
        if language in target.languages and compile_source(newer, target).ir:
            return newer
    return None


def _compile_as_driver(build: Build, source: Source, target: Target, status: int, is_accepted: bool) -> Unit:
    output = compile_source(source, target)
    if output.ir or not is_accepted or not (newer := _in_newer_language(source, target)):
        return _compile(build, source, target, status, is_accepted)
    unit, error = _compile(build, newer, target, status, True), next(one for one in output.diagnostics if one.is_error)
    needed = Concern(Why.NEWER_LANGUAGE, f"{newer.options.language / 100:.1f}", error.file, error.line, error.column)
    return unit._replace(concerns=[needed, *unit.concerns])


def _rebuilt(unit: Unit, options: Options) -> Unit:
    """A unit from a binary. It keeps the options that it was compiled with."""
    given, own = (replace(each, folders=(), foreign=()) for each in (options, unit.source.options))
    return unit if given in (own, Options()) else unit._replace(concerns=[Concern(Why.OTHER_OPTIONS), *unit.concerns])


@handles(c.CreateProgramWithBinary)
def from_binary(p: State, call: c.CreateProgramWithBinary) -> None:
    context, binary = p.objects.get(Context, call.context), call.binary.content
    require(call.devices, S.INVALID_VALUE, "the list of devices is empty")
    profiles = _profiles(p, context, call.devices)
    require(binary, S.INVALID_VALUE, "a binary is NULL or empty")
    assert binary
    binary = p.binaries.get(binary, binary)
    require(binary.startswith(BINARY_MAGIC), S.INVALID_BINARY, CLEAR_THE_CACHE, misuse=False)
    try:
        kind, parts = msgspec.convert(json.loads(binary[len(BINARY_MAGIC) :]), Binary)
        sources = [msgspec.convert(x, Intermediate) if "module" in x else msgspec.convert(x, Source) for x in parts]
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise Refusal(S.INVALID_BINARY, "the binary is damaged", misuse=False) from None
    builds = {profile.id: Build(type=kind) for profile in profiles}
    for profile in profiles:
        build = builds[profile.id]
        build.units = [
            _compile(build, source, profile.target, S.INVALID_BINARY, True)
            if isinstance(source, Source)
            else _read(build, source, profile.target, S.INVALID_BINARY)
            for source in sources
        ]
    p.objects.add(Program(id=call.number, context=context, source=None, builds=builds))


def _link(build: Build, profile: Profile, options: Options, status: int) -> Executable:
    try:
        build.executable = link(build.units, profile.target, options)
    except LinkError as error:
        build.status, build.log = ERROR, f"{build.log}error: {error}\n"
        raise _Failed(status, failures.of_linking(build.units, error)) from None
    build.status, build.type = SUCCESS, BinaryType.EXECUTABLE
    return build.executable


@handles(c.BuildProgram, c.CompileProgram)
def build_program(p: State, call: c.BuildProgram | c.CompileProgram) -> None:
    program, whole = p.objects.get(Program, call.program), isinstance(call, c.BuildProgram)
    profiles = _profiles(p, program.context, call.devices, program)
    check_callback(call.callback)
    require(not program.kernels, S.INVALID_OPERATION, "kernels of the program still exist")
    files = [(paths.decode(path), data.content or b"") for path, data in p.includes.files.items()]
    if isinstance(call, c.CompileProgram):
        headers, names = call.headers, call.header_names
        require(
            headers is not None and names is not None and len(headers) == len(names),
            S.INVALID_VALUE,
            "the lists of headers disagree",
        )
        require(program.source is not None or program.module, S.INVALID_OPERATION, "the program has no source")
        named = reversed(list(zip(headers or (), names or (), strict=True)))
        files += {
            f"{HEADERS}/{paths.decode(name)}": p.objects.get(Program, header).source or b"" for header, name in named
        }.items()
    status = S.BUILD_PROGRAM_FAILURE if whole else S.COMPILE_PROGRAM_FAILURE
    with _noting_failure(p, call):
        options = _options(call.options, S.INVALID_BUILD_OPTIONS if whole else S.INVALID_COMPILER_OPTIONS)
        for profile in profiles:
            earlier = (before := program.builds[profile.id]).units
            has_changed = before.spoiled or any(storage.version for storage in before.variables.values())
            program.builds[profile.id] = build = Build(options=call.options or b"", spoiled=has_changed)
            if program.module:
                module = Intermediate(program.module, options, tuple(sorted(program.constants.items())))
                build.units = [_read(build, module, profile.target, status)]
            elif program.source is None:
                build.units = [_rebuilt(earlier[0], options)] if len(earlier) == 1 else earlier
            else:
                source = Source(program.source, options, paths.decode(p.includes.directory), tuple(files))
                build.units = [_compile_as_driver(build, source, profile.target, status, _is_accepted(p, call))]
            build.status, build.type = SUCCESS, BinaryType.COMPILED_OBJECT
            if whole:
                _link(build, profile, options, status)
            p.builds.succeeded(call, build.units)


@handles(c.LinkProgram)
def link_program(p: State, call: c.LinkProgram) -> None:
    context = p.objects.get(Context, call.context)
    profiles = _profiles(p, context, call.devices)
    check_callback(call.callback)
    require(call.programs, S.INVALID_VALUE, "the list of programs is empty")
    inputs = [p.objects.get(Program, number) for number in call.programs or ()]
    options, builds = _options(call.options, S.INVALID_LINKER_OPTIONS), {}
    for profile in profiles:
        parts = [one.builds.get(profile.id, Build()) for one in inputs]
        linkable = all(part.type in (BinaryType.COMPILED_OBJECT, BinaryType.LIBRARY) for part in parts)
        require(linkable, S.INVALID_OPERATION, "an input is no compiled object or library")
        units = [unit for part in parts for unit in part.units]
        builds[profile.id] = Build(SUCCESS, BinaryType.LIBRARY, call.options or b"", units=units)
    p.objects.add(Program(id=call.number, context=context, source=None, builds=builds))
    with _noting_failure(p, call):
        for profile in profiles if "-create-library" not in options.flags else ():
            p.builds.linked(call, _link(builds[profile.id], profile, options, S.LINK_PROGRAM_FAILURE))
