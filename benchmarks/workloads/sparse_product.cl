kernel void multiply(global const uint *starts, global const uint *columns, global const uint *weights,
                     global const uint *x, global uint *y) {
    size_t row = get_global_id(0);
    uint sum = 1;
    for (uint i = starts[row]; i < starts[row + 1]; i++) sum += weights[i] * x[columns[i]];
    y[row] = sum;
}
