/* Ten steps of four matrix products through rocBLAS, whose kernels come from Tensile's libraries. */
#include <stdio.h>

int hipMalloc(void **, size_t), hipDeviceSynchronize(void);
int rocblas_create_handle(void **), rocblas_destroy_handle(void *);
int rocblas_sgemm(void *handle, int a_operation, int b_operation, int m, int n, int k, const float *alpha,
                  const void *a, int a_stride, const void *b, int b_stride, const float *beta, void *c, int c_stride);

enum { AS_IT_IS = 111, LONGEST = 4096, STEPS = 10 };
static const struct shape { int m, n, k; } shapes[] = {{4096, 4096, 1024}, {4096, 8, 4096}, {300, 200, 100}, {64, 64, 4096}};

int main(void) {
  const float one = 1;
  void *blas, *matrices[3];
  int products = 0;
  if (rocblas_create_handle(&blas)) return 1;
  for (int i = 0; i < 3; i++)
    if (hipMalloc(&matrices[i], sizeof(float) * LONGEST * LONGEST)) return 2;
  for (int step = 0; step < STEPS; step++)
    for (const struct shape *s = shapes; s < shapes + sizeof shapes / sizeof *s; s++)
      products += !rocblas_sgemm(blas, AS_IT_IS, AS_IT_IS, s->m, s->n, s->k, &one, matrices[0], s->m, matrices[1], s->k,
                                 &one, matrices[2], s->m);
  printf("%d products\n", products);
  return hipDeviceSynchronize() || rocblas_destroy_handle(blas);
}
