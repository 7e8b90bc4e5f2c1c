/* An MPI program whose rank R stores R in a signal 100 + R times. */
#include <mpi.h>

#include "common.h"

int main(int argc, char **argv) {
    int rank, sum;
    REQUIRE(MPI_Init(&argc, &argv) == MPI_SUCCESS);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(hsa_init());
    hsa_signal_t signal = create_signal(0);
    for (int call = 0; call < 100 + rank; call++) hsa_signal_store_relaxed(signal, rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) print_value("sum", (uint64_t)sum);
    return MPI_Finalize();
}
