// CUB's device-wide algorithms behind a C interface. With no `scratch`, each only sets `bytes` to what it needs.
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_scan.cuh>

extern "C" int count_bytes(void* scratch, size_t* bytes, const unsigned char* in, int* out, int n, cudaStream_t stream) {
    return cub::DeviceHistogram::HistogramEven(scratch, *bytes, in, out, 257, 0, 256, n, stream);
}

extern "C" int inclusive_sum(void* scratch, size_t* bytes, const int* in, int* out, int n, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveSum(scratch, *bytes, in, out, n, stream);
}
