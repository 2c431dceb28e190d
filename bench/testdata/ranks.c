/* Prints the fewest allreduces that all ranks finished in any of six half seconds. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	int rank, fewest = -1;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int period = 0; period <= 6; period++) {
		int count = 0;
		for (double start = MPI_Wtime(), took = 0; took < 0.5; count++) {
			took = MPI_Wtime() - start;
			MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
		}
		if (period > 0 && (fewest < 0 || count < fewest)) /* the first one connects them */
			fewest = count;
	}
	if (rank == 0)
		printf("%d allreduces a second\n", 2 * fewest);
	return MPI_Finalize();
}
