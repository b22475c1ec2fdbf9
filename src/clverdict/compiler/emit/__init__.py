"""Writes a flat kernel out as LLVM IR with its checks inline. Optimisation comes after, so it can hide nothing."""
