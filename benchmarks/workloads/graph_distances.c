/* Shortest paths in a random graph, by relaxing every edge with atomics. argv[1] multiplies the work. */
#include "case.h"

enum { NODES = 1 << 14, DEGREE = 4, SWEEPS = 12 };
static cl_uint targets[NODES * DEGREE], distances[NODES];

int main(int argc, char **argv) {
    int scale = argc > 1 ? atoi(argv[1]) : 1;
    for (int i = 0; i < NODES * DEGREE; i++) targets[i] = rand() % NODES;
    for (int i = 1; i < NODES; i++) distances[i] = 1 << 20;
    setup();
    cl_kernel kernel = kernel_of(build("graph_distances.cl", ""), "relax");
    cl_mem edges = buffer(CL_MEM_READ_ONLY, sizeof targets, targets);
    cl_mem both[] = {buffer(0, sizeof distances, distances), buffer(0, sizeof distances, distances)};
    ARG(kernel, 0, edges);
    for (int round = 0; round < SWEEPS * scale; round++) {
        ARG(kernel, 1, both[round % 2]);
        ARG(kernel, 2, both[1 - round % 2]);
        launch(kernel, NODES, 128);
    }
    fetch(both[0], sizeof distances, distances);
    digest("distances", distances, sizeof distances);
}
