"""Words for faults in a kernel, in the user's terms: work-item, argument, index."""

from clverdict.api.constants import Channel
from clverdict.findings import Finding
from clverdict.findings.facts import kernel as k
from clverdict.findings.facts.language import UnwrittenStored
from clverdict.findings.rules.rule import in_c, in_spirv
from clverdict.findings.scene import Scene
from clverdict.report.words.words import Words, command, counted, words

VERBS = {"read": "reads", "write": "writes", "atomic": "atomically accesses", "access": "accesses"}
USES = {"branch": "branches on", "address": "computes an address from", "printf": "prints", "division": "computes"}
SIGNS = {"add": "+", "sub": "-", "mul": "*"}
FENCES = {"local": "CLK_LOCAL_MEM_FENCE", "global": "CLK_GLOBAL_MEM_FENCE", "image": "CLK_IMAGE_MEM_FENCE"}
UNFENCED = {
    "release": ("no fence comes before this atomic", "before the atomic that says that the data is ready"),
    "acquire": ("no fence follows this atomic", "after the atomic that finds the data ready"),
}
"""The label of an atomic that lacks a fence, and where that belongs."""
MOST_MEMBERS = 8
INTEGER_CHANNELS = {"SIGNED": "i", "UNSIGNED": "ui"}


def who(item: k.Item) -> str:
    if item is None:
        return "an asynchronous copy"
    return f"work-item {item[0] if len(item) == 1 else item}"


def does(access: k.Access) -> str:
    return f"{who(access.item)} {VERBS[access.kind]}"


def name(memory: k.Memory) -> str:
    return f"`{memory.variable}`" if memory.variable else memory.owner or "memory"


def element(access: k.MemoryAccess) -> str:
    memory, offset = access.memory, access.offset
    step = memory.element or access.size or 1
    if memory.pitches:
        pixel, row, layer = memory.pitches
        return f"pixel ({offset % row // pixel}, {offset % layer // row}) of {name(memory)}"
    if memory.size == step and 0 <= offset < step and not memory.owner:
        return name(memory)
    within = (
        one for one in memory.members if one.offset <= offset % step <= one.offset + one.size - (access.size or 1)
    )
    if (member := next(within, None)) and member.name:
        return f"`{memory.variable}[{offset // step}].{member.name}`"
    if not memory.variable or offset % step or not (memory.element or access.size):
        return f"byte {offset:,} of {name(memory)}"
    return f"`{memory.variable}[{offset // step}]`"


def _layout_words(facts: k.OutOfBounds, found: Words) -> Words:
    memory, on_host = facts.memory, facts.size_on_host
    count = memory.size // on_host
    inside = ", ".join(f"{one.type} {one.name} at byte {one.offset}" for one in memory.members[:MOST_MEMBERS])
    found.details = [
        f"`{memory.type}` takes {memory.element} bytes in a kernel" + f": {inside}" * bool(inside),
        f"the buffer fits {counted(count, 'element')} of {on_host} bytes, which is that type without its padding",
    ]
    found.fix = (
        "Lay the host's elements out as the kernel does: use the cl_ vector types, or NumPy's of pyopencl.cltypes."
    )
    if not memory.members:
        found.fix = "A 3-vector takes the room of four. Pad the host's elements, or use vload3 and vstore3."
    found.spec = in_c("Alignment of Types")
    return found


@words.register
def _out_of_bounds(facts: k.OutOfBounds, _: Finding) -> Words:
    memory, place = facts.memory, element(facts)
    step = memory.element or facts.size or 1
    if facts.size > step:
        place = f"{facts.size} bytes from {place}"
    whole = _called(memory.variable, memory.owner) or name(memory)
    extent = f"{memory.size:,} bytes"
    if step > 1 and not memory.size % step:
        extent = f"{memory.size // step:,} elements ({extent})"
    if facts.size_on_host:
        return _layout_words(facts, Words(f"{does(facts)} {place}, but {whole} has {memory.size:,} bytes"))
    counts_elements = memory.owner and memory.element > 1 and memory.size == facts.items > 1
    fix = (
        f"The buffer has one byte for each work-item. If its size is a count, multiply it by {step}."
        if counts_elements
        else ""
    )
    return Words(f"{does(facts)} {place}, but {whole} has {extent}", fix=fix)


@words.register
def _null_argument(facts: k.NullArgument, _: Finding) -> Words:
    return Words(f"{does(facts)} {element(facts)}, but that argument is NULL")


@words.register
def _out_of_scope(facts: k.OutOfScope, _: Finding) -> Words:
    return Words(f"{does(facts)} {name(facts.memory)} after its scope has ended", ("", "declared here"))


@words.register
def _misaligned(facts: k.Misaligned, _: Finding) -> Words:
    where = f"byte {facts.offset:,} of {name(facts.memory)}"
    return Words(f"{does(facts)} {where} as a type that must be aligned to {facts.align} bytes")


@words.register
def _forbidden(facts: k.Forbidden, _: Finding) -> Words:
    why = "it is constant memory" if facts.by == "constant" else f"{facts.memory.owner} was created with {facts.by}"
    return Words(f"{does(facts)} {element(facts)}, but {why}")


def _race_fix(facts: k.Race, finding: Finding) -> str:
    kinds, fence = {facts.kind, facts.other_kind}, None if facts.spans_groups else facts.missing_fence
    is_one_place = [end[:1] for end in finding.ends[:1]] == [end[:1] for end in finding.ends[1:2]]
    if facts.same_value:
        return "Let only one work-item store it."
    if facts.unfenced:
        where = " and ".join(UNFENCED[side][1] for side in facts.unfenced)
        others = "; other work-items of its group then need barrier(CLK_GLOBAL_MEM_FENCE)" * (
            "acquire" in facts.unfenced
        )
        return f"An atomic alone orders nothing else. Put mem_fence(CLK_GLOBAL_MEM_FENCE) {where}{others}."
    if kinds == {"atomic"}:
        return "Give the atomics a scope that includes both work-items."
    if kinds == {"atomic", "read"} and finding.severity == "warning":
        return "Read it atomically too, as with atomic_or(p, 0) or atomic_load_explicit."
    if "atomic" in kinds:
        apart = f"put barrier({FENCES[fence]}) between the two" if fence else "move it to another launch"
        return f"Make the plain access atomic too, or {apart}."
    if is_one_place:
        return "Several work-items update one element. Use an atomic function, or give each its own element."
    if fence:
        return f"Put barrier({FENCES[fence]}) between the two, where all work-items of the group reach it."
    across = f"They {'also ' * bool(facts.missing_fence)}race across work-groups, which no barrier orders."
    return f"{across} Use a second buffer, a second launch or atomics."


@words.register
def _race(facts: k.Race, finding: Finding) -> Words:
    theirs = f"{who(facts.other)} {VERBS[facts.other_kind]}"
    fence = facts.missing_fence
    gap = f"with no barrier({FENCES[fence]}) between them" if fence else "in another work-group"
    if fence and facts.spans_groups:
        gap = "with nothing to order them"
    message = f"{does(facts)} {element(facts)}, which {theirs} {gap}"
    if facts.same_value:
        message += "; both write the same value"
    elif facts.kind == facts.other_kind == "atomic":
        message += ", and the scope of the atomics does not include both"
    labels = (does(facts), theirs, *(UNFENCED[side][0] for side in facts.unfenced))
    found, width = Words(message, labels, fix=_race_fix(facts, finding)), facts.in_step
    if facts.folded:
        found.message = f"the kernel counts on {width} neighbouring work-items running in lock step: {message}"
        found.details = [f"{counted(facts.folded, 'more error')} had that cause; the rest was checked in step"]
        found.fix = f"Put barriers between these accesses. For a device that keeps step, pass --lock-step {width}."
    elif width and finding.severity == "error":
        found.details = [
            f"pass --lock-step {width} only if every device that you target runs {width} work-items in step"
        ]
    return found


@words.register
def _in_step(facts: k.InStep, _: Finding) -> Words:
    message = f"the kernel was checked with {facts.width} neighbouring work-items running in lock step"
    return Words(message, ("without that, this access races", "with this one"))


@words.register
def _aliasing(facts: k.Aliasing, _: Finding) -> Words:
    return Words(f"{does(facts)} {element(facts)} as {facts.read_as}, but it was stored as {facts.stored_as}")


@words.register
def _no_such_lane(facts: k.NoSuchLane, _: Finding) -> Words:
    return Words(f"{who(facts.item)} asks for lane {facts.lane} of a vector of {facts.lanes}")


@words.register
def _no_such_item(facts: k.NoSuchItem, _: Finding) -> Words:
    return Words(f"{facts.function} names work-item {facts.index} of a group of {facts.items}")


@words.register
def _null_pointer(facts: k.NullPointer, _: Finding) -> Words:
    return Words(f"{does(facts)} memory through a NULL pointer (at offset {facts.offset:,})")


@words.register
def _wild_pointer(facts: k.WildPointer, _: Finding) -> Words:
    return Words(f"{does(facts)} an address that lies in no memory of this launch")


@words.register
def _host_pointer(facts: k.HostPointer, _: Finding) -> Words:
    return Words(f"{does(facts)} host memory, which a trace does not capture")


@words.register
def _undeclared_svm(facts: k.UndeclaredSvm, _: Finding) -> Words:
    return Words(f"{does(facts)} {facts.allocation}, which is neither an argument nor declared for this kernel")


@words.register
def _freed_svm(facts: k.FreedSvm, _: Finding) -> Words:
    return Words(f"{does(facts)} {facts.allocation}, which command {facts.freed_by} freed")


@words.register
def _outside_image(facts: k.OutsideImage, _: Finding) -> Words:
    sizes = " x ".join(map(str, facts.sizes))
    return Words(f"{does(facts)} pixel {facts.pixel} of {name(facts.memory)}, which has {sizes} pixels")


@words.register
def _wrong_channel_type(facts: k.WrongChannelType, _: Finding) -> Words:
    channel, verb = Channel(facts.channel).name, "read" if facts.kind == "read" else "write"
    sign, size = channel.partition("_")[::2]
    fix = f"Use {verb}_image{INTEGER_CHANNELS.get(sign, 'f')} for this format"
    if sign in INTEGER_CHANNELS:
        real = "CL_FLOAT" if size == "INT32" else f"CL_{sign[0]}NORM_{size}"
        fix += f". For {verb}_imagef, create the image as {real}."
    else:
        fix += ", or create the image as CL_SIGNED_INTn or CL_UNSIGNED_INTn."
    return Words(
        f"{does(facts)} {name(facts.memory)} with a function for another channel type than CL_{channel}",
        fix=fix,
        spec=in_c(f"Built-in Image {verb.capitalize()} Functions"),
    )


@words.register
def _different_arguments(facts: k.DifferentArguments, _: Finding) -> Words:
    return Words(f"{who(facts.item)} passes {facts.function} other arguments than the rest of its group")


@words.register
def _different_flags(facts: k.DifferentFlags, _: Finding) -> Words:
    return Words(f"{who(facts.item)} passes {facts.function} other flags than {who(facts.other)}")


@words.register
def _different_barriers(facts: k.DifferentBarriers, _: Finding) -> Words:
    one, other = who(facts.item), who(facts.other)
    message = f"{one} waits at another {facts.function} call than {other}"
    return Words(message, (f"{one} waits here", f"{other} waits here"))


@words.register
def _never_reached(facts: k.NeverReached, _: Finding) -> Words:
    gone = who(facts.other)
    return Words(f"{who(facts.item)} waits at {facts.function}, which {gone} of the same group never reaches")


def _called(variable: str, owner: str) -> str:
    return f"`{variable}` ({owner})" if variable and owner else f"`{variable}`" if variable else owner


def received(facts: k.UndefinedReceived | UnwrittenStored) -> str:
    """The start of a sentence about what the host gets."""
    part = f"{counted(facts.count, 'byte')} of {_called(facts.argument, facts.memory)}"
    return f"{command(facts.read)} reads {part}{f', from byte {facts.offset:,},' * bool(facts.offset)} that come from"


def undefined_words(origin: k.Origin, start: str, use: str, scene: Scene | None) -> Words:
    if origin.kind == "division":
        what = "a division by zero (or of the least value by -1)"
        return Words(f"{start} {what}", ("this gives an unspecified value", use))
    if origin.kind in k.OPERATIONS:
        sign = "signed" if origin.kind == "NoSignedWrap" else "unsigned"
        what = f"{sign} arithmetic that overflows, although the module marks it {origin.kind}"
        return Words(f"{start} {what}", ("this overflows", use), spec=in_spirv("Decoration"))
    if origin.kind == "OpUndef":
        return Words(
            f"{start} OpUndef, which a compiler puts for a variable that was never written", (use, "it is taken here")
        )
    if origin.kind == "fourth lane":
        return Words(f"{start} the fourth lane of a 3-vector", (use, "this has no fixed value in that lane"))
    named = _called(origin.argument, origin.name) if origin.kind == "memory" else f"`{origin.name}`"
    if origin.name == "retval":
        named = "a function's result"
    part = f"a part of {named} that was never written"
    if scene and scene.unwritten:
        part = f"{_called(scene.unwritten, origin.name * (origin.kind == 'memory'))}, which was never written"
    fix = f"Give {named} a value on every path before it is read."
    if origin.kind == "memory":
        short = f"`{origin.argument}`" if origin.argument else origin.name
        fix = f"New memory holds garbage, not zeros. Write or fill {short} before a kernel reads it."
    return Words(f"{start} {part}", (use, f"{named} begins here with no value"), fix=fix)


@words.register
def _undefined_used(facts: k.UndefinedUsed, finding: Finding) -> Words:
    return undefined_words(
        facts.origin, f"{who(facts.item)} {USES[facts.use]} a value that comes from", "it is used here", finding.scene
    )


@words.register
def _undefined_received(facts: k.UndefinedReceived, finding: Finding) -> Words:
    scene = finding.scene
    use = f"{who(scene.item)} uses that value here" if scene and scene.item else "they are computed here"
    found = undefined_words(facts.origin, received(facts), use, scene)
    if facts.origin.name == facts.memory:
        earlier = f"`{scene.unwritten}`, which was" if scene and scene.unwritten else "its earlier contents, which were"
        found.message = f"{received(facts)} {earlier} never written"
    return found


@words.register
def _overflow(facts: k.Overflow, _: Finding) -> Words:
    expression = f" {SIGNS[facts.operation]} ".join(map(str, facts.operands))
    kind = "long" if facts.bits == 64 else "int"
    return Words(f"{who(facts.item)} computes {expression}, which does not fit in {kind}")


@words.register
def _under_aligned(facts: k.UnderAligned, _: Finding) -> Words:
    return Words(
        f"`{facts.variable}` is accessed as a type that needs {facts.align}-byte alignment, "
        "but is not declared with it",
        fix=f"Declare it with __attribute__((aligned({facts.align}))).",
    )


@words.register
def _misaligned_host_memory(facts: k.MisalignedHostMemory, _: Finding) -> Words:
    return Words(
        f"the host memory behind {name(facts.memory)} (CL_MEM_USE_HOST_PTR) "
        f"is not aligned to its {facts.memory.element}-byte elements"
    )
