"""Is it my OpenCL bug or the driver's?"""

__version__ = "0.1.0"
