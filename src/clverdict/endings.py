"""What a process's status means, whichever system it ran on and whichever we run on.

On Linux it is the exit status, or minus the signal. On Windows it is the unsigned exit code, which after a crash is the
code of the exception.
"""

_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG "
    "XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_OWN_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS")
STOPPED = 0xC000013A
"""Windows gives it after Ctrl-C, and we when we kill a process there."""
_EXCEPTIONS = {
    0x80000001: "guard page violation",
    0x80000002: "misaligned access",
    0x80000003: "breakpoint",
    0xC0000005: "access violation",
    0xC0000008: "invalid handle",
    0xC000001D: "illegal instruction",
    0xC000008C: "array bounds exceeded",
    0xC000008E: "floating-point division by zero",
    0xC0000090: "invalid floating-point operation",
    0xC0000091: "floating-point overflow",
    0xC0000094: "integer division by zero",
    0xC0000095: "integer overflow",
    0xC0000096: "privileged instruction",
    0xC00000FD: "stack overflow",
    0xC0000374: "heap corruption",
    0xC0000409: "abort, or stack buffer overrun",
    0xC0000417: "invalid parameter to the C library",
    0xC000041D: "exception in a callback",
    0xC0000602: "fail fast",
    0xE06D7363: "uncaught C++ exception",
}
_FROM_OUTSIDE = {
    STOPPED: "Ctrl-C, or stopped",
    0xC0000006: "a page could not be read",
    0xC0000017: "out of memory",
    0xC000007B: "a library is for another address width",
    0xC0000135: "a library is missing",
    0xC0000139: "a library lacks a function",
    0xC0000142: "a library failed to start",
}


def is_abnormal(status: int) -> bool:
    """The process did not choose it. `exit(-1)` on Windows is a choice."""
    return status < 0 or status in _EXCEPTIONS or status >> 16 == 0xC000


def cause(status: int) -> str:
    """The name of an abnormal one."""
    if status < 0:
        return "".join(f"SIG{name}" for name in _SIGNALS.split()[-status - 1 : -status]) or f"signal {-status}"
    meaning = _EXCEPTIONS.get(status) or _FROM_OUTSIDE.get(status)
    return f"exception 0x{status:08X}" + (f" ({meaning})" if meaning else "")


def is_crash(status: int) -> bool:
    """The process brought it upon itself. Any other abnormal end may have come from outside."""
    return status in _EXCEPTIONS or (status < 0 and cause(status) in _OWN_SIGNALS)
