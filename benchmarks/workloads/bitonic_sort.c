/* A bitonic sort, in place, with one launch for each step. argv[1] multiplies the work. */
#include "case.h"

enum { N = 1 << 14 };
static cl_uint keys[N], seed;

int main(int argc, char **argv) {
    int scale = argc > 1 ? atoi(argv[1]) : 1;
    setup();
    cl_kernel kernel = kernel_of(build("bitonic_sort.cl", ""), "exchange");
    cl_mem mem = buffer(0, sizeof keys, NULL);
    ARG(kernel, 0, mem);
    for (int round = 0; round < scale; round++) {
        for (int i = 0; i < N; i++) keys[i] = rand_r(&seed);
        OK(clEnqueueWriteBuffer(queue, mem, CL_TRUE, 0, sizeof keys, keys, 0, NULL, NULL));
        for (cl_uint run = 2; run <= N; run *= 2)
            for (cl_uint gap = run / 2; gap; gap /= 2) {
                ARG(kernel, 1, run);
                ARG(kernel, 2, gap);
                launch(kernel, N / 2, 128);
            }
    }
    fetch(mem, sizeof keys, keys);
    digest("keys", keys, sizeof keys);
}
