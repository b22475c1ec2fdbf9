/* What the Windows modules share. Include it first. */
#pragma once
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#include <winternl.h>

#include "os.h"

typedef struct {
    wchar_t text[PATH_BYTES];
} Wide;

/* Empty if it does not fit. */
Wide widened(const char *text);
#define WIDE(text_in_utf8) (widened(text_in_utf8).text)
void narrow(const wchar_t *text, char path[PATH_BYTES]);
/* Of any length. It lasts. */
char *narrow_copy(const wchar_t *text);

/* The address of what a loaded module exports under this name, or NULL. It takes no lock and follows no forwarder. */
void *exported(HMODULE module, const char *name);
/* The module's imports, one descriptor for each library. They end with one that has no `Name`. */
const IMAGE_IMPORT_DESCRIPTOR *imports_of(HMODULE module);
static inline void *in_module(HMODULE module, DWORD offset) { return (uint8_t *)module + offset; }
