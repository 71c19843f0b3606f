constexpr int THREADS = 1024;  // one block for each row: the launcher must agree

struct Summary {
    float max;  // of a piece of the row
    float sum;  // of exp(x - max) over that piece
};

__device__ Summary merge(Summary a, Summary b) {
    float top = fmaxf(a.max, b.max);
    if (top == -INFINITY) return {top, 0.0f};
    return {top, a.sum * expf(a.max - top) + b.sum * expf(b.max - top)};
}

__global__ void softmax_online_kernel(const float* __restrict__ x, float* __restrict__ out, int cols) {
    const float* x_row = x + (size_t)blockIdx.x * cols;
    float* out_row = out + (size_t)blockIdx.x * cols;
    __shared__ Summary pieces[THREADS];
    int t = threadIdx.x;
    Summary mine = {-INFINITY, 0.0f};
    #pragma unroll 4
    for (int j = t; j < cols; j += THREADS) mine = merge(mine, Summary{x_row[j], 1.0f});
    pieces[t] = mine;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half /= 2) {
        if (t < half) pieces[t] = merge(pieces[t], pieces[t + half]);
        __syncthreads();
    }
    Summary all = pieces[t];
    #pragma unroll 4
    for (int j = t; j < cols; j += THREADS) out_row[j] = expf(x_row[j] - all.max) / all.sum;
}
