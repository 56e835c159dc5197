// Command tokenweir is the command line. Installed as kubectl-tokenweir, it is a kubectl plugin.
package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // Time zones must resolve the same on every machine.

	"github.com/tokenweir/tokenweir/internal/cli"
)

// version is set when a release is built. Otherwise the module's version is shown.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts an orderly stop; a second one ends the process.
	context.AfterFunc(ctx, stop)
	root := cli.NewRootCommand(os.Args[0])
	root.Version = cmp.Or(version, root.Version)
	if err := root.ExecuteContext(ctx); err != nil {
		os.Exit(1)
	}
}
