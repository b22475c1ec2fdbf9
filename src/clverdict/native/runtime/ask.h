/* Hands a call to the reference, and applies its `Reply`. */
#pragma once
#include "frame.h"

/* After the call has been sent. The lock is free while it has to wait for another thread. */
void ask(Frame *f);
