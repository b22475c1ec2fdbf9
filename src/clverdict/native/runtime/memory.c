#include "memory.h"
#include "link.h"

Regions transfers, mappings, allocations, fine_grained, host_pointers;

Mapping *mapping_closed_by(const Call *call) {
    if (call->spec->id != EnqueueUnmapMemObject && call->spec->id != EnqueueSVMUnmap) return NULL;
    Mapping *found = NULL;
    void *address = PTR(call, host);
    EACH_OVERLAP(Mapping, m, &mappings, address, span(1))
        if (m->region.base == address && m->mem == PTR(call, mem) && (!found || !found->is_written)) found = m;
    return found;
}

bool note_fine_grained(const char *record) {
    bool any = false;
    EACH_REGION(FineGrained, shared, &fine_grained) any |= note_changes(&shared->region, &shared->hashes, record);
    return any;
}

void note_access(int loan, Word number, const void *address, const void *code) {
    char path[PATH_BYTES] = "";
    const uint8_t *module = code ? os_module(code, path) : NULL;
    begin_record("Accessed", 5);
    put_uint(number);
    put_uint((Word)loan);
    put_uint(WORD(address));
    put_text(path);
    put_uint(module ? WORD(code) - WORD(module) : 0);
    end_record();
}
