/* With the reference, mappings and SVM lie in pages of our own. Those are kept *fresh*, which is untouched, while the
 * application may not use them, and the system says whether they still are. That covers every byte, thread and system
 * call. */
#pragma once
#include "memory.h"

/* It ends as near the end of a page as its alignment allows, with spare pages on both sides. */
uint8_t *allocate_mapping(size_t size);
void free_mapping(uint8_t *base, size_t size);
void *allocate_svm(size_t size);

/* Never true where the pages have been touched; always where the system cannot tell, and then none is ever reported. */
bool are_fresh(const Region *r);
/* Ends the watch on pages that were fresh. If they are no longer, it notes the access and says so. */
bool check_fresh(const Region *r, bool *is_fresh, int loan);
/* Notes any access next to a mapping of ours. */
void check_surroundings(const Mapping *m);
/* Keeps a closed mapping or freed SVM fresh for a while. `number` is the call that ended it. */
void enter_quarantine(const Region *gone, int loan, Word number);
void check_all_pages(void);
/* After a fork, what pages say belongs to the parent. */
void forget_pages(void);
