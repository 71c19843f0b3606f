using Key = unsigned long long;

// A larger key is a better token: a larger logit or, of equal logits, a lower token.
__device__ Key key_of(float logit, int token) {
    unsigned bits = __float_as_uint(logit);
    unsigned ordered = bits >> 31 ? ~bits : bits | 0x80000000;
    return Key(ordered) << 32 | unsigned(~token);
}

__device__ int token_of(Key key) { return ~unsigned(key); }

__global__ void top_k_kernel(const float* logits, int* tokens, int vocabulary, int k) {
    // BEGIN SOLUTION
    constexpr int BINS = 256, MOST_WINNERS = 64;
    __shared__ int bins[BINS], needed, found;
    __shared__ Key threshold, winners[MOST_WINNERS];
    const float* row = logits + blockIdx.x * vocabulary;
    if (threadIdx.x == 0) threshold = 0, needed = k, found = 0;

    // Each round settles one more byte of the threshold, until a bin holds just the keys that are still needed.
    for (int shift = 56;; shift -= 8) {
        if (threadIdx.x < BINS) bins[threadIdx.x] = 0;
        __syncthreads();  // the bins are clear
        Key start = threshold >> shift;  // the key in bin 0
        for (int token = threadIdx.x; token < vocabulary; token += blockDim.x) {
            Key bin = (key_of(row[token], token) >> shift) - start;  // a smaller key wraps around, to beyond the bins
            if (bin < BINS) atomicAdd(&bins[bin], 1);
        }
        __syncthreads();  // the bins are full
        if (threadIdx.x == 0) {
            int bin = BINS - 1, left = needed;
            while (bins[bin] < left) left -= bins[bin--];
            threshold |= Key(bin) << shift;
            needed = bins[bin] == left ? 0 : left;
        }
        __syncthreads();  // the byte is chosen
        if (needed == 0) break;
    }

    for (int token = threadIdx.x; token < vocabulary; token += blockDim.x) {
        Key key = key_of(row[token], token);
        if (key >= threshold) winners[atomicAdd(&found, 1)] = key;
    }
    __syncthreads();  // all k winners are there, in any order
    if (threadIdx.x < k) {
        int place = 0;
        for (int other = 0; other < k; ++other) place += winners[other] > winners[threadIdx.x];
        tokens[blockIdx.x * k + place] = token_of(winners[threadIdx.x]);
    }
    // END SOLUTION
}
