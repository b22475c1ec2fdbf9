/* Who makes a call, and from where. */
#pragma once
#include "frame.h"

/* Tells of the next call's thread and circumstances, unless all is as it was for the last. */
void note_caller(bool contended, bool unannounced);
/* A stack costs microseconds, so a recording keeps only those of some early calls. Says whether this is one. */
bool deserves_site(const Frame *f);
/* Without the lock, since it may take Python's. */
void send_site(Word number);
