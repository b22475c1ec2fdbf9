kernel void relax(global const uint *targets, global const uint *old, global uint *next) {
    uint node = get_global_id(0), own = old[node];
    atomic_min(&next[node], own);
    for (uint edge = 4 * node; edge < 4 * node + 4; edge++) atomic_min(&next[targets[edge]], own + 1 + edge % 7);
}
