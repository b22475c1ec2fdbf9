"""The OpenCL API as one declarative table. The native code and the codec both come from it."""
