// What the loops of `operations.py` call. All of it keeps a NaN.
#include <stdint.h>

#define EACH_ALONE _Pragma("omp simd")
#define IN_THREADS _Pragma("omp parallel for simd")
#define SUMMING _Pragma("omp simd reduction(+ : sum)")
#define REQUIRE_WITHIN(index, size) if (index < 0 || index >= size) return INDEX_OUT_OF_RANGE
#define INLINE static inline __attribute__((always_inline))

enum Status { DONE, INDEX_OUT_OF_RANGE };

// The kernel of matmul.cpp.
using Product = void(const float*, const float*, const float*, float*, int64_t, int64_t, int64_t,
                     int64_t, int64_t, int64_t, int64_t, int64_t);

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

struct Line {
  float* first;
  int64_t stride;
  float& operator[](int n) const { return first[n * stride]; }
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
  for (int n = 1; n < size; n++) most = at_least(logits[n], most);
  for (int n = 0; n < size; n++) sum += __builtin_expf(logits[n] - most);
  const float log_sum = __builtin_logf(sum);
  for (int n = 0; n < size; n++) out[n] = logits[n] - most - log_sum;
}

INLINE void log_softmax_backward(int size, Line out, Line gradient, Line log_probs) {
  float sum = 0;
  for (int n = 0; n < size; n++) sum += gradient[n];
  for (int n = 0; n < size; n++) out[n] = gradient[n] - __builtin_expf(log_probs[n]) * sum;
}

// The library's tanh takes one number at a time, and this one a whole vector.
// tanh(x) = t / (t + 2), where t = exp(2x) - 1 = 2^n (exp(r) - 1) + (2^n - 1), and r is small
// enough for a short series. Since exp(r) - 1 is never formed by subtracting, small x stay precise.
INLINE float tanh_of(float x) {
  constexpr float ROUNDER = 0x1.8p23f;  // adding it leaves a whole number in the lowest bits
  constexpr float LOG_2 = 0.693359375f, LOG_2_REST = -2.12194440e-4f;
  const float twice = 2 * at_most(at_least(x, -10.f), 10.f);
  const float shifted = twice * 1.44269504f + ROUNDER, n = shifted - ROUNDER;
  const float r = twice - n * LOG_2 - n * LOG_2_REST;
  const float tail = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)));
  const float series = r + r * r * (1.f / 2 + r * (1.f / 6 + r * tail));
  const float power = __builtin_bit_cast(float, (__builtin_bit_cast(uint32_t, shifted) + 127) << 23);
  const float t = power * series + (power - 1);
  return t / (t + 2);
}
