// Stand-in: of this header, a kernel needs only what <cuda.h> declares.
#include <cuda.h>
