"""Builds the shim, the replay worker and the kernels' runtime into the wheel, for every system."""

import compileall
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeParts(BuildHookInterface):
    def initialize(self, version, build_data):
        sys.path.insert(0, str(Path(self.root, "src")))
        from clverdict.compiler.jit import TRIPLES, prebuild
        from clverdict.native.build import build

        build()
        prebuild(TRIPLES)
        if version == "editable":  # as an installer does for a wheel; or each start may compile all our sources
            compileall.compile_dir(Path(self.root, "src"), quiet=1)
