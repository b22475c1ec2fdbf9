/* Turns a call into a message. */
#pragma once
#include "frame.h"

/* It also fills in the frame's `shape` and `posted`, and the host memory that the arguments name. */
void send_call(Frame *f);

/* A call is posted if the reference has vouched for its shape. */
void vouch_for(Word shape);
void forget_shapes(void);

/* All that a program is made from, as one text. NULL if a part is missing; otherwise the caller frees it. */
char *joined_source(const Call *call, size_t *size);
