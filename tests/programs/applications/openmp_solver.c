/* Twenty steps of five OpenMP target loops. Built with -DWITH_HIP, each step ends with the kernel of hip_step.hip,
 * as in a solver that calls a HIP library. */
#include <omp.h>
#include <stdio.h>

enum { CELLS = 1 << 18, STEPS = 20, SWEEPS = 4 };
static float field[CELLS];

void hip_step(void);

int main(void) {
  field[1] = 42;
#pragma omp target data map(tofrom : field)
  for (int step = 0; step < STEPS; step++) {
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
#pragma omp target teams distribute parallel for
      for (int cell = 2; cell < CELLS; cell++) field[cell] *= 0.5f;
    }
#pragma omp target
    field[0] = 0;
#ifdef WITH_HIP
    hip_step();
#endif
  }
  printf("%d devices, and %.0f came back\n", omp_get_num_devices(), field[1]);
}
