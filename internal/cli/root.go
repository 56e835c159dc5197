// Package cli holds the commands of the tokenweir command line, one to a file.
package cli

import (
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// NewRootCommand returns the command tree. The program's path tells whether it runs as a kubectl plugin.
func NewRootCommand(program string) *cobra.Command {
	root := &cobra.Command{
		Use:          "tokenweir",
		Short:        "Tenant quotas in front of self-hosted LLMs",
		SilenceUsage: true,
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl tokenweir"}
	}
	root.AddCommand(
		newDemoCommand(),
		newServeCommand(),
		newCheckCommand(),
		newKeyCommand(),
		newTopCommand(),
		newUsageCommand(),
		newBrakeCommand(),
		newCalibrateCommand(),
		newInjectCommand(),
	)
	return root
}
