from autograder import kernels


def dot_atomic(a, b, out):
    n = a.numel()
    out.zero_()
    kernels.dot_atomic_kernel(((n + 127) // 128,), (128,), (a, b, out, n))
