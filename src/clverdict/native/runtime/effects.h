/* Keeps our objects and regions in step with the calls. */
#pragma once
#include "frame.h"

/* Before the call is sent: finds the memory that a map gives, and with the reference allocates what a call returns. */
void prepare_memory(Frame *f);
/* After the reference has refused the call. */
void unprepare_memory(Frame *f);
/* After any call. `made` becomes our object. */
void take_effect(Frame *f);
