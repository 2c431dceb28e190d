/* Checks the results of point-to-point, collective and one-sided calls among any number of ranks.
 * Each moves COUNT integers, which the compiler's command line defines. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void fill(int *data, int rank)
{
	for (int i = 0; i < COUNT; i++)
		data[i] = rank + i;
}

/* check aborts the job unless data[i] is base + step * i. */
static void check(const char *what, const int *data, int base, int step)
{
	for (int i = 0; i < COUNT; i++) {
		if (data[i] != base + step * i) {
			fprintf(stderr, "%s: element %d is %d\n", what, i, data[i]);
			MPI_Abort(MPI_COMM_WORLD, 1);
		}
	}
}

int main(int argc, char **argv)
{
	static int own[COUNT];
	static int got[COUNT];
	int rank;
	int size;
	int *exposed;
	MPI_Win window;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	int next = (rank + 1) % size;
	int previous = (rank + size - 1) % size;
	fill(own, rank);

	MPI_Sendrecv(own, COUNT, MPI_INT, next, 0, got, COUNT, MPI_INT, previous, 0, MPI_COMM_WORLD,
		     MPI_STATUS_IGNORE);
	check("sendrecv", got, previous, 1);

	MPI_Allreduce(own, got, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	check("allreduce", got, size * (size - 1) / 2, size);

	for (int i = 0; i < size; i++)
		own[i] = rank * size + i;
	MPI_Alltoall(own, 1, MPI_INT, got, 1, MPI_INT, MPI_COMM_WORLD);
	for (int i = 0; i < size; i++)
		if (got[i] != i * size + rank)
			MPI_Abort(MPI_COMM_WORLD, 2);
	fill(own, rank);

	fill(got, rank);
	MPI_Bcast(got, COUNT, MPI_INT, size - 1, MPI_COMM_WORLD);
	check("broadcast", got, size - 1, 1);

	MPI_Alloc_mem(sizeof own, MPI_INFO_NULL, &exposed);
	MPI_Win_create(exposed, sizeof own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_fence(0, window);
	MPI_Put(own, COUNT, MPI_INT, next, 0, COUNT, MPI_INT, window);
	MPI_Win_fence(0, window);
	check("put", exposed, previous, 1);
	MPI_Get(got, COUNT, MPI_INT, next, 0, COUNT, MPI_INT, window);
	MPI_Win_fence(0, window);
	check("get", got, rank, 1);

	/* Every rank adds to the last one's integers, which are those of the rank before it. */
	MPI_Accumulate(&rank, 1, MPI_INT, size - 1, 0, 1, MPI_INT, MPI_SUM, window);
	MPI_Win_fence(0, window);
	if (rank == size - 1 && exposed[0] != previous + size * (size - 1) / 2)
		MPI_Abort(MPI_COMM_WORLD, 3);

	MPI_Win_free(&window);
	MPI_Free_mem(exposed);
	printf("rank %d of %d is right\n", rank, size);
	return MPI_Finalize();
}
