// out = left @ right + bias, in float32. No sum is shared between threads, so the result is the
// same on any number of them.
#ifdef WITHOUT_TORCH
#include "vectors.h"
#else
#include <torch/csrc/inductor/cpp_prefix.h>
#endif

#include <numeric>
#include <vector>

using Vec = at::vec::Vectorized<float>;
constexpr int64_t LANES = Vec::size();
// A tile of the result stays in registers: AVX-512 has 32 of them, and AVX2 16.
constexpr int64_t TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2;
constexpr int64_t PANEL = TILE_VECTORS * LANES;
constexpr int64_t NARROW = LANES / 2;      // columns
constexpr int64_t THREADS_FROM = 1 << 20;  // multiply-adds

struct Matrix {
  const float* data;
  int64_t rows, columns, row_step, column_step;

  Matrix transposed() const { return {data, columns, rows, column_step, row_step}; }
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

// The rows from `row` up to `end`, in tiles of ROWS rows and then in smaller ones.
template <int ROWS, int VECTORS>
static void multiply(Matrix left, Panel panel, int64_t row, int64_t end) {
  if constexpr (VECTORS > 1)
    if (panel.width <= (VECTORS - 1) * LANES)
      return multiply<ROWS, VECTORS - 1>(left, panel, row, end);
  for (; row + ROWS <= end; row += ROWS) {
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
  if constexpr (ROWS > 1) multiply<(ROWS + 1) / 3, VECTORS>(left, panel, row, end);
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

static void by_panels(Matrix left, Matrix right, const float* bias, float* out) {
  const int64_t rows = left.rows, columns = right.columns;
  const int64_t threads = rows * right.rows * columns < THREADS_FROM ? 1 : omp_get_max_threads();
  const int64_t panels = (columns + PANEL - 1) / PANEL;
  // Where the panels cannot be shared out evenly, their rows are.
  const int64_t bands = panels >= 4 * threads ? 1 : threads / std::gcd(threads, panels);

  const auto work_on = [&](int64_t part) {
    const int64_t first = part / bands * PANEL, band = part % bands;
    const int64_t width = std::min(PANEL, columns - first);
    Matrix panel{right.data + first * right.column_step, right.rows, width, right.row_step,
                 right.column_step};
    // A copy does not pay if the panel is compact already, or is read only once.
    const bool whole_vectors = panel.column_step == 1 && width % LANES == 0;
    if (!whole_vectors || (panel.row_step > PANEL && rows > TILE_ROWS)) panel = pack(panel);
    const float* own_bias = bias ? bias + first : nullptr;
    multiply<TILE_ROWS, TILE_VECTORS>(
        left, {panel.data, own_bias, out + first, width, panel.row_step, columns},
        rows * band / bands, rows * (band + 1) / bands);
  };
  if (threads == 1) {  // even a team of one takes time to start
    for (int64_t part = 0; part < panels; part++) work_on(part);
  } else {
#pragma omp parallel for
    for (int64_t part = 0; part < panels * bands; part++) work_on(part);
  }
}

// The gradient of a layer with few inputs has few columns, so here the lanes run along its rows.
static void by_transposes(Matrix left, Matrix right, float* out) {
  std::vector<float> turned(right.columns * left.rows);
  by_panels(right.transposed(), left.transposed(), nullptr, turned.data());
  for (int64_t i = 0; i < left.rows; i++)
    for (int64_t j = 0; j < right.columns; j++)
      out[i * right.columns + j] = turned[j * left.rows + i];
}

extern "C" void kernel(const float* left_data, const float* right_data, const float* bias,
                       float* out, int64_t has_bias, int64_t rows, int64_t terms, int64_t columns,
                       int64_t left_row_step, int64_t left_column_step, int64_t right_row_step,
                       int64_t right_column_step) {
  const Matrix left{left_data, rows, terms, left_row_step, left_column_step};
  const Matrix right{right_data, terms, columns, right_row_step, right_column_step};
  if (!has_bias) bias = nullptr;
  if (columns <= NARROW && terms % LANES == 0 && left_column_step == 1 && right_row_step == 1)
    dot<8>(left, right, bias, out, 0);
  else if (columns <= NARROW && rows >= LANES && left_row_step == 1 && !bias)
    by_transposes(left, right, out);
  else
    by_panels(left, right, bias, out);
}
