/* For the generated `exports`. */
#pragma once
#include "calls.h"
#include "exports.h"

/* These return 0 and give the object whose table takes the call, or return the error. `kind` is the object's. */
int32_t by_handle(void *handle, int kind, void **object);
int32_t by_list(uint32_t count, void **handles, int kind, void **object);
/* For OpenGL's functions, which the reference lacks. */
int32_t by_drivers_handle(void *handle, int kind, void **object);
/* The first platform stands for NULL, which the specification leaves to the implementation. */
int32_t by_platform(void **platform, void **object);
int32_t by_any_platform(void **object);
/* For a function that returns no status. */
void *refuse(int32_t status, int32_t *errcode);

int32_t CL_CALL clGetPlatformIDs(uint32_t room, void **platforms, uint32_t *count);
int32_t CL_CALL clUnloadCompiler(void);
void *CL_CALL clGetExtensionFunctionAddress(const char *name);
void *CL_CALL clGetExtensionFunctionAddressForPlatform(void *platform, const char *name);
