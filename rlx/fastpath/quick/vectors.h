// The little that matmul.cpp takes from torch's headers, which take many seconds to compile.
#include <stdint.h>
#include <string.h>

#include <algorithm>

#ifdef _OPENMP
#include <omp.h>
#else
static int omp_get_max_threads() { return 1; }
#endif

namespace at::vec {
#if defined(__AVX512F__)
constexpr int WIDTH = 16;
#elif defined(__AVX__)
constexpr int WIDTH = 8;
#else
constexpr int WIDTH = 4;
#endif

struct Floats {
  typedef float Lanes __attribute__((vector_size(WIDTH * sizeof(float))));
  Lanes lanes;

  Floats() = default;
  Floats(Lanes lanes) : lanes(lanes) {}
  explicit Floats(float value) : lanes(value - Lanes{}) {}
  static constexpr int size() { return WIDTH; }

  static Floats loadu(const float* from, int64_t count = WIDTH) {
    Lanes whole, part{};
    if (count == WIDTH) return memcpy(&whole, from, sizeof whole), whole;
    return memcpy(&part, from, count * sizeof(float)), part;
  }
  void store(float* to, int64_t count = WIDTH) const {
    const Lanes whole = lanes, part = lanes;
    count == WIDTH ? memcpy(to, &whole, sizeof whole) : memcpy(to, &part, count * sizeof(float));
  }
  Floats operator+(Floats other) const { return lanes + other.lanes; }
  friend Floats fmadd(Floats a, Floats b, Floats c) {
    return a.lanes * b.lanes + c.lanes;
  }
};

template <class>
using Vectorized = Floats;

template <class T, int ROWS, int COLUMNS>
void transpose_mxn(const T* from, int64_t from_step, T* to, int64_t to_step) {
  for (int j = 0; j < COLUMNS; j++)
#pragma GCC unroll 16
    for (int i = 0; i < ROWS; i++) to[j * to_step + i] = from[i * from_step + j];
}

// matmul.cpp only ever adds.
template <class T, class Plus>
T vec_reduce_all(Plus, Floats values) {
  T sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int lane = 0; lane < WIDTH; lane++) sum += values.lanes[lane];
  return sum;
}
}  // namespace at::vec
