// What the loops of `operations.py` call. All of it keeps a NaN.
#include <stdint.h>

#define EACH_ALONE _Pragma("omp simd")
#define IN_THREADS _Pragma("omp parallel for simd")
#define SUMMING _Pragma("omp simd reduction(+ : sum)")
#define UNROLLED _Pragma("GCC unroll 16")  // so that the loop around it can take vectors
#define REQUIRE_WITHIN(index, size) if (index < 0 || index >= size) return INDEX_OUT_OF_RANGE
#define INLINE static inline __attribute__((always_inline))

enum Status { DONE, INDEX_OUT_OF_RANGE };

// The kernel of matmul.cpp.
using Product = void(const float*, const float*, const float*, float*, int64_t, int64_t, int64_t,
                     int64_t, int64_t, int64_t, int64_t, int64_t);

constexpr float ONE = 1;

template <class X, class Bound>
INLINE auto at_least(X x, Bound bound) { return x < bound || bound != bound ? bound : x; }

template <class X, class Bound>
INLINE auto at_most(X x, Bound bound) { return x > bound || bound != bound ? bound : x; }

// Exact at both ends.
INLINE float lerp(float from, float to, float weight) {
  return weight < 0.5f ? from + weight * (to - from) : to - (1 - weight) * (to - from);
}

INLINE float huber(float error, float delta) {
  const float size = __builtin_fabsf(error);
  return size < delta ? 0.5f * size * size : delta * (size - 0.5f * delta);
}

// The library's exp, log and tanh take one number at a time, and these a whole vector.
constexpr float ROUNDER = 0x1.8p23f;  // adding it leaves a whole number in the lowest bits
constexpr float LOG_2 = 0.693359375f, LOG_2_REST = -2.12194440e-4f;

INLINE int32_t bits_of(float x) { return __builtin_bit_cast(int32_t, x); }
INLINE float two_to(int32_t n) { return __builtin_bit_cast(float, uint32_t(n + 127) << 23); }

// exp(x) = 2^n (1 + rest), where n is the whole number that leaves the least to the series.
struct Exponential {
  int32_t n;
  float rest;
};

INLINE Exponential exponential(float x) {
  const float shifted = x * 1.44269504f + ROUNDER, n = shifted - ROUNDER;
  const float r = x - n * LOG_2 - n * LOG_2_REST;
  const float tail = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)));
  return {bits_of(shifted) - bits_of(ROUNDER), r + r * r * (1.f / 2 + r * (1.f / 6 + r * tail))};
}

// In two factors, since 2^n alone is out of range near both ends.
INLINE float exp_of(float x) {
  const Exponential e = exponential(at_most(at_least(x, -105.f), 89.f));
  return (1 + e.rest) * two_to(e.n >> 1) * two_to(e.n - (e.n >> 1));
}

// tanh(x) = t / (t + 2), where t = exp(2x) - 1. Since `rest` comes without the 1, small x stay
// precise.
INLINE float tanh_of(float x) {
  const Exponential e = exponential(2 * at_most(at_least(x, -10.f), 10.f));
  const float t = two_to(e.n) * e.rest + (two_to(e.n) - 1);
  return t / (t + 2);
}

// For a finite x of at least 1. With x = 2^n m and s = (m - 1) / (m + 1), log(m) = 2 atanh(s).
INLINE float log_of(float x) {
  const int32_t n = (bits_of(x) - bits_of(0.70710678f)) >> 23;
  const float m = x * two_to(-n), s = (m - 1) / (m + 1), z = s * s;
  const float tail = 2.f / 3 + z * (2.f / 5 + z * (2.f / 7 + z * (2.f / 9)));
  return n * LOG_2 + (2 * s + (s * z * tail + n * LOG_2_REST));
}

struct Line {
  float* first;
  int64_t stride;
  float& operator[](int64_t n) const { return first[n * stride]; }
};

// As in torch, the first of equal values wins, and a NaN is the largest.
INLINE int64_t argmax(int size, Line values) {
  int best = 0;
  for (int n = 1; n < size && values[best] == values[best]; n++)
    if (!(values[n] <= values[best])) best = n;
  return best;
}

INLINE void log_softmax(int size, Line out, Line logits) {
  float most = logits[0], sum = 0;
  UNROLLED for (int n = 0; n < size; n++) most = at_least(logits[n], most);
  UNROLLED for (int n = 0; n < size; n++) sum += exp_of(logits[n] - most);
  const float log_sum = log_of(sum);
  UNROLLED for (int n = 0; n < size; n++) out[n] = logits[n] - most - log_sum;
}

INLINE void log_softmax_backward(int size, Line out, Line gradient, Line log_probs) {
  float sum = 0;
  UNROLLED for (int n = 0; n < size; n++) sum += gradient[n];
  UNROLLED for (int n = 0; n < size; n++) out[n] = gradient[n] - exp_of(log_probs[n]) * sum;
}

// In double precision, as torch's is.
INLINE float deviation(int64_t size, Line values, float correction) {
  double sum = 0;
  SUMMING for (int64_t n = 0; n < size; n++) sum += values[n];
  const double mean = sum / size;
  sum = 0;
  SUMMING for (int64_t n = 0; n < size; n++) sum += (values[n] - mean) * (values[n] - mean);
  return __builtin_sqrt(sum / (size - correction));
}
