/* An MPI job that measures what its argument names: "allreduce" or "latency". With "steps" it does a fixed
 * amount of work, and otherwise none. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

/* allreduce_rate returns how many allreduces a second all ranks make, over some seconds. What they
 * reduce is the time that has passed, so that they agree on when to stop. */
static double allreduce_rate(double seconds)
{
	long count = 0;
	double start = MPI_Wtime();
	double elapsed = 0;
	while (elapsed < seconds) {
		elapsed = MPI_Wtime() - start;
		MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
		count++;
	}
	return (double)count / elapsed;
}

/* one_way_seconds returns the mean time of eight bytes between two ranks. */
static double one_way_seconds(int rank, int round_trips)
{
	double message = 0;
	int other = 1 - rank;
	double start = MPI_Wtime();
	for (int i = 0; i < round_trips; i++) {
		if (rank == 0)
			MPI_Send(&message, 1, MPI_DOUBLE, other, 0, MPI_COMM_WORLD);
		MPI_Recv(&message, 1, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		if (rank == 1)
			MPI_Send(&message, 1, MPI_DOUBLE, other, 0, MPI_COMM_WORLD);
	}
	return (MPI_Wtime() - start) / round_trips / 2;
}

/* make_steps communicates as a stencil code does, and computes nothing. */
static void make_steps(int rank, int steps)
{
	enum { HALO = 64 << 10 };
	static char out[HALO], in[HALO];
	int size;
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	int left = (rank + size - 1) % size;
	int right = (rank + 1) % size;
	for (int i = 0; i < steps; i++) {
		double residual = i;
		MPI_Sendrecv(out, HALO, MPI_CHAR, left, 0, in, HALO, MPI_CHAR, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		MPI_Sendrecv(out, HALO, MPI_CHAR, right, 0, in, HALO, MPI_CHAR, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	}
}

int main(int argc, char **argv)
{
	int rank;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	const char *mode = argc > 1 ? argv[1] : "";
	if (strcmp(mode, "allreduce") == 0) {
		allreduce_rate(0.5); /* connects the ranks */
		double rate = allreduce_rate(2);
		if (rank == 0)
			printf("%.0f allreduces a second\n", rate);
	} else if (strcmp(mode, "latency") == 0) {
		allreduce_rate(0.5);
		double seconds = one_way_seconds(rank, 100000);
		if (rank == 0)
			printf("%.3f microseconds\n", seconds * 1e6);
	} else if (strcmp(mode, "steps") == 0) {
		make_steps(rank, 2000);
	}
	return MPI_Finalize();
}
