"""An ordinary PyOpenCL program. Its kernel lacks a barrier between lines 7 and 8."""

from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, Path(__file__).with_suffix(".cl").read_text()).build()

values = np.ones(64, np.int32)
totals = np.empty_like(values)
source = cl.Buffer(context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
target = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, totals.nbytes)
cl.Kernel(program, "prefix_sum")(queue, values.shape, values.shape, source, target, cl.LocalMemory(values.nbytes))
cl.enqueue_copy(queue, totals, target)
print(f"the total is {totals[-1]}, and should be {values.sum()}")
