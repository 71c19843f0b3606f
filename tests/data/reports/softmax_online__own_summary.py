from autograder import kernels


def softmax_online(x, out):
    rows, cols = x.shape
    threads = 1024
    kernels.softmax_online_kernel((rows,), (threads,), (x, out, cols))
