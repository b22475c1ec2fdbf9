/* The functions of `OpenCL.dll`, which the shim has too. They treat a NULL object as Khronos's loader does, and
 * otherwise call through the object's table. `generate.py` writes most of them. */
#pragma once
#include "os.h"

/* It ends with one that has no name. */
typedef struct {
    const char *name;
    void *function;
} Export;
extern const Export exports[];
