/* How much of the application's memory a pointer covers. The `extent` of each parameter in the table uses these. */
#pragma once
#include "calls.h"

/* A transfer larger than its object is invalid, and its host memory may be smaller than it claims. */
Extent within(void *mem, Extent e);
/* Nothing, unless these flags make an object from host memory. */
Extent given(Word flags, Extent e);
Extent outside_svm(void *address, size_t size);
Extent rectangle(const size_t *origin, const size_t *region, size_t row_pitch, size_t slice_pitch);
Extent pixels(void *mem, const size_t *region, size_t row_pitch, size_t slice_pitch);
Extent planes(const Format *format, size_t width, size_t rows, size_t slices, size_t row_pitch, size_t slice_pitch);
Extent described(const Format *format, const Shape *shape);
Extent colour_of(void *mem);
/* In words: the scheme, and its value or its list of counts. */
Extent partition(const intptr_t *properties);
