/* Builds the file argv[1] with the options argv[2], and runs its kernel `k` on a buffer of 16 ints. */
#include "case.h"

int main(int argc, char **argv) {
    cl_int values[16] = {0};
    setup();
    cl_kernel kernel = kernel_of(build(argv[1], argv[2]), "k");
    cl_mem mem = buffer(CL_MEM_READ_WRITE, sizeof values, values);
    ARG(kernel, 0, mem);
    launch(kernel, 16, 16);
    fetch(mem, sizeof values, values);
    printf("%d\n", values[15]);
    return 0;
}
