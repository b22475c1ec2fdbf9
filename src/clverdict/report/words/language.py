"""Words for a kernel that breaks one of the language's own rules."""

from clverdict.compiler import prelude as p
from clverdict.findings import Finding
from clverdict.findings.facts import language as f
from clverdict.report.words.kernel import VERBS, does, element, name, received, undefined_words, who
from clverdict.report.words.words import Words, words

STRAYS = {"compared": "compares", "subtracted": "subtracts", "returned": "computes an address from"}
LAYOUTS = {
    "neighbours": ("at the end of one and the start of the other, which may or may not lie side by side", "C99 6.5.9"),
    "literals": ("which may or may not share their characters", "C99 6.4.5"),
}
LACKS = {"null": "is NULL", "reach": "has fewer than {} bytes after it", "align": "is not aligned to {} bytes"}
OWNERS = {
    "private": "another work-item stored, although each has its own",
    "local": "another work-group stored, although each has its own",
    "global": "an earlier launch stored, although a buffer may move between launches",
}
REACHED = {
    "assumption": "reaches an assumption that is false",
    "unreachable": "reaches a place that is declared unreachable",
    "trap": "reaches __builtin_trap",
}
ORDERS = {p.RELAXED: "relaxed", p.ACQUIRE: "acquire", p.RELEASE: "release", p.ACQ_REL: "acq_rel", p.SEQ_CST: "seq_cst"}


@words.register
def _array_overrun(facts: f.ArrayOverrun, _: Finding) -> Words:
    part = "an array in" if facts.is_member else "a row of"
    return Words(
        f"{does(facts)} element {facts.index} of {part} {name(facts.memory)} that has {facts.count:,} elements",
        fix="Guard the index." if facts.is_member else "",
    )


@words.register
def _stray_pointer(facts: f.StrayPointer, _: Finding) -> Words:
    if facts.use == "wrapped":
        return Words(
            f"{who(facts.item)} goes back in {name(facts.memory)} by an unsigned index that has wrapped round",
            fix="Compute the index in a signed type.",
        )
    if not facts.memory.size:
        return Words(
            f"{who(facts.item)} {STRAYS[facts.use]} a pointer that is NULL plus {facts.offset:,} bytes",
            fix="Test the pointer before anything is added to it.",
        )
    where = f"byte {facts.offset:,} of {name(facts.memory)}, which has {facts.memory.size:,} bytes"
    return Words(f"{who(facts.item)} {STRAYS[facts.use]} a pointer to {where}")


@words.register
def _other_space(facts: f.OtherSpace, _: Finding) -> Words:
    return Words(
        f"{who(facts.item)} casts a pointer into {name(facts.memory)} to `{facts.space}`, but it is in another space",
        fix=f"Use to_{facts.space}, which gives NULL for such a pointer.",
        spec='OpenCL C, "Address Space Conversions"',
    )


@words.register
def _unrelated_pointers(facts: f.UnrelatedPointers, _: Finding) -> Words:
    both = " and ".join(name(memory) if memory.size else "NULL" for memory in facts.memories)
    if facts.use in LAYOUTS:
        why, spec = LAYOUTS[facts.use]
        return Words(f"{who(facts.item)} compares pointers into {both}, {why}", fix="Compare indices.", spec=spec)
    if facts.use == "spaces":
        return Words(
            f"{who(facts.item)} compares pointers into {both}, which are in different address spaces",
            fix="Tell the spaces apart first, with to_global, to_local or to_private.",
            spec='OpenCL C, "Address Space Conversions"',
        )
    return Words(
        f"{who(facts.item)} {STRAYS[facts.use]} pointers into {both}, which are different objects",
        fix="Pass the distance or the order as an argument.",
    )


@words.register
def _fractional_distance(facts: f.FractionalDistance, _: Finding) -> Words:
    return Words(
        f"{who(facts.item)} subtracts pointers that are not a whole number of elements apart",
        fix="Subtract them as pointers to char.",
    )


@words.register
def _foreign_pointer(facts: f.ForeignPointer, _: Finding) -> Words:
    return Words(
        f"{who(facts.item)} reads from memory a pointer to {name(facts.memory)} that {OWNERS[facts.space]}",
        fix="Store an index in place of the pointer.",
        spec='OpenCL API, "Fundamental Memory Regions"',
    )


@words.register
def _other_struct(facts: f.OtherStruct, _: Finding) -> Words:
    return Words(
        f"{does(facts)} {element(facts)} as a member of another struct than it was stored in",
        fix="Access it through one struct type, or through a union of the two.",
    )


@words.register
def _restrict_broken(facts: f.RestrictBroken, _: Finding) -> Words:
    return Words(
        f"{does(facts)} memory that is accessed both through `{facts.pointer}` and through another pointer, "
        "and is written, although `restrict` promises otherwise",
        (f"this {VERBS[facts.kind]} it", f"this {VERBS[facts.other_kind]} it"),
        fix="Drop `restrict`, or pass different memory.",
        spec="C99 6.7.3.1",
    )


@words.register
def _invalid_bool(facts: f.InvalidBool, _: Finding) -> Words:
    return Words(
        f"{who(facts.item)} reads a byte that holds {facts.byte} as a bool",
        fix="Keep the flag in a uchar, and compare it with 0.",
        spec="C99 6.2.6.1",
    )


@words.register
def _overlapping_assignment(facts: f.OverlappingAssignment, _: Finding) -> Words:
    return Words(
        f"{who(facts.item)} copies one part of {name(facts.memory)} to another that partly overlaps it",
        fix="Copy through a variable.",
        spec="C99 6.5.16.1",
    )


@words.register
def _unordered_calls(facts: f.UnorderedCalls, _: Finding) -> Words:
    return Words(
        f"{does(facts)} in one operand what it {VERBS[facts.other_kind]} in another of the same expression, "
        "and a compiler may evaluate either first",
        (f"this {VERBS[facts.kind]} it", f"this {VERBS[facts.other_kind]} it"),
    )


@words.register
def _const_modified(facts: f.ConstModified, _: Finding) -> Words:
    return Words(f"{who(facts.item)} writes {name(facts.memory)}, which is defined as const", spec="C99 6.7.3")


@words.register
def _impure(facts: f.Impure, _: Finding) -> Words:
    attribute = "const" if facts.kind == "read" else "const or pure"
    return Words(f"{does(facts)} {name(facts.memory)} in a function that has the attribute {attribute}")


@words.register
def _bad_pointer_argument(facts: f.BadPointerArgument, _: Finding) -> Words:
    what = f"`{facts.parameter}`" if facts.parameter else "the function's result"
    lack = LACKS[facts.lacks].format(facts.number)
    if facts.parameter == f.ASSUMED:
        return Words(f"{who(facts.item)} gives {f.ASSUMED} a pointer that {lack}")
    return Words(f"for {who(facts.item)}, {what} {lack}, although its declaration promises otherwise")


@words.register
def _reached(facts: f.Reached, _: Finding) -> Words:
    return Words(f"{who(facts.item)} {REACHED[facts.what]}")


@words.register
def _missing_return(facts: f.MissingReturn, _: Finding) -> Words:
    return Words(f"{who(facts.item)} reaches the end of {facts.function} with no `return`, and its result is used")


@words.register
def _recursive_call(facts: f.RecursiveCall, _: Finding) -> Words:
    return Words(f"{facts.function} calls itself, which OpenCL C does not allow")


@words.register
def _spin_wait(facts: f.SpinWait, _: Finding) -> Words:
    if facts.stuck:
        return Words(
            f"{who(facts.item)} waits in a loop for memory to change, but no other work-item need run before it ends"
        )
    return Words(f"{who(facts.item)} spins on an atomic, which ends only if a device lets another work-item run")


@words.register
def _different_iterations(facts: f.DifferentIterations, _: Finding) -> Words:
    return Words(
        f"{who(facts.item)} reaches {facts.function} in another iteration of a loop than {who(facts.other)}",
        fix="Give the loops around the call the same bounds for all work-items, and guard only the work inside.",
    )


@words.register
def _copy_in_flight(facts: f.CopyInFlight, _: Finding) -> Words:
    return Words(
        f"{does(facts)} {element(facts)}, the {facts.end} of an asynchronous copy that has not been waited for",
        (does(facts), "the copy begins here"),
        fix="Call wait_group_events first. A barrier does not wait for a copy.",
    )


@words.register
def _never_awaited(facts: f.NeverAwaited, _: Finding) -> Words:
    return Words(f"the work-group ends without waiting for this {facts.function}")


@words.register
def _bad_event(facts: f.BadEvent, _: Finding) -> Words:
    return Words(f"{facts.function} gets {'the event 0' if facts.is_null else 'an event that a wait has released'}")


@words.register
def _zero_stride(facts: f.ZeroStride, _: Finding) -> Words:
    return Words("async_work_group_strided_copy has a stride of 0", fix="Use a stride of 1 or more.")


@words.register
def _bad_setting(facts: f.BadSetting, _: Finding) -> Words:
    value = str(facts.value)
    if facts.setting.endswith("order") and facts.value in ORDERS:
        value = f"memory_order_{ORDERS[facts.value]}"
    elif facts.setting == "scope" and facts.value == p.ITEM_SCOPE:
        value = "memory_scope_work_item"
    if facts.setting == "stronger order":
        return Words(f"{facts.function} has {value} on failure, which is stronger than its order on success")
    return Words(f"{who(facts.item)} passes {value} as the {facts.setting} of {facts.function}, which cannot take it")


@words.register
def _private_atomic(facts: f.PrivateAtomic, _: Finding) -> Words:
    return Words(
        f"{who(facts.item)} calls {facts.function} on {name(facts.memory)}, which is private memory",
        fix="Use plain accesses on private memory.",
    )


@words.register
def _lone_weak_exchange(facts: f.LoneWeakExchange, _: Finding) -> Words:
    return Words(
        f"{facts.function} may fail although the values are equal, and no loop tries it again",
        fix="Use the strong form.",
    )


@words.register
def _unfenced_image(facts: f.UnfencedImage, _: Finding) -> Words:
    return Words(
        f"{does(facts)} {element(facts)}, which it wrote with no image fence since",
        ("it is read here", "it is written here"),
        fix="Call atomic_work_item_fence(CLK_IMAGE_MEM_FENCE, memory_order_acq_rel, memory_scope_work_item) between.",
        spec='OpenCL C, "Fences"',
    )


@words.register
def _unwritten_stored(facts: f.UnwrittenStored, finding: Finding) -> Words:
    return undefined_words(facts.origin, received(facts), "they are stored here", finding.scene)
