static inline __attribute__((always_inline)) float square(float x) {
    return x * x;
}

kernel void f(global float *values) {
    values[0] = square(values[1]);
}
