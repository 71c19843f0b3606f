__global__ void dot_atomic_kernel(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float product = a[i] * b[i];
    if (i == 0) out[0] = 0.0f;
    atomicAdd(out, product);
}
