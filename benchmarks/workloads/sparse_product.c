/* A sparse matrix, in compressed rows of uneven length, times a vector. argv[1] multiplies the work. */
#include "case.h"

enum { ROWS = 1 << 16, MOST = 24 };
static cl_uint starts[ROWS + 1], columns[ROWS * MOST], weights[ROWS * MOST], vector[ROWS];

int main(int argc, char **argv) {
    int scale = argc > 1 ? atoi(argv[1]) : 1;
    for (int row = 0; row < ROWS; row++) starts[row + 1] = starts[row] + 1 + rand() % MOST, vector[row] = rand();
    for (cl_uint i = 0; i < starts[ROWS]; i++) columns[i] = rand() % ROWS, weights[i] = rand();
    setup();
    cl_kernel kernel = kernel_of(build("sparse_product.cl", ""), "multiply");
    cl_mem matrix[] = {buffer(CL_MEM_READ_ONLY, sizeof starts, starts), buffer(CL_MEM_READ_ONLY, sizeof columns, columns),
                       buffer(CL_MEM_READ_ONLY, sizeof weights, weights)};
    cl_mem vectors[] = {buffer(0, sizeof vector, vector), buffer(0, sizeof vector, NULL)};
    for (int i = 0; i < 3; i++) ARG(kernel, i, matrix[i]);
    for (int round = 0; round < scale; round++) {
        ARG(kernel, 3, vectors[round % 2]);
        ARG(kernel, 4, vectors[1 - round % 2]);
        launch(kernel, ROWS, 64);
    }
    fetch(vectors[1], sizeof vector, vector);
    digest("vector", vector, sizeof vector);
}
