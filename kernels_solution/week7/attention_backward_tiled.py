import numpy as np


def attention_backward_tiled(q, tiles, last, out, lse, d_out, store):
    scale = q.shape[1] ** -0.5
    # BEGIN SOLUTION
    delta = (d_out * out).sum(axis=1)
    dq = np.zeros_like(q)
    for first, k, v in tiles:
        keys = first + np.arange(len(k))
        scores = np.where(keys <= last[:, None], q @ k.T * scale, -np.inf)
        weights = np.exp(scores - lse[:, None])
        d_scores = weights * (d_out @ v.T - delta[:, None])
        dq += d_scores @ k * scale
        store(first, d_scores.T @ q * scale, weights.T @ d_out)
    return dq
    # END SOLUTION
