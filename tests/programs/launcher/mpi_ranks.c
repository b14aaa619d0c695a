// mpi_ranks COUNT: a rank of a real MPI job, which emits COUNT ranges named "work".
#include "emit_ranges.h"

int MPI_Init(int *argc, char ***argv);
int MPI_Finalize(void);

int main(int argc, char **argv) {
    CHECK(MPI_Init(&argc, &argv) == 0);
    ranges("work", atol(argv[1]));
    return MPI_Finalize();
}
