"""Surveys a few frames of a thermal camera for hot spots.

python survey.py
"""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

WIDTH, HEIGHT, FRAMES = 160, 120, 3
GROUP, BINS = 64, 16
LOWEST, STEP, MARGIN, AMBIENT = 10.0, 5.0, 8.0, 21.0


def rounded_up(count, multiple):
    return -(-count // multiple) * multiple


def camera():
    """Stands in for the sensor: a warm wall, noise, and a hot pipe that comes into view."""
    random = np.random.default_rng(7)
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    for number in range(FRAMES):
        pipe = 900 * number * np.exp(-((x - 110) ** 2 + (y - 45) ** 2) / 90)
        yield (1000 + y + pipe + random.integers(0, 20, (HEIGHT, WIDTH))).astype(np.uint16)


def calibration():
    columns = np.arange(WIDTH)
    return (0.02 + 0.0001 * np.sin(columns)).astype(np.float32), (0.1 * np.cos(columns)).astype(np.float32)


class Survey:
    def __init__(self):
        self.context = cl.create_some_context(interactive=False)
        self.queue = cl.CommandQueue(self.context)
        program = cl.Program(self.context, Path(__file__).with_name("kernels.cl").read_text()).build()
        self.kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
        pixels = WIDTH * HEIGHT
        self.gain, self.offset = map(self.holding, calibration())
        self.counts = self.room(2 * pixels)
        self.degrees = self.room(4 * pixels)
        self.smoothed = self.room(4 * pixels)
        self.mean = self.holding(np.full(pixels, AMBIENT, np.float32))
        self.marks = self.room(pixels)
        self.peaks = self.room(4 * HEIGHT)
        self.totals = self.room(4 * BINS)

    def room(self, size):
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)

    def holding(self, array):
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def fetch(self, buffer, count, kind):
        array = np.empty(count, kind)
        cl.enqueue_copy(self.queue, array, buffer)
        return array

    def launch(self, name, size, group, *arguments):
        self.kernels[name](self.queue, size, group, *arguments)

    def prepare(self, counts):
        plane, sizes = (rounded_up(WIDTH, 16), rounded_up(HEIGHT, 16)), (np.int32(WIDTH), np.int32(HEIGHT))
        cl.enqueue_copy(self.queue, self.counts, counts)
        self.launch("calibrate", plane, (16, 16), self.counts, self.gain, self.offset, self.degrees, *sizes)
        self.launch("smooth", plane, (16, 16), self.degrees, self.smoothed, *sizes)

    def measure(self):
        line, pixels = (rounded_up(WIDTH * HEIGHT, GROUP),), np.int32(WIDTH * HEIGHT)
        self.launch("row_peaks", (HEIGHT * GROUP,), (GROUP,), self.smoothed, self.peaks, np.int32(WIDTH))
        self.launch("bands", line, (GROUP,), self.smoothed, self.totals, np.float32(LOWEST), np.float32(STEP), pixels)
        self.launch("alarms", line, (GROUP,), self.smoothed, self.mean, self.marks, np.float32(MARGIN), pixels)

    def frame(self, counts):
        self.prepare(counts)
        self.measure()
        return self.fetch(self.peaks, HEIGHT, np.float32), self.fetch(self.marks, WIDTH * HEIGHT, np.uint8)

    def bands(self):
        """Of all frames so far."""
        return self.fetch(self.totals, BINS, np.uint32)


def main():
    survey = Survey()
    for number, counts in enumerate(camera()):
        peaks, marks = survey.frame(counts)
        print(f"frame {number}: {peaks.max():.1f} degrees in row {peaks.argmax()}, {marks.sum()} pixels in alarm")
    for band, count in enumerate(survey.bands()):
        if count:
            print(f"from {LOWEST + band * STEP:4.0f} degrees: {count} pixels")
    return 0


if __name__ == "__main__":
    sys.exit(main())
