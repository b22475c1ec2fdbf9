/* A 3 x 3 blur from one RGBA image into another, through a clamping sampler. argv[1] multiplies the work. */
#include "case.h"

enum { SIDE = 384 };
static uint8_t pixels[SIDE * SIDE * 4];

int main(int argc, char **argv) {
    int scale = argc > 1 ? atoi(argv[1]) : 1;
    for (size_t i = 0; i < sizeof pixels; i++) pixels[i] = i * i >> 5;
    setup();
    cl_kernel kernel = kernel_of(build("image_blur.cl", ""), "blur");
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, SIDE, SIDE};
    cl_mem images[2];
    for (int i = 0; i < 2; i++) images[i] = clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &shape, pixels, NULL);
    for (int round = 0; round < scale; round++) {
        ARG(kernel, 0, images[round % 2]);
        ARG(kernel, 1, images[1 - round % 2]);
        OK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){SIDE, SIDE}, (size_t[]){16, 16}, 0, NULL, NULL));
    }
    OK(clEnqueueReadImage(queue, images[1], CL_TRUE, (size_t[3]){0}, (size_t[]){SIDE, SIDE, 1}, 0, 0, pixels, 0, NULL, NULL));
    digest("image", pixels, sizeof pixels);
}
