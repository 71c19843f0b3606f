"""Textbook kernels that several test files use."""

VECTOR_ADD = """
__global__ void k(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[i] + b[i];
}"""

DOT_ATOMIC = """
__global__ void k(const float* a, const float* b, float* out, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(out, a[i] * b[i]);
}"""

DOT_REDUCTION = """
__global__ void k(const float* a, const float* b, float* out, int n) {
    __shared__ float partial[256];
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += a[i] * b[i];
    partial[threadIdx.x] = sum;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step /= 2) {
        if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
        __syncthreads(); // each step
    }
    if (threadIdx.x == 0) atomicAdd(out, partial[0]);
}"""

TRANSPOSE = """
__global__ void k(const float* in, float* out, int rows, int cols) {
    __shared__ float tile[32][32 + PAD];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    if (x < cols && y < rows) tile[threadIdx.y][threadIdx.x] = in[y * cols + x];
    __syncthreads();
    x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
    if (x < rows && y < cols) out[y * rows + x] = tile[threadIdx.x][threadIdx.y];
}"""

GEMM_NAIVE = """
__global__ void k(const float* a, const float* b, float* c, int m, int n, int depth) {
    int col = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
    if (row >= m || col >= n) return;
    float sum = 0;
    for (int i = 0; i < depth; i++) sum += a[row * depth + i] * b[i * n + col];
    c[row * n + col] = sum;
}"""

GEMM_TILED = """
__global__ void k(const float* a, const float* b, float* c, int m, int n, int depth) {
    __shared__ float a_tile[16][16], b_tile[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, col = blockIdx.x * 16 + tx, row = blockIdx.y * 16 + ty;
    float sum = 0;
    for (int start = 0; start < depth; start += 16) {
        a_tile[ty][tx] = row < m && start + tx < depth ? a[row * depth + start + tx] : 0;
        b_tile[ty][tx] = col < n && start + ty < depth ? b[(start + ty) * n + col] : 0;
        __syncthreads();
        for (int i = 0; i < 16; i++) sum += a_tile[ty][i] * b_tile[i][tx];
        __syncthreads(); // before refilling
    }
    if (row < m && col < n) c[row * n + col] = sum;
}"""

GEMM_REGISTERS = """
__global__ void k(const float* a, const float* b, float* c, int m, int n, int depth) {
    __shared__ __align__(16) float a_tile[8][64], b_tile[8][64];
    int tx = threadIdx.x, ty = threadIdx.y, top = blockIdx.y * 64, left = blockIdx.x * 64;
    float sums[4][4] = {};
    for (int start = 0; start < depth; start += 8) {
        for (int i = ty * 16 + tx; i < 512; i += 256) {
            a_tile[i % 8][i / 8] = top + i / 8 < m && start + i % 8 < depth
                ? a[(top + i / 8) * depth + start + i % 8] : 0;
            b_tile[i / 64][i % 64] = start + i / 64 < depth && left + i % 64 < n
                ? b[(start + i / 64) * n + left + i % 64] : 0;
        }
        __syncthreads();
        for (int i = 0; i < 8; i++) {
            float4 x = *(float4*)&a_tile[i][ty * 4], y = *(float4*)&b_tile[i][tx * 4];
            float xs[] = {x.x, x.y, x.z, x.w}, ys[] = {y.x, y.y, y.z, y.w};
            for (int r = 0; r < 4; r++) for (int s = 0; s < 4; s++) sums[r][s] += xs[r] * ys[s];
        }
        __syncthreads();
    }
    for (int r = 0; r < 4; r++) for (int s = 0; s < 4; s++)
        if (top + ty * 4 + r < m && left + tx * 4 + s < n) c[(top + ty * 4 + r) * n + left + tx * 4 + s] = sums[r][s];
}"""


def transpose(pad):
    return TRANSPOSE.replace("PAD", str(pad))
