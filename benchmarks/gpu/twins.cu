// The benchmark's kernels as a CuPy user would write them. After the kernel's own parameters, each
// takes the number of threads and the length of its first output.

#define TWIN(name, ...) extern "C" __global__ void twin_##name(__VA_ARGS__, int threads, int side)
#define THREAD(i)                                      \
  const int i = blockIdx.x * blockDim.x + threadIdx.x; \
  if (i >= threads) return

struct Vec {
  float x, y, z;
};
struct Quat {
  Vec v;
  float w;
};
struct Mat {
  Vec a, b, c;
};

__device__ Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ Vec operator*(Vec a, float s) { return {a.x * s, a.y * s, a.z * s}; }
__device__ float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ Vec cross(Vec a, Vec b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
__device__ Quat operator*(Quat a, Quat b) {
  return {b.v * a.w + a.v * b.w + cross(a.v, b.v), a.w * b.w - dot(a.v, b.v)};
}
__device__ void add_to(Vec* cell, Vec value) {
  atomicAdd(&cell->x, value.x);
  atomicAdd(&cell->y, value.y);
  atomicAdd(&cell->z, value.z);
}

TWIN(saxpy, float a, const float* x, const float* y, float* out) {
  THREAD(i);
  out[i] = a * x[i] + y[i];
}

TWIN(mix, const float* x, float* out) {
  THREAD(i);
  float t = x[i];
  out[i] = sinf(t) * expf(-0.1f * t * t) + logf(1.0f + t * t);
}

TWIN(gravity, const Vec* position, const float* mass, float softening, Vec* acceleration) {
  THREAD(i);
  Vec p = position[i], total = {};
  for (int j = 0; j < side; ++j) {
    Vec d = position[j] - p;
    float r2 = dot(d, d) + softening;
    total = total + d * (mass[j] / (r2 * sqrtf(r2)));
  }
  acceleration[i] = total;
}

TWIN(escape_time, float left, float top, float pixel, int limit, int* counts) {
  THREAD(i);
  float cx = left + (i % side) * pixel, cy = top - (i / side) * pixel, x = 0, y = 0;
  int n = 0;
  for (; n < limit && x * x + y * y <= 4.0f; ++n) {
    float next_x = x * x - y * y + cx;
    y = 2.0f * x * y + cy;
    x = next_x;
  }
  counts[i] = n;
}

TWIN(diffuse, const float* u, float rate, float* out) {
  THREAD(n);
  int plane = side * side, i = n / plane, j = n / side % side, k = n % side;
  if (i == 0 || j == 0 || k == 0 || i == side - 1 || j == side - 1 || k == side - 1) {
    out[n] = u[n];
    return;
  }
  float around = u[n - plane] + u[n + plane] + u[n - side] + u[n + side];
  around += u[n - 1] + u[n + 1];
  out[n] = u[n] + rate * (around - 6.0f * u[n]);
}

TWIN(rotate, const Quat* orientation, const Vec* axis, const float* angle, const Vec* point,
     Vec* out) {
  THREAD(i);
  Vec a = axis[i], p = point[i];
  float half = 0.5f * angle[i];
  Quat turn = {a * (sinf(half) / sqrtf(dot(a, a))), cosf(half)};
  Quat q = turn * orientation[i] * Quat{turn.v * -1.0f, turn.w};
  float scale = 1.0f / sqrtf(dot(q.v, q.v) + q.w * q.w);
  q = {q.v * scale, q.w * scale};
  out[i] = p + cross(q.v, cross(q.v, p) + p * q.w) * 2.0f;
}

TWIN(invert, const Mat* matrices, Mat* inverses, float* determinants) {
  THREAD(i);
  Mat m = matrices[i];
  Vec a = cross(m.b, m.c), b = cross(m.c, m.a), c = cross(m.a, m.b);
  float determinant = dot(m.a, a), scale = 1.0f / determinant;
  inverses[i] = {Vec{a.x, b.x, c.x} * scale, Vec{a.y, b.y, c.y} * scale,
                 Vec{a.z, b.z, c.z} * scale};
  determinants[i] = determinant;
}

TWIN(dot, const float* x, const float* y, float* total) {
  THREAD(i);
  atomicAdd(total, x[i] * y[i]);
}

TWIN(histogram, const int* bins, const float* weights, float* totals) {
  THREAD(i);
  atomicAdd(totals + bins[i], weights[i]);
}

TWIN(spring_forces, const Vec* position, const int* ends, const float* rest_length, float stiffness,
     Vec* force) {
  THREAD(s);
  int a = ends[2 * s], b = ends[2 * s + 1];
  Vec d = position[b] - position[a];
  float length = sqrtf(dot(d, d));
  Vec f = d * (stiffness * (length - rest_length[s]) / length);
  add_to(force + a, f);
  add_to(force + b, f * -1.0f);
}

__device__ float spline_weight(float t, int node) {
  return node == 0   ? 0.5f * (1.5f - t) * (1.5f - t)
         : node == 1 ? 0.75f - (t - 1.0f) * (t - 1.0f)
                     : 0.5f * (t - 0.5f) * (t - 0.5f);
}

TWIN(transfer, const Vec* position, const Vec* velocity, const float* mass, float* grid_mass,
     Vec* grid_momentum) {
  THREAD(p);
  Vec x = position[p], v = velocity[p];
  float own_mass = mass[p];
  int i = x.x - 0.5f, j = x.y - 0.5f, k = x.z - 0.5f;
  for (int a = 0; a < 3; ++a)
    for (int b = 0; b < 3; ++b)
      for (int c = 0; c < 3; ++c) {
        float m = spline_weight(x.x - i, a) * spline_weight(x.y - j, b) *
                  spline_weight(x.z - k, c) * own_mass;
        int node = ((i + a) * side + j + b) * side + k + c;
        atomicAdd(grid_mass + node, m);
        add_to(grid_momentum + node, v * m);
      }
}

TWIN(compact, const float* x, float threshold, int* count, float* kept) {
  THREAD(i);
  if (x[i] > threshold) kept[atomicAdd(count, 1)] = x[i];
}
