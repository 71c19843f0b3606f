from autograder import kernels


def top_k(logits, tokens, k):
    rows, vocabulary = logits.shape
    # BEGIN SOLUTION
    kernels.top_k_kernel((rows,), (1024,), (logits, tokens, vocabulary, k))
    # END SOLUTION
