// out = left @ right + bias, in float32. The order of each sum depends on the sizes alone, so the
// result is the same on any number of threads.
#ifdef WITHOUT_TORCH
#include "vectors.h"
#else
#include <torch/csrc/inductor/cpp_prefix.h>
#endif

#include <vector>

using Vec = at::vec::Vectorized<float>;
constexpr int64_t LANES = Vec::size();
// A tile of the result stays in registers: AVX-512 has 32 of them, and AVX2 16.
constexpr int64_t TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2;
constexpr int64_t PANEL = TILE_VECTORS * LANES;
constexpr int64_t NARROW = LANES / 2;      // columns
constexpr int64_t THREADS_FROM = 1 << 20;  // multiply-adds
constexpr int64_t THIN = 16;               // a shorter side takes about as long as one of these
constexpr int64_t SLICE = 256;             // terms
constexpr int64_t MOST_SLICED = 1 << 13;   // elements of the result

struct Matrix {
  const float* data;
  int64_t rows, columns, row_step, column_step;

  Matrix transposed() const { return {data, columns, rows, column_step, row_step}; }
  Matrix some_rows(int64_t first, int64_t count) const {
    return {data + first * row_step, std::min(count, rows - first), columns, row_step, column_step};
  }
  Matrix some_columns(int64_t first, int64_t count) const {
    return transposed().some_rows(first, count).transposed();
  }
};

// Up to PANEL columns of `right`, in whole vectors, with their part of the bias and of the result.
struct Panel {
  const float *data, *bias;
  float* out;
  int64_t width, row_step, out_step;
};

// A copy of `right` in rows of PANEL numbers, with zeros up to a whole vector.
static Matrix pack(Matrix right) {
  thread_local std::vector<Vec> room;
  room.resize(std::max<size_t>(room.size(), right.rows * TILE_VECTORS));
  float* packed = reinterpret_cast<float*>(room.data());
  for (int64_t j = 0; j < right.columns; j += LANES) {
    const float* from = right.data + j * right.column_step;
    const int64_t count = std::min(LANES, right.columns - j);
    int64_t k = 0;
    if (right.column_step == 1)
      for (; k < right.rows; k++)
        Vec::loadu(from + k * right.row_step, count).store(packed + k * PANEL + j);
    else if (right.row_step == 1 && count == LANES)
      for (; k + LANES <= right.rows; k += LANES)
        at::vec::transpose_mxn<float, LANES, LANES>(from + k, right.column_step,
                                                    packed + k * PANEL + j, PANEL);
    for (; k < right.rows; k++) {
      Vec(0.f).store(packed + k * PANEL + j);
      for (int64_t lane = 0; lane < count; lane++)
        packed[k * PANEL + j + lane] = from[k * right.row_step + lane * right.column_step];
    }
  }
  return {packed, right.rows, right.columns, PANEL, 1};
}

// The rows from `row` on, in tiles of ROWS rows and then in smaller ones.
template <int ROWS, int VECTORS>
static void multiply(Matrix left, Panel panel, int64_t row) {
  if constexpr (VECTORS > 1)
    if (panel.width <= (VECTORS - 1) * LANES) return multiply<ROWS, VECTORS - 1>(left, panel, row);
  for (; row + ROWS <= left.rows; row += ROWS) {
    Vec sums[ROWS][VECTORS];
    for (auto& each : sums) std::fill_n(each, VECTORS, Vec(0.f));
    const float* factors = left.data + row * left.row_step;
    for (int64_t k = 0; k < left.columns; k++, factors += left.column_step)
#pragma GCC unroll 6
      for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++)
          sums[i][v] = fmadd(Vec(factors[i * left.row_step]),
                             Vec::loadu(panel.data + k * panel.row_step + v * LANES), sums[i][v]);
#pragma GCC unroll 4
    for (int v = 0; v < VECTORS; v++) {
      const int64_t count = std::min(LANES, panel.width - v * LANES);
      const Vec bias = panel.bias ? Vec::loadu(panel.bias + v * LANES, count) : Vec(0.f);
#pragma GCC unroll 6
      for (int i = 0; i < ROWS; i++)
        (sums[i][v] + bias).store(panel.out + (row + i) * panel.out_step + v * LANES, count);
    }
  }
  if constexpr (ROWS > 1) multiply<(ROWS + 1) / 3, VECTORS>(left, panel, row);
}

// A head's few columns would leave most lanes idle, so here the lanes run along the sums.
template <int ROWS>
static void dot(Matrix left, Matrix right, const float* bias, float* out, int64_t row) {
  for (; row + ROWS <= left.rows; row += ROWS)
    for (int64_t j = 0; j < right.columns; j++) {
      Vec sums[ROWS];
      std::fill_n(sums, ROWS, Vec(0.f));
      for (int64_t k = 0; k < left.columns; k += LANES) {
        const Vec factor = Vec::loadu(right.data + j * right.column_step + k);
#pragma GCC unroll 8
        for (int i = 0; i < ROWS; i++)
          sums[i] = fmadd(Vec::loadu(left.data + (row + i) * left.row_step + k), factor, sums[i]);
      }
#pragma GCC unroll 8
      for (int i = 0; i < ROWS; i++)
        out[(row + i) * right.columns + j] =
            at::vec::vec_reduce_all<float>(std::plus<Vec>(), sums[i]) + (bias ? bias[j] : 0.f);
    }
  if constexpr (ROWS > 1) dot<1>(left, right, bias, out, row);
}

static void by_panels(Matrix left, Matrix right, const float* bias, float* out, int64_t out_step) {
  for (int64_t first = 0; first < right.columns; first += PANEL) {
    Matrix panel = right.some_columns(first, PANEL);
    const int64_t width = panel.columns;
    // A copy does not pay if the panel is compact already, or is read only once.
    const bool whole_vectors = panel.column_step == 1 && width % LANES == 0;
    if (!whole_vectors || (panel.row_step > PANEL && left.rows > TILE_ROWS)) panel = pack(panel);
    const float* own_bias = bias ? bias + first : nullptr;
    multiply<TILE_ROWS, TILE_VECTORS>(
        left, {panel.data, own_bias, out + first, width, panel.row_step, out_step}, 0);
  }
}

// The gradient of a layer with few inputs has few columns, so here the lanes run along its rows.
static void by_transposes(Matrix left, Matrix right, float* out) {
  std::vector<float> turned(right.columns * left.rows);
  by_panels(right.transposed(), left.transposed(), nullptr, turned.data(), left.rows);
  for (int64_t i = 0; i < left.rows; i++)
    for (int64_t j = 0; j < right.columns; j++)
      out[i * right.columns + j] = turned[j * left.rows + i];
}

// Each thread takes an equal span of `size`, in whole `unit`s.
template <class Work>
static void share_out(int64_t threads, int64_t size, int64_t unit, Work work) {
  if (threads == 1) return work(0, size);  // even a team of one takes time to start
  const int64_t span = (size + threads * unit - 1) / (threads * unit) * unit;
#pragma omp parallel for
  for (int64_t first = 0; first < size; first += span) work(first, span);
}

static void in_one_thread(Matrix left, Matrix right, const float* bias, float* out) {
  const bool along_sums = left.column_step == 1 && right.row_step == 1 && left.columns % LANES == 0;
  if (right.columns <= NARROW && along_sums)
    dot<8>(left, right, bias, out, 0);
  else if (right.columns <= NARROW && left.rows >= LANES && left.row_step == 1 && !bias)
    by_transposes(left, right, out);
  else
    by_panels(left, right, bias, out, right.columns);
}

// A small layer's gradient is a long sum over the batch. A slice of that stays in the cache.
static void by_slices(int64_t threads, Matrix left, Matrix right, float* out) {
  const int64_t size = left.rows * right.columns, slices = (right.rows + SLICE - 1) / SLICE;
  thread_local std::vector<float> room;
  room.resize(std::max<size_t>(room.size(), slices * size));
  float* sums = room.data();
  share_out(threads, right.rows, SLICE, [&](int64_t first, int64_t count) {
    for (int64_t k = first; k < std::min(first + count, right.rows); k += SLICE)
      in_one_thread(left.some_columns(k, SLICE), right.some_rows(k, SLICE), nullptr,
                    sums + k / SLICE * size);
  });
  std::copy_n(sums, size, out);
  for (int64_t slice = 1; slice < slices; slice++)
#pragma omp simd
    for (int64_t n = 0; n < size; n++) out[n] += sums[slice * size + n];
}

extern "C" void kernel(const float* left_data, const float* right_data, const float* bias,
                       float* out, int64_t has_bias, int64_t rows, int64_t terms, int64_t columns,
                       int64_t left_row_step, int64_t left_column_step, int64_t right_row_step,
                       int64_t right_column_step) {
  const Matrix left{left_data, rows, terms, left_row_step, left_column_step};
  const Matrix right{right_data, terms, columns, right_row_step, right_column_step};
  if (!has_bias) bias = nullptr;
  const int64_t work = std::max(rows, THIN) * std::max(terms, THIN) * std::max(columns, THIN);
  const int64_t threads = work < THREADS_FROM ? 1 : omp_get_max_threads();

  // Where they can, the threads share out the batch, so that each part stays in one core's cache.
  if (terms >= 2 * SLICE && rows * columns <= MOST_SLICED && left_column_step != 1 && !bias)
    by_slices(threads, left, right, out);
  else if (columns <= NARROW || rows > columns)
    share_out(threads, rows, LANES, [&](int64_t first, int64_t count) {
      in_one_thread(left.some_rows(first, count), right, bias, out + first * columns);
    });
  else
    share_out(threads, columns, LANES, [&](int64_t first, int64_t count) {
      const float* own_bias = bias ? bias + first : nullptr;
      by_panels(left, right.some_columns(first, count), own_bias, out + first, columns);
    });
}
