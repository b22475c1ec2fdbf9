/* Hands a call to the real driver and records what it returned. */
#pragma once
#include "frame.h"

/* The lock is free while the driver runs. */
void forward(Frame *f);
/* A copy of 64-bit properties with the driver's objects, which the caller frees. */
Word *properties_inward(const Word *properties);
