// Running totals within each work-group. It has a bug that many drivers hide.
kernel void prefix_sum(global const int *in, global int *out, local int *totals) {
    size_t me = get_local_id(0);
    totals[me] = in[get_global_id(0)];
    for (size_t step = 1; step < get_local_size(0); step *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int left = me >= step ? totals[me - step] : 0;
        totals[me] += left;
    }
    out[get_global_id(0)] = totals[me];
}
