/* Starts the runtime, and answers the calls that take no object. */
#pragma once
#include "os.h"

/* Once, after `read_settings`: loads the drivers and joins the session. `loader` is the ICD loader's path, and lasts.
 */
void start_platforms(const char *loader);
int32_t list_platforms(uint32_t room, void **platforms, uint32_t *count);
/* clGetExtensionFunctionAddress. */
void *CL_CALL function_named(const char *name);
/* What `function_named` gives for clIcdGetPlatformIDsKHR, where a loader stands before the shim. */
extern void *lister_for_loaders;
