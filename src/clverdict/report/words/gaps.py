"""Words for what was not judged."""

from difflib import get_close_matches

from clverdict import endings, system
from clverdict.api.constants import DeviceType, status_name
from clverdict.findings import Finding
from clverdict.findings.facts import gaps as g
from clverdict.report.words.words import Words, command, counted, words

REPLAY = "replay the trace on that driver with `clverdict replay`, and judge the result"
MOST_NAMES = 8
WAYS_PAST = "It may link a driver directly, not an ICD loader, or clear OCL_ICD_VENDORS."
WAYS_PAST_ON_WINDOWS = (
    "It may not use OpenCL.dll, or do its work in a process that is elevated later, that a service starts, or that "
    "has an environment of its own."
)
PLAIN: dict[type[g.Gap], str] = {
    g.Forked: "a process was forked after it had made OpenCL objects, and its calls on those cannot be followed",
    g.NoDevice: "the trace names no device",
    g.FailedUserEvent: "a user event is set to an error, after which drivers may differ freely",
    g.Runaway: "kernel {kernel} loops on its own faults, so it was stopped",
    g.TooMuchOutput: "kernel {kernel} prints more than the reference keeps, so its output is left out",
    g.Interrupted: "clverdict was interrupted, so the rest was not judged",
    g.StoppedAtFirst: "clverdict stopped at the first error (--stop-at-first), so the rest was not judged",
    g.Spoiled: "the driver's results differ where a fault, or work that was not judged, may have caused it",
    g.UnknownGroups: (
        "kernel {kernel} depends on how the driver forms its groups, and no way that we tried gives its result"
    ),
    g.OutputUnheard: f"a recording does not hold what kernels print. To judge that, {REPLAY}",
    g.RunsBesideHost: (
        "kernel {kernel} kept running and may wait for the host, through SVM atomics or USM. A recording cannot hold "
        "what the two then share, so the rest was not judged"
    ),
}


def ending(status: int) -> str:
    return f"was killed by {endings.cause(status)}" if endings.is_abnormal(status) else f"exited with status {status}"


@words.register
def _plain(facts: g.Gap, finding: Finding) -> Words:
    return Words(PLAIN[type(facts)].format(kernel=finding.kernel))


@words.register
def _lacking(facts: g.Lacking, finding: Finding) -> Words:
    subject = f"kernel {finding.kernel}" if finding.kernel else command(finding.call)
    return Words(f"{subject} cannot run on the reference: {facts.what}")


@words.register
def _unfollowable(facts: g.Unfollowable, finding: Finding) -> Words:
    return Words(f"{command(finding.call)} cannot be followed: {facts.condition}")


@words.register
def _uncaptured(facts: g.Uncaptured, _: Finding) -> Words:
    return Words(facts.note)


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names[:MOST_NAMES]) + (f" and {len(names) - MOST_NAMES:,} more" if names[MOST_NAMES:] else "")


@words.register
def _passed_through(facts: g.PassedThrough, finding: Finding) -> Words:
    subject = command(finding.call) if finding.call else facts.function
    runs = f", and runs kernel{'s' * (len(facts.kernels) > 1)} {_listed(facts.kernels)}" if facts.kernels else ""
    lost = "any memory" if facts.boundless else _listed(facts.memory) or "its result"
    return Words(
        f"{subject} belongs to an extension that clverdict passes on to the driver{runs}; not judged: {lost}",
        details=[] if facts.boundless else ["Other memory is judged, unless it is computed from that."],
    )


@words.register
def _lost_in_extension(facts: g.LostInExtension, _: Finding) -> Words:
    return Words(
        f"{facts.function} belongs to an extension that clverdict passes on to the driver; "
        "its effects are unknown, so nothing after it is judged"
    )


@words.register
def _waits_for_host(facts: g.WaitsForHost, finding: Finding) -> Words:
    return Words(
        f"kernel {finding.kernel} does not end on its own, and may wait for the host through {_listed(facts.memory)}",
        details=["The reference runs a launch while the host stands still. Under `check`, this one fails."],
    )


@words.register
def _unknown_binary(facts: g.UnknownBinary, _: Finding) -> Words:
    return Words(
        f"the application loads a binary from {facts.path}, and clverdict has not seen its source",
        details=["If that file is a cache of compiled kernels, delete it and run again."],
    )


@words.register
def _binary_set_aside(facts: g.BinarySetAside, _: Finding) -> Words:
    return Words(f"{facts.path} held a binary that only the reference can load, so it is now {facts.renamed}")


@words.register
def _user_event_never_set(facts: g.UserEventNeverSet, finding: Finding) -> Words:
    return Words(f"{command(finding.call)} waited {facts.seconds:g} s (--timeout) for a user event that nothing sets")


@words.register
def _endless(facts: g.Endless, finding: Finding) -> Words:
    return Words(
        f"kernel {finding.kernel} has a work-group that does not end within {facts.seconds:g} s (--timeout), "
        "so it and its later launches were stopped"
    )


@words.register
def _over_budget(facts: g.OverBudget, finding: Finding) -> Words:
    left = finding.commands
    launches = "1 launch" if len(left) == 1 else f"{len(left):,} launches"
    return Words(f"the budget left out {launches}, between commands {min(left)} and {max(left)}")


@words.register
def _beyond_quota(facts: g.BeyondQuota, _: Finding) -> Words:
    first = "the first launch" if facts.launches == 1 else f"the first {facts.launches:,} launches"
    fate = "was left out" if facts.is_skipped else "ran unchecked"
    return Words(f"a launch {fate}, since --launches asks only for {first} of each kernel")


@words.register
def _shortage(facts: g.Shortage, finding: Finding) -> Words:
    return Words(f"{command(finding.call)} returns {status_name(facts.status)}, so earlier commands may not have run")


@words.register
def _uncertain_fault(facts: g.UncertainFault, finding: Finding) -> Words:
    return Words(
        f"kernel {finding.kernel} breaks the rule {facts.breaks} on the reference, but on inputs that may not be those "
        "that it gets on a driver"
    )


@words.register
def _process_lost(facts: g.ProcessLost, finding: Finding) -> Words:
    how = "did not finish" if facts.status is None else ending(facts.status)
    where = f" in {command(finding.call)}" if finding.call else ""
    return Words(f"{'a replay' if facts.replayed else 'a process'} {how}{where}, so the rest of it was not judged")


@words.register
def _replay_refused(facts: g.ReplayRefused, finding: Finding) -> Words:
    answer = status_name(facts.status) if facts.status else "NULL"
    why = facts.condition or "the rest cannot be replayed on it"
    return Words(f"this device answers {command(finding.call)} with {answer}: {why}")


@words.register
def _no_calls(facts: g.NoCalls, _: Finding) -> Words:
    return Words(
        "the application made no OpenCL call through clverdict",
        details=[WAYS_PAST_ON_WINDOWS if system.NAME == "windows" else WAYS_PAST],
    )


@words.register
def _no_work(facts: g.NoWork, _: Finding) -> Words:
    wanted = " or ".join(one.name for one in DeviceType if one != DeviceType.ALL and one & facts.missing_type)
    why = f"It asked for a device of the type {wanted}, and there is none." if wanted else ""
    advice = ["`run --as-gpu` and `record --as-gpu` show it a CPU device as a GPU."] if facts.may_pose else []
    return Words(
        "the application launched no kernel and transferred no data, so there was nothing to judge",
        details=[why or "It may have passed over the device: many applications use only a GPU.", *advice],
    )


@words.register
def _no_such_kernel(facts: g.NoSuchKernel, _: Finding) -> Words:
    names = get_close_matches(facts.pattern, facts.launched, MOST_NAMES, 0)
    listed = f"It launched {counted(len(facts.launched), 'kernel')}: {', '.join(names)}"
    return Words(
        f"no kernel that was launched matches `{facts.pattern}` (--kernel)",
        details=[listed + (", ..." if len(names) < len(facts.launched) else ".")] if names else [],
    )


@words.register
def _own_failure(facts: g.OwnFailure, _: Finding) -> Words:
    message = "clverdict itself failed, and this process has lost its platform; please report it"
    return Words(message, details=facts.traceback.splitlines())


@words.register
def _bad_generated_program(facts: g.BadGeneratedProgram, _: Finding) -> Words:
    return Words(f"a generated program is wrong, which is a bug of clverdict: {facts.objection}")


@words.register
def _no_test_ran(facts: g.NoTestRan, _: Finding) -> Words:
    if not facts.families:
        return Words("no test could run")
    return Words(f"for want of time, or since they could not be judged, tests are missing: {', '.join(facts.families)}")


@words.register
def _unconfirmed(facts: g.Unconfirmed, _: Finding) -> Words:
    return Words(f"tests of {', '.join(facts.features)} failed, but not again, or when no time was left to prove it")


@words.register
def _nothing_known(facts: g.NothingKnown, _: Finding) -> Words:
    what = ", ".join(facts.features) or "this driver; `clverdict probe --add-to` finds out"
    return Words(f"nothing is known of {what}")


@words.register
def _app_failed(facts: g.AppFailed, _: Finding) -> Words:
    details = [f"Its last call that failed: {facts.declined}"] if facts.declined else []
    return Words(f"the application {ending(facts.status)}", details=details)
