"""The rules that a kernel can break."""

from clverdict.findings.rules.rule import Rule, in_api, in_c, in_spirv

RULES = {
    "out-of-bounds": Rule(
        "program",
        in_c("Indirection Operator") + "; C99 6.5.6",
        "An access lies outside the buffer, array, image or mapping that its pointer came from.",
        "Guard the index, or make the allocation large enough.",
        "A pointer keeps its allocation, so an overrun into a neighbouring buffer or out of a sub-buffer counts. "
        "So does a write by subscript from a struct's array into another member. Forming a pointer outside the "
        "allocation does not, and neither does sampling with a clamping sampler.",
        derails=True,
        strays=True,
    ),
    "invalid-pointer": Rule(
        "program",
        in_c("Indirection Operator"),
        "An access goes through NULL, or through an address that is no memory of this launch.",
        "Test the pointer first, or pass the memory to the kernel.",
        "It is a warning to read from memory a private pointer that another work-item stored, a local one that "
        "another work-group stored, or a buffer's address that an earlier launch stored.",
        excuses=True,
        derails=True,
        strays=True,
    ),
    "use-after-free": Rule(
        "program",
        in_api("Retaining and Releasing Memory Objects") + "; C99 6.2.4",
        "Memory is used after it was released or freed, or after its variable went out of scope.",
        "Keep the memory alive until the last command that uses it is complete.",
        "A kernel argument holds no reference; an enqueued command does. clSVMFree and clMemFreeINTEL do not "
        "wait for commands.",
        derails=True,
        strays=True,
    ),
    "misaligned-access": Rule(
        "program",
        in_c("Alignment of Types"),
        "An address is no multiple of the alignment of the type accessed.",
        "Align the data, or use vloadn and vstoren, which need only the element's alignment.",
        "Accessing a variable through a type that is wider than its declared alignment is a warning.",
        derails=True,
        strays=True,
        excuses=True,
    ),
    "access-qualifier": Rule(
        "program",
        in_api("Creating Buffer Objects"),
        "A kernel writes read-only memory, or reads write-only memory.",
        "Create the memory with CL_MEM_READ_WRITE.",
        "Storing one lane of a vector reads nothing. An atomic that updates a word reads it.",
        derails=True,
    ),
    "data-race": Rule(
        "program",
        in_api("Memory Ordering Rules"),
        "Two work-items access the same byte, one of them writes, and nothing orders the two.",
        "Within a work-group, put a barrier that names this memory between the two. "
        "Across work-groups, use atomics or a second launch.",
        "A barrier orders only the memory that its flags name: local memory, buffers or images. A work-item needs an "
        "image fence even to read its own write. Only wait_group_events completes an asynchronous copy, and it "
        "orders nothing else. OpenCL 1.x atomics and fences count as device-wide; "
        "C11 atomics follow their order and scope. Two writes of the same value are a warning, and so is a plain "
        "read of a word that is otherwise only compare-exchanged. That read is no finding where it is only the guess "
        "with which a compare-exchange loop begins. It is more than a guess if it can skip the exchange, as in a "
        "maximum with an early exit. Three or more errors that are gone once neighbouring work-items run in lock "
        "step are reported as one race.",
        excuses=True,
    ),
    "lock-step": Rule(
        "program",
        in_api("Execution of Kernel-instances"),
        "A kernel is free of races only where neighbouring work-items run in step, as `--lock-step` lets it assume.",
        "No device promises that. Put barriers or sub-group barriers between the accesses.",
        "Without the option this is a `data-race`. Two writes by one statement race even in step.",
        only_warns=True,
        excuses=True,
    ),
    "barrier-divergence": Rule(
        "program",
        in_c("Synchronization Functions"),
        "Only some work-items of a work-group or sub-group reach a barrier or a collective function.",
        "Move the call out of the condition, and guard only the memory accesses.",
        "A barrier is identified by its call path, and by the iteration of each loop around it. "
        "Whole groups may differ from each other.",
        derails=True,
        strays=True,
    ),
    "uninitialized": Rule(
        "program",
        in_c("Initialization"),
        "A branch, an address or a result that the host reads depends on memory that was never written.",
        "Write the memory before it is used.",
        "Unwritten values are tracked per bit. Copying them, masking them away, or computing with them and dropping "
        "the result is fine. It is a warning if the host reads what a kernel stored from an unwritten variable, or "
        "from a 3-vector's fourth lane. A vector's unwritten lanes may be stored where nothing was before.",
    ),
    "type-aliasing": Rule(
        "program",
        in_c("Aliasing Rules") + "; C99 6.5",
        "A scalar is read through a pointer to another type than it was stored with.",
        "Use as_type, a union or vloadn.",
        "Character types, the unsigned twin of a type, vectors, vloadn and vstoren may alias. "
        "A new launch may read a buffer as any type. Warnings: a member that is read through another named struct "
        "than it was stored with; a byte that is written, and accessed both through a `restrict` pointer and through "
        "another; a bool that holds neither 0 nor 1; a struct that is assigned to one that partly overlaps it.",
        excuses=True,
    ),
    "signed-overflow": Rule(
        "program",
        "C99 6.5, on which OpenCL C is based",
        "Signed scalar arithmetic gives a value that its type cannot hold.",
        "Compute in an unsigned or a wider type.",
        "ushort * ushort is int arithmetic. Shifts are always defined. In SPIR-V it holds only for what is marked "
        "NoSignedWrap, and once a branch, an address or a result depends on the value.",
    ),
    "unsigned-overflow": Rule(
        "program",
        in_spirv("Decoration"),
        "A branch, an address or a result depends on SPIR-V arithmetic that is marked NoUnsignedWrap, and wraps.",
        "Look for an index that is negative, or for an assumption in the source that does not hold.",
        "Compilers add the mark where they have proved it from the source's other promises.",
    ),
    "division-by-zero": Rule(
        "program",
        in_c("Arithmetic Operators"),
        "A branch, an address or a result depends on an integer division by zero, or of the least value by -1.",
        "Test the divisor, and drop the quotient where it is zero.",
        "The division itself gives an unspecified value and nothing worse. In SPIR-V, it is an error by itself.",
    ),
    "svm-not-declared": Rule(
        "program",
        in_api("Setting Kernel Arguments") + ", clSetKernelExecInfo",
        "A kernel uses an SVM or USM allocation that is neither an argument nor declared.",
        "List it with clSetKernelExecInfo: as CL_KERNEL_EXEC_INFO_SVM_PTRS, or for USM as ..._USM_PTRS_INTEL.",
        "Each clSetKernelExecInfo replaces the list. CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL, with its DEVICE "
        "and SHARED forms, declares all USM of that type.",
        derails=True,
        strays=True,
    ),
}
