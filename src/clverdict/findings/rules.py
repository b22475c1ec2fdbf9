"""Every rule: whose fault it is, where the specification says so, and what to do about it."""

from typing import Literal, NamedTuple

Blame = Literal["program", "driver", "nobody"]


class Rule(NamedTuple):
    blame: Blame
    spec: str
    summary: str
    fix: str
    edges: str = ""
    """What is, and what is not, a breach."""


def _c(section: str) -> str:
    return f'OpenCL C, "{section}"'


def _api(section: str) -> str:
    return f'OpenCL API, "{section}"'


RULES: dict[str, Rule] = {
    "out-of-bounds": Rule(
        "program",
        _c("Indirection Operator") + "; C99 6.5.6",
        "An access lies outside the buffer, array, image or mapping that its pointer came from.",
        "Guard the index, or make the allocation large enough.",
        "A pointer keeps its allocation, so an overrun into a neighbouring buffer or out of a sub-buffer counts. "
        "Forming a pointer outside the allocation does not, and neither does sampling with a clamping sampler.",
    ),
    "invalid-pointer": Rule(
        "program",
        _c("Indirection Operator"),
        "An access goes through NULL, or through an address that is no memory of this launch.",
        "Test the pointer first, or pass the memory to the kernel.",
    ),
    "use-after-free": Rule(
        "program",
        _api("Retaining and Releasing Memory Objects") + "; C99 6.2.4",
        "Memory is used after it was released or freed, or after its variable went out of scope.",
        "Keep the memory alive until the last command that uses it is complete.",
        "A kernel argument holds no reference; an enqueued command does. clSVMFree does not wait for commands.",
    ),
    "misaligned-access": Rule(
        "program",
        _c("Alignment of Types"),
        "An address is no multiple of the alignment of the type accessed.",
        "Align the data, or use vloadn and vstoren, which need only the element's alignment.",
        "Accessing a variable through a type that is wider than its declared alignment is a warning.",
    ),
    "access-qualifier": Rule(
        "program",
        _api("Creating Buffer Objects"),
        "A kernel writes read-only memory, or reads write-only memory.",
        "Create the memory with CL_MEM_READ_WRITE.",
        "Storing one lane of a vector reads nothing.",
    ),
    "data-race": Rule(
        "program",
        _api("Memory Ordering Rules"),
        "Two work-items access the same byte, one of them writes, and nothing orders the two.",
        "Within a work-group, put a barrier that names this memory between the two. "
        "Across work-groups, use atomics or a second launch.",
        "A barrier orders only the memory that its flags name. OpenCL 1.x atomics and fences count as device-wide; "
        "C11 atomics follow their order and scope. Two writes of the same value are a warning, and so is a plain "
        "read of a word that is otherwise only compare-exchanged.",
    ),
    "barrier-divergence": Rule(
        "program",
        _c("Synchronization Functions"),
        "Only some work-items of a work-group or sub-group reach a barrier or a collective function.",
        "Move the call out of the condition, and guard only the memory accesses.",
        "A barrier is identified by its call path. Whole groups may differ from each other.",
    ),
    "uninitialized": Rule(
        "program",
        _c("Initialization"),
        "A branch, an address or a result that the host reads depends on memory that was never written.",
        "Write the memory before it is used.",
        "Unwritten values are tracked per bit. Copying them, masking them away, or computing with them and dropping "
        "the result is fine.",
    ),
    "type-aliasing": Rule(
        "program",
        _c("Aliasing Rules") + "; C99 6.5",
        "A scalar is read through a pointer to another type than it was stored with.",
        "Use as_type, a union or vloadn.",
        "Character types, the unsigned twin of a type, vectors, vloadn and vstoren may alias. "
        "A new launch may read a buffer as any type.",
    ),
    "signed-overflow": Rule(
        "program",
        "C99 6.5, on which OpenCL C is based",
        "Signed scalar arithmetic gives a value that its type cannot hold.",
        "Compute in an unsigned or a wider type.",
        "ushort * ushort is int arithmetic. Shifts are always defined.",
    ),
    "division-by-zero": Rule(
        "program",
        _c("Arithmetic Operators"),
        "A branch, an address or a result depends on an integer division by zero, or of the least value by -1.",
        "Test the divisor, and drop the quotient where it is zero.",
        "The division itself gives an unspecified value and nothing worse.",
    ),
    "printf-format": Rule(
        "program",
        _c("printf Format String"),
        "A printf format is invalid or does not match its arguments.",
        "Give each conversion one argument of its type. A vector needs a length modifier, as in %v4hld.",
    ),
    "svm-not-declared": Rule(
        "program",
        _api("Setting Kernel Arguments") + ", clSetKernelExecInfo",
        "A kernel uses an SVM allocation that is neither an argument nor declared.",
        "List it with clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, ...).",
        "Each clSetKernelExecInfo replaces the list.",
    ),
    "invalid-call": Rule(
        "program",
        _api("Valid Usage and Undefined Behavior"),
        "A call has arguments for which the specification prescribes an error.",
        "Correct the call, and check the status of every call.",
        "A missing device type, an unknown query, an unsupported feature and a failed build are ordinary answers.",
    ),
    "mapped-while-in-use": Rule(
        "program",
        _api("Accessing Mapped Regions of a Memory Object"),
        "A command uses memory that is mapped for writing, or writes memory that is mapped.",
        "Unmap it first.",
        "A kernel may read memory that is mapped for reading.",
    ),
    "unordered-commands": Rule(
        "program",
        _api("Host-Side and Device-Side Commands"),
        "Two commands use the same bytes, one of them writes, and nothing orders the two.",
        "Put the first command's event in the wait list of the second.",
        "Order comes from in-order queues, wait lists, barriers, host waits and callbacks. "
        "A flush or a marker holds nothing back.",
    ),
    "host-memory-in-flight": Rule(
        "program",
        _api("Reading, Writing and Copying Buffer Objects"),
        "The host changes the memory of a non-blocking transfer before it is complete.",
        "Wait for the transfer's event first, or make the transfer blocking.",
        "Changing the memory behind CL_MEM_USE_HOST_PTR without mapping it is a warning.",
    ),
    "leak": Rule(
        "program",
        _api("Retaining and Releasing Memory Objects"),
        "Objects were never released. This is only ever a warning.",
        "Release each object once it is no longer needed.",
    ),
    "build-warning": Rule(
        "program",
        _c("Pointer Casting"),
        "The source breaks a constraint that some compilers let pass. This is only ever a warning.",
        "Correct the source, or some drivers will refuse it.",
    ),
    "wrong-result": Rule(
        "driver",
        _api("Execution Model"),
        "The driver gives bytes that no legal execution gives.",
        "Shrink it into a report with `clverdict reduce`.",
        "Unwritten bytes, padding, stored pointers and values that depend on the order of atomics are never compared. "
        "Floating-point values are held to the error that the specification allows for each operation.",
    ),
    "wrong-printf": Rule(
        "driver",
        _c("printf"),
        "The driver prints something else than the kernel's printf calls ask for.",
        "Shrink it into a report with `clverdict reduce`.",
        "The output of different work-items may be mixed in any way.",
    ),
    "wrong-status": Rule(
        "driver",
        _api("Valid Usage and Undefined Behavior"),
        "The driver refuses a valid call.",
        "Shrink it into a report with `clverdict reduce`.",
        "Running out of resources and lacking an optional feature are allowed.",
    ),
    "build-failure": Rule(
        "driver",
        _api("Building Program Executables"),
        "The driver fails to build a valid program.",
        "Shrink it into a report with `clverdict reduce`.",
    ),
    "crash": Rule(
        "driver",
        _api("Execution Model"),
        "The driver crashes on valid calls.",
        "Shrink it into a report with `clverdict reduce`.",
        "It must also crash in a replay, where none of the application's code runs.",
    ),
    "hang": Rule(
        "driver",
        _api("Execution Model"),
        "The driver does not finish work that the reference finishes.",
        "Shrink it into a report with `clverdict reduce`.",
        "The limit is --timeout plus ten times the reference's time.",
    ),
    "known-fault": Rule(
        "driver", "", "A fault list has this version of the driver as bad.", "Use the workaround, or another version."
    ),
    "allowed-difference": Rule(
        "nobody",
        _c("Relative Error as ULPs"),
        "The driver's result differs from the reference's in a way that the specification allows.",
        "",
    ),
    "not-judged": Rule("nobody", "", "Something could not be judged. This makes the verdict inconclusive.", ""),
    "not-shown": Rule("nobody", "", "There are more findings than --max-findings allows.", ""),
    "app-failed": Rule(
        "nobody", "", "The application itself ended with an error. This makes the verdict inconclusive.", ""
    ),
}
