/* Where the memory of the recorded process lies in this one. */
#pragma once
#include "calls.h"

/* What a driver has returned for a map or an allocation that was recorded at `recorded`. */
void add_moved(Word recorded, void *base, size_t size, bool is_svm);
void remove_moved(Word recorded, bool is_svm);
/* NULL unless one of those holds all of it. With a size of 0, it may be at its end. */
void *translate(Word recorded, size_t size);
/* Rewrites the aligned words that point into live SVM. `recorded` is the address of the first byte. */
void relocate(Item bytes, Word recorded);

/* The memory for a transfer or a new object, with this content in it. Its address has the recorded one's low 32 bits,
 * or in 32 bits its low 21 and its top one, since a fault may depend on them. */
void *host_memory(const Call *call, const Field *field, Word recorded, Item content);
/* After each call: notes any byte that a blocking read has changed outside its destination, and frees unused memory. */
void end_call(Word number, bool succeeded);
