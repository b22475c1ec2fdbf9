/* Writes, changes and reads one buffer of argv[1] MiB. */
#include "case.h"

int main(int argc, char **argv) {
    size_t count = (size_t)(argc > 1 ? atoi(argv[1]) : 1) << 18;
    cl_uint *words = malloc(4 * count);
    for (size_t i = 0; i < count; i++) words[i] = i * i * 2654435761u >> 7;
    setup();
    cl_kernel kernel = kernel_of(build("big_buffer.cl", ""), "increment");
    cl_mem mem = buffer(0, 4 * count, words);
    ARG(kernel, 0, mem);
    launch(kernel, count, 256);
    fetch(mem, 4 * count, words);
    digest("tail", words + count - 1024, 4096);
}
