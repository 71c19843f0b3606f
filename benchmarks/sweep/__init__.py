"""Time the top rungs beside other libraries' kernels, over many shapes of random values."""
