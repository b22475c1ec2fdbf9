/* Follows what the application has lent to OpenCL, and says what each step means for the evidence of `pages.h`,
 * `watches.h` and the hashes. The shim only takes notes, and the reference decides.
 *
 * None of that makes an access fail, or alters the application's memory or a driver's, so it is harmless beside any
 * handler of signals or exceptions. */
#pragma once
#include "memory.h"

/* The call with this number hands the memory to OpenCL, or gets it from there. We or the driver may now touch it. */
void note_lent(Word number, uint8_t *base, Extent e, bool receives);
/* A read or a map has delivered. `poll` is the query that showed that, if it was no wait. */
void note_received(uint8_t *base, Extent e, Word poll);
void note_waited(void);
void note_launched(void);

void open_mapping(Region region, Object *mem, Word flags, bool blocking);
/* Before the unmap is sent, and after it has succeeded. */
void note_closing(Mapping *m);
void close_mapping(Mapping *m, Word unmap);

void add_allocation(Region region, bool is_fine_grained, bool is_usm);
/* `goes_now`: its pages are ours, and no command waits to free them. */
void remove_allocation(void *address, Word number, bool goes_now);
