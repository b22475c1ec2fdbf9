/* What the application is told: our objects in place of the driver's or the reference's, and two changes of ours. */
#pragma once
#include "frame.h"

void answer_outward(uint32_t name, void **words, size_t size);
/* For a list of results, where they are objects. */
void results_outward(const Frame *f, void **list, size_t count);

/* What follows the driver's answer to this query for a text; empty as a rule. For versions, `drivers/binaries` says
 * why. An application may remember by its name that a device is no use, or that it is. */
const char *suffix_of(const Call *call);
int32_t answer_with_suffix(const Call *inward, const char *suffix);

/* For --as-gpu. The trace keeps the true type, and a request for a CPU still finds the device. */
void let_cpus_match(Call *inward);
void show_as_gpu(const Call *answered);
