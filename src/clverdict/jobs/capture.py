"""`record`, `recorder` and `replay`. They work in the light install."""

import importlib.util
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from clverdict import cache, outputs
from clverdict.api import paths
from clverdict.api.options import split_options
from clverdict.api.parameters import Record
from clverdict.api.records import Device
from clverdict.drivers import captures, discovery, installed, recording
from clverdict.drivers.includes import Preprocessor
from clverdict.drivers.recording import Recording
from clverdict.drivers.replay import DEFAULT_TIMEOUT, Replay
from clverdict.drivers.script import Pace
from clverdict.errors import UserError
from clverdict.native import SYSTEMS, recorder_path
from clverdict.trace import file


def _included(source: bytes, options: bytes, directory: bytes, device: Device | None) -> Iterable[bytes]:
    from clverdict.compiler import Unsupported
    from clverdict.compiler.frontend import Source, included_files
    from clverdict.compiler.target import OptionError, parse_options
    from clverdict.reference.profile import Profile, own_device

    try:
        given = Source(source, parse_options(split_options(options)), paths.decode(directory))
        return map(paths.encode, included_files(given, Profile(device or own_device(64)).target))
    except (OptionError, Unsupported):
        return ()  # the build will say so


def preprocessor() -> Preprocessor | None:
    return _included if importlib.util.find_spec("ziglang") else None


def record(
    command: Sequence[str],
    trace: Path,
    timeout: float = DEFAULT_TIMEOUT,
    patience: Callable[[int, list[Record], float], bool] | None = None,
    as_gpu: bool = False,
) -> Recording:
    """Records the command on the installed drivers."""
    if not (libraries := installed.libraries()):
        raise UserError("no OpenCL driver is installed, so there is nothing to record on; `clverdict check` needs none")
    outputs.require_apart([trace], command)
    recorded = recording.record(command, libraries, trace, timeout, preprocessor(), patience, as_gpu)
    if not recorded.is_empty:
        cache.mark_as_own(trace)
    return recorded


def write_recorders(folder: Path) -> list[Path]:
    """Writes `clverdict-record` for each system."""
    programs = {folder / (path := recorder_path(system)).name: path.read_bytes() for system in SYSTEMS}
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in programs.items():
        outputs.require_writable(path, outputs.Kind("a program", content[:4]))
    for path, content in programs.items():
        outputs.write(path, content)
        path.chmod(0o755)
    return list(programs)


def replay(trace: Path, on: str, output: Path, stepped: bool = False, timeout: float = DEFAULT_TIMEOUT) -> None:
    streams, driver = captures.read(trace), discovery.find(on)
    outputs.require_apart([output], [trace])
    for stream in streams:  # damage shows before an old result is replaced
        next(iter(stream), None)
    replay = Replay(Pace.SNAPSHOTS if stepped else Pace.FREE, timeout=timeout)
    writer, whole = file.Writer(output), False
    try:
        for index, stream in enumerate(streams):
            replay.run(stream, driver, lambda record, index=index: writer.add(index, record))  # type: ignore[misc]
        whole = True
    finally:
        writer.close(whole)
    cache.mark_as_own(output)
