/* One call from start to end. */
#pragma once
#include "frame.h"

extern Word next_number;

/* Returns what the C function returns. `substitute` is NULL as a rule. */
Word perform(Call *call, const Substitute *substitute);
