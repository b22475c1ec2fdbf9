/* Particles in an array of structs, moved by helper functions. argv[1] multiplies the work. */
#include "case.h"

enum { N = 1 << 15 };
static struct { cl_int position[3], velocity[3]; cl_uint seed; cl_ushort bounces; cl_uchar kind, alive; } particles[N];

int main(int argc, char **argv) {
    int scale = argc > 1 ? atoi(argv[1]) : 1;
    for (int i = 0; i < N; i++) particles[i].seed = rand(), particles[i].kind = i % 3, particles[i].alive = i % 9 > 0;
    setup();
    cl_kernel kernel = kernel_of(build("struct_particles.cl", ""), "advance");
    cl_mem mem = buffer(0, sizeof particles, particles);
    ARG(kernel, 0, mem);
    for (int round = 0; round < scale; round++) launch(kernel, N, 64);
    fetch(mem, sizeof particles, particles);
    digest("particles", particles, sizeof particles);
}
