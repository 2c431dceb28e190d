// Verbena runs RDMA programs on an InfiniBand fabric in user space.
package main

import (
	"os"

	"github.com/verbena-ib/verbena/internal/cli"
)

func main() { os.Exit(cli.MainAs(os.Args[0], os.Args[1:])) }
