/* Collects the files that a build includes, so that a trace can be built anywhere.
 *
 * It follows the includes that are spelt out, and ignores conditions. It cannot expand macros: what it does not find is
 * named as missing, and `drivers/includes.py` then asks a preprocessor where it has one. */
#pragma once
#include "objects.h"

/* Keeps a new program's source, if that may include files. */
void keep_source(Object *program, const Call *call);
/* Before a build or a compilation. */
void send_includes(const Call *call);
