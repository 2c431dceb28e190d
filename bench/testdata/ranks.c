/* Prints the rate of allreduces among all ranks, in the slowest of six half seconds. */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>

enum { PERIODS = 6 };

/* allreduces_in_half_a_second returns the same count in every rank. What they reduce is the time
 * that has passed, so that they agree on when to stop. */
static int allreduces_in_half_a_second(void)
{
	int count = 0;
	double start = MPI_Wtime();
	double elapsed = 0;
	while (elapsed < 0.5) {
		elapsed = MPI_Wtime() - start;
		MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
		count++;
	}
	return count;
}

int main(int argc, char **argv)
{
	int rank;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	allreduces_in_half_a_second(); /* connects the ranks */

	int fewest = INT_MAX;
	for (int period = 0; period < PERIODS; period++) {
		int count = allreduces_in_half_a_second();
		if (count < fewest)
			fewest = count;
	}
	if (rank == 0)
		printf("%d allreduces a second\n", 2 * fewest);
	return MPI_Finalize();
}
