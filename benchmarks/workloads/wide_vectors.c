/* Saturating arithmetic, shuffles and conversions on vectors of 16. argv[1] multiplies the work. */
#include "case.h"

enum { N = 1 << 17 };
static uint8_t bytes[N * 16];

int main(int argc, char **argv) {
    int scale = argc > 1 ? atoi(argv[1]) : 1;
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = rand();
    setup();
    cl_kernel kernel = kernel_of(build("wide_vectors.cl", ""), "stir");
    cl_mem both[] = {buffer(0, sizeof bytes, bytes), buffer(0, sizeof bytes, NULL)};
    for (int round = 0; round < scale; round++) {
        ARG(kernel, 0, both[round % 2]);
        ARG(kernel, 1, both[1 - round % 2]);
        launch(kernel, N, 64);
    }
    fetch(both[1], sizeof bytes, bytes);
    digest("bytes", bytes, sizeof bytes);
}
