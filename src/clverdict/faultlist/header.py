"""Fault lists as one header for C and C++ programs."""

from collections.abc import Sequence

from clverdict.faultlist.model import Entry
from clverdict.faultlist.versions import PARTS

TEMPLATE = """/* Known faults of OpenCL drivers, written by `clverdict gate --header`. Include it after CL/cl.h.
 *
 *     if (clverdict_gate(device, "transfers/read-buffer") == CLVERDICT_KNOWN_BAD) use_the_workaround();
 *
 * The feature may be a family, such as "transfers", or "" for the whole device. */
#ifndef CLVERDICT_GATE_H
#define CLVERDICT_GATE_H
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef enum { CLVERDICT_UNKNOWN, CLVERDICT_TESTED_GOOD, CLVERDICT_KNOWN_BAD } clverdict_state;

/* One row for each range of versions. An entry's rows stand together, the weightiest first. */
static const struct clverdict_row {
    int entry;
    const char *feature, *platform, *vendor, *device, *os;
    unsigned address_bits, branch;
    unsigned long low[PARTS], high[PARTS];
    clverdict_state state;
} clverdict_rows[] = {
ROWS    {-1, "", "", "", "", "", 0, 0, {0}, {0}, CLVERDICT_UNKNOWN},
};

static inline int clverdict_matches(const char *pattern, const char *text) {
    if (*pattern == '*') return clverdict_matches(pattern + 1, text) || (*text && clverdict_matches(pattern, text + 1));
    if (!*pattern) return !text[strspn(text, " ")];
    if (tolower((unsigned char)*pattern) != tolower((unsigned char)*text)) return 0;
    return clverdict_matches(pattern + 1, text + 1);
}

static inline int clverdict_covers(const char *family, const char *feature) {
    size_t length = strlen(family);
    return !length || (!strncmp(family, feature, length) && (!feature[length] || feature[length] == '/'));
}

static inline int clverdict_order(const unsigned long *a, const unsigned long *b, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        if (a[i] != b[i]) return a[i] < b[i] ? -1 : 1;
    return 0;
}

static inline clverdict_state clverdict_lookup(const char *platform, const char *vendor, const char *device,
                                               const char *version, const char *os, unsigned address_bits,
                                               const char *feature) {
    unsigned long v[PARTS + 1] = {0};
    int count = 0, decided = -1, seen = -1, entries[2] = {0, 0}, good[2] = {0, 0};
    char *rest = (char *)version + strcspn(version, "0123456789");
    for (; count < PARTS && isdigit((unsigned char)*rest); rest += *rest == '.') v[count++] = strtoul(rest, &rest, 10);
    if (count == 5 && v[0] == 15 && v[3] == 64) v[3] = v[4], v[4] = 0;
    if (count == 4 && v[0] >= 20 && v[0] < 100 && v[2] >= 100 && v[2] < 200) v[0] = v[1] = 0;
    for (const struct clverdict_row *r = clverdict_rows; r->entry >= 0; r++) {
        int within = clverdict_covers(feature, r->feature);
        if (r->entry == decided || !(within || clverdict_covers(r->feature, feature))) continue;
        if (!clverdict_matches(r->platform, platform) || !clverdict_matches(r->vendor, vendor)) continue;
        if (!clverdict_matches(r->os, os) || !clverdict_matches(r->device, device + strspn(device, " "))) continue;
        if (r->address_bits && r->address_bits != address_bits) continue;
        if (r->entry != seen) entries[within]++, seen = r->entry;
        if (!count || clverdict_order(v, r->low, r->branch)) continue;
        if (clverdict_order(v, r->low, PARTS) < 0 || clverdict_order(v, r->high, PARTS) > 0) continue;
        if (r->state == CLVERDICT_KNOWN_BAD) return CLVERDICT_KNOWN_BAD;
        good[within]++, decided = r->entry;
    }
    int own = entries[1] > 0;
    return entries[own] && good[own] == entries[own] ? CLVERDICT_TESTED_GOOD : CLVERDICT_UNKNOWN;
}

#ifdef CL_DRIVER_VERSION
static inline clverdict_state clverdict_gate(cl_device_id device, const char *feature) {
    char platform_name[1024] = "", vendor[1024] = "", name[1024] = "", version[1024] = "";
    cl_platform_id platform;
#if defined(_WIN32)
    const char *os = "windows";
#elif defined(__APPLE__)
    const char *os = "macos";
#else
    const char *os = "linux";
#endif
    if (clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL)) return CLVERDICT_UNKNOWN;
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof platform_name, platform_name, NULL);
    clGetDeviceInfo(device, CL_DEVICE_VENDOR, sizeof vendor, vendor, NULL);
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof version, version, NULL);
    return clverdict_lookup(platform_name, vendor, name, version, os, 8 * sizeof(void *), feature);
}
#endif
#endif
"""


def _literal(text: str) -> str:
    return (
        '"'
        + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in text.encode())
        + '"'
    )


def write(entries: Sequence[Entry]) -> str:
    rows = []
    for index, entry in enumerate(entries):
        spans = [
            (span, state)
            for state, texts in (("KNOWN_BAD", entry.bad), ("TESTED_GOOD", entry.good))
            for span in entry.spans(texts)
        ]
        for span, state in sorted(spans, key=lambda pair: pair[0].low != pair[0].high):
            for device in entry.devices:
                texts = ", ".join(map(_literal, (entry.feature, entry.platform, entry.vendor, device, entry.os)))
                low, high = (", ".join(map(str, end)) for end in (span.low, span.high))
                rows.append(
                    f"    {{{index}, {texts}, {entry.address_bits}, {span.branch}, {{{low}}}, {{{high}}},"
                    f" CLVERDICT_{state}}},\n"
                )
    return TEMPLATE.replace("PARTS", str(PARTS)).replace("ROWS", "".join(rows))
