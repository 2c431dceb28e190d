#!/bin/sh
# Runs an MPI program over RoCE on nodes that have only Ethernet. The tasks of a node share one adapter.
#
#	sbatch examples/slurm/roce.sbatch ./a.out
#
# verbena must be on every node's PATH. INTERFACE names the nodes' network interface.

#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
# An interface has one UDP port 4791, so no other job may be on the node.
#SBATCH --exclusive

exec srun --mpi=pmix verbena run --interface "${INTERFACE:-eth0}" -- "$@"
