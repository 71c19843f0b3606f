__global__ void brighten_kernel(float* pixels, float gain, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;  // which pixel is mine?
    if (i < n) pixels[i] = fminf(gain * pixels[i], 1.0f);
}
