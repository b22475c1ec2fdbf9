"""OpenCL C to checked machine code: front end, IR, instrumentation, built-ins and JIT."""


class Unsupported(Exception):
    """Valid input that the reference cannot run. It makes a verdict inconclusive."""
