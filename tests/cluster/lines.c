/* lines COUNT FILE: the first task prints 1 to COUNT, each the result of a collective call.
 * Halfway, all wait until FILE exists. They sleep between calls, since MPI spins while it waits. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size, sum, count = atoi(argv[1]);

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int line = 1; line <= count; line++) {
        MPI_Allreduce(&line, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0) {
            printf("%d\n", sum / size);
            fflush(stdout);
        }
        do
            usleep(100000);
        while (line == count / 2 && access(argv[2], F_OK) != 0);
    }
    MPI_Finalize();
    return 0;
}
