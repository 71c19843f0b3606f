// Included ahead of every answer.
#pragma once

// NVRTC has no C library. This is what kernels use of <stdint.h>, <math.h>, <float.h> and <limits.h>;
// the other files in this folder let an #include of those succeed.
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef unsigned long long uintptr_t;
typedef unsigned int uint;
#define INFINITY (__builtin_bit_cast(float, 0x7f800000))
#define NAN (__builtin_bit_cast(float, 0x7fffffff))
#define HUGE_VALF INFINITY
#define M_PI 3.14159265358979323846
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_LOG2E 1.4426950408889634074
#define M_LN10 2.30258509299404568402
#define M_LOG10E 0.43429448190325182765
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define DBL_MAX 1.7976931348623157e+308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 2.2204460492503131e-16
#define FLT_MAX 3.402823466e+38f
#define FLT_MIN 1.175494351e-38f
#define FLT_EPSILON 1.192092896e-07f
#define INT_MAX 0x7fffffff
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffff
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX 0x7fffffffffffffffll

// The planner learns a kernel's parameter types from the mangled name of signature<decltype(codes(&kernel))>.
// A code is 1000 for a pointer + 100 x family (1 signed, 2 unsigned, 3 floating, 0 other) + size in bytes.
// A tensor map is 400.
struct __half;
struct CUtensorMap_st;
namespace kernel_course {
template <class T> constexpr int code = 0;
template <class T> constexpr int code<const T> = code<T>;
template <class T> constexpr int code<T*> = 1000 + code<T> % 1000;
template <> constexpr int code<char> = 101;
template <> constexpr int code<signed char> = 101;
template <> constexpr int code<short> = 102;
template <> constexpr int code<int> = 104;
template <> constexpr int code<long> = 108;
template <> constexpr int code<long long> = 108;
template <> constexpr int code<bool> = 201;
template <> constexpr int code<unsigned char> = 201;
template <> constexpr int code<unsigned short> = 202;
template <> constexpr int code<unsigned> = 204;
template <> constexpr int code<unsigned long> = 208;
template <> constexpr int code<unsigned long long> = 208;
template <> constexpr int code<__half> = 302;
template <> constexpr int code<float> = 304;
template <> constexpr int code<double> = 308;
template <> constexpr int code<CUtensorMap_st> = 400;
template <int... Codes> struct list {};
template <class... Parameters> __device__ list<code<Parameters>...> codes(void (*)(Parameters...));
template <class List> __device__ char signature;
}  // namespace kernel_course
