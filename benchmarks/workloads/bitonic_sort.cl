kernel void exchange(global uint *keys, uint run, uint gap) {
    uint id = get_global_id(0), low = 2 * id - (id & (gap - 1)), high = low + gap;
    uint a = keys[low], b = keys[high];
    if ((a > b) == !(low & run)) {
        keys[low] = b;
        keys[high] = a;
    }
}
