"""Drives the reference in this process, so that a test can afford thousands of launches."""

import itertools

import numpy as np

from clverdict.api import calls as c
from clverdict.api.constants import DeviceInfo, MemFlag, MemType, Order
from clverdict.api.parameters import Data
from clverdict.reference.executor import Observer
from clverdict.reference.launch import launcher
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.platform import Platform
from clverdict.reference.profile import DEVICE_ID, own_device
from clverdict.report.words import worded

HOST_ADDRESS = 1 << 28


class Rig(Observer):
    """`tier` is `fast` (as users run it), `optimised` or `gangs` (as their long launches run), `full` or `judge`."""

    def __init__(self, source, options="-cl-std=CL3.0", tier="fast", sub_group_size=32, info=None, learns=False):
        """`info` replaces answers of the device."""
        self.p, self.tier, self._numbers = Platform(Limits(600), live=True, observer=self), tier, itertools.count(100)
        self._learns = learns
        device = own_device(64)
        device.info[DeviceInfo.PREFERRED_WORK_GROUP_SIZE_MULTIPLE] = sub_group_size.to_bytes(8, "little")
        device.info.update(info or {})
        self.p.objects.add_device(device)
        self.context = self.call(c.CreateContext(None, [DEVICE_ID], 0))
        self.queue = self.call(c.CreateCommandQueue(self.context, DEVICE_ID, 0))
        self.program = self.call(c.CreateProgramWithSource(self.context, Data(source.encode())))
        try:
            self.call(c.BuildProgram(self.program, [DEVICE_ID], options.encode(), 0))
        except Exception as refusal:
            raise AssertionError(self.p.objects.live[self.program].builds[DEVICE_ID].log) from refusal

    def call(self, call):
        call.number = next(self._numbers)
        self.p.perform(call)
        return call.number

    def image(self, pixels, channel, kind=MemType.IMAGE2D):
        """An RGBA image from an array of rows, or of layers of rows."""
        *layers, height, width, _ = pixels.shape
        shape, content = [int(kind), width, height, 0, sum(layers), 0, 0, 0, 0, 0], Data(pixels.tobytes(), HOST_ADDRESS)
        flags = int(MemFlag.READ_WRITE | MemFlag.COPY_HOST_PTR)
        return self.call(c.CreateImage(self.context, flags, [int(Order.RGBA), int(channel)], shape, content))

    def manner_of(self, command, request, values):
        if not self._learns:  # or the fast tier would sit out the launches after a faulty one
            self.p.executor.launcher.planner.lessons.clear()
        return launcher.Manner(least=self.tier) if self.tier in ("optimised", "gangs") else launcher.Manner(self.tier)

    def launched(self, command, request, execution):
        self.prepared = execution and execution.prepared

    def run(self, name, arguments, size, local=None):
        """Returns the findings. An array is a buffer, and is read back in place; a masked one starts unwritten."""
        kernel, buffers = self.call(c.CreateKernel(self.program, name.encode())), []
        for index, one in enumerate(arguments):
            if isinstance(one, int):  # an image that the test has made
                self.call(c.SetKernelArg(kernel, index, 8, one))
                continue
            if not isinstance(one, np.ndarray):
                self.call(c.SetKernelArg(kernel, index, one.nbytes, one.tobytes()))
                continue
            unwritten = np.ma.isMaskedArray(one)
            content = Data(None, 0) if unwritten else Data(one.tobytes(), HOST_ADDRESS)
            flags = MemFlag.READ_WRITE | (0 if unwritten else MemFlag.COPY_HOST_PTR)
            mem = self.call(c.CreateBuffer(self.context, int(flags), one.nbytes, content))
            self.call(c.SetKernelArg(kernel, index, 8, mem))
            buffers.append((mem, np.ma.getdata(one)))
        size, local = (sizes if isinstance(sizes, list) else sizes and [sizes] for sizes in (size, local))
        self.call(c.EnqueueNDRangeKernel(self.queue, kernel, len(size), None, size, local))
        storages = [self.p.objects.live[mem].storage for mem, _ in buffers]
        self.contents = [storage.contents(storage.whole) for storage in storages]
        for mem, array in buffers:
            self.call(c.EnqueueReadBuffer(self.queue, mem, 1, 0, array.nbytes, Data(None, HOST_ADDRESS)))
            self.p.schedule.see(self.p.schedule.awaited.pop())
            array.flat = np.frombuffer(bytes(self.p.objects.live[mem].storage.data), array.dtype)
            self.call(c.ReleaseMemObject(mem))
        return [worded(finding) for finding in self.p.findings.take()]
