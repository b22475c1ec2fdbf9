"""Makes a process without running one, and holds a session of the debugger on it in this process."""

from contextlib import chdir, contextmanager

import numpy as np

from clverdict.api import calls as c
from clverdict.api.constants import MemFlag
from clverdict.api.parameters import Data
from clverdict.debugging import Mistake, commands
from clverdict.debugging.session import Voice
from clverdict.jobs.debugging import session_on
from clverdict.jobs.summary import filter_of
from clverdict.probing.builder import Builder
from clverdict.reducing.case import DEVICE, NEUTRAL_ADDRESS, as_stream
from clverdict.reference.profile import Profile, own_device
from clverdict.settings import Settings
from clverdict.trace import file


class Process(Builder):
    def __init__(self, source, options="-cl-std=CL3.0", bits=64):
        """`source` is OpenCL C, or the bytes of a module of SPIR-V."""
        super().__init__(Profile(own_device(bits)))
        self._bits = bits
        if isinstance(source, str):
            self.build(source, options)
        else:
            self.program = self.add(c.CreateProgramWithIL(self.context, source, len(source)))
            self.add(c.BuildProgram(self.program, [DEVICE], b"", 0))

    def unwritten(self, size):
        return self.add(c.CreateBuffer(self.context, int(MemFlag.READ_WRITE), size, Data(None, 0)))

    def holding(self, values, kind=np.int32):
        return self.buffer(np.array(values, kind).tobytes())

    def write(self, mem, values, first=0):
        data = np.array(values, np.int32).tobytes()
        return self.add(c.EnqueueWriteBuffer(self.queue, mem, 1, 4 * first, len(data), Data(data, NEUTRAL_ADDRESS)))

    def run(self, name, arguments, size, local=None, offset=None):
        given = [one.tobytes() if isinstance(one, np.generic | np.ndarray) else one for one in arguments]
        sizes = (each if isinstance(each, list | None) else [each] for each in (size, local, offset))
        return self.launch(self.kernel(name, given), *sizes)

    @property
    def stream(self):
        return as_stream(self.case, own_device(self._bits), self._bits)

    def saved(self, path):
        file.write(path, [self.stream])
        return path


class Dialogue:
    """Calling it with commands gives what they print."""

    def __init__(self):
        self.said, self.session = [], None

    def __call__(self, *lines):
        self.said.clear()
        for line in lines:
            try:
                commands.execute(self.session, line)
            except Mistake as mistake:
                self.said.append(str(mistake))
        return "\n".join(self.said)

    def value(self, expression):
        """Or why it has none."""
        said = self(f"print {expression}")
        return said.partition(" = ")[2] if said.startswith("$") else said

    @property
    def line(self):
        return self.session.frame.statement.first[0]

    def lines(self, command, times):
        return [(self(command), self.line)[1] for _ in range(times)]


@contextmanager
def debugging(process, folder, **settings):
    dialogue = Dialogue()
    voice = Voice(dialogue.said.append, lambda finding: f"<{finding.rule}>")
    trace, settings = process.saved(folder / "debug.cltrace"), Settings(**settings)
    with chdir(folder), session_on(trace, settings, filter_of(settings), voice) as dialogue.session:
        commands.guarded(dialogue.session.begin)
        dialogue.opening = "\n".join(dialogue.said)
        yield dialogue
