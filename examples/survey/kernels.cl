/* Kernels of the thermal survey. Frames are stored row by row. */

#define GROUP 64
#define BINS 16

/* Turns the sensor's counts into degrees, with a gain and an offset for each column. */
kernel void calibrate(global const ushort *counts, global const float *gain, global const float *offset,
                      global float *degrees, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height)
        return;
    degrees[y * width + x] = counts[y * width + x] * gain[x] + offset[x];
}

static int within(int value, int size)
{
    return value < 0 ? 0 : value > size ? size : value;
}

static float pixel(global const float *frame, int x, int y, int width, int height)
{
    return frame[within(y, height) * width + within(x, width)];
}

/* A 3 x 3 binomial filter, which repeats the border. */
kernel void smooth(global const float *frame, global float *smoothed, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height)
        return;
    float sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            sum += (2 - abs(dx)) * (2 - abs(dy)) * pixel(frame, x + dx, y + dy, width, height);
    smoothed[y * width + x] = sum / 16;
}

/* One work-group finds the hottest pixel of one row. */
kernel void row_peaks(global const float *frame, global float *peaks, int width)
{
    local float best[GROUP];
    int lane = get_local_id(0), row = get_group_id(0);
    float own = -INFINITY;
    for (int x = lane; x < width; x += GROUP)
        own = fmax(own, frame[row * width + x]);
    best[lane] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        if (lane < reach)
            best[lane] = fmax(best[lane], best[lane + reach]);
    }
    if (lane == 0)
        peaks[row] = best[0];
}

/* Counts the pixels in each band of temperature. */
kernel void bands(global const float *frame, global uint *totals, float lowest, float step, int count)
{
    local uint partial[BINS];
    int lane = get_local_id(0), i = get_global_id(0);
    if (lane < BINS)
        partial[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < count)
        atomic_inc(&partial[clamp((int)((frame[i] - lowest) / step), 0, BINS - 1)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < BINS)
        atomic_add(&totals[lane], partial[lane]);
}

/* Marks the pixels that are much warmer than their running mean, and moves that mean on. */
kernel void alarms(global const float *frame, global float *mean, global uchar *marks, float margin, int count)
{
    int i = get_global_id(0);
    if (i >= count)
        return;
    marks[i] = frame[i] > mean[i] + margin;
    mean[i] += 0.25f * (frame[i] - mean[i]);
}
