"""What compiled kernels call, written in the subset of Python that `compiler.subset` compiles.

Each module is compiled in two tiers, told apart by the constant `FULL`. The fast tier only proves that nothing is
wrong, and gives up at the first doubt. The full tier finds out what is wrong.
"""
