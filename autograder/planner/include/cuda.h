// Stand-in: of this header, a kernel needs only the type of what kernels.tensor_map makes.
#pragma once

typedef struct alignas(64) CUtensorMap_st {
    unsigned long long opaque[16];
} CUtensorMap;
