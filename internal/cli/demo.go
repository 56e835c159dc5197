package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/tokenweir/tokenweir/internal/cli/demo"
)

// maxDemoWidth keeps the demo's prose readable on a wide terminal.
const maxDemoWidth = 100

func newDemoCommand() *cobra.Command {
	options := demo.Options{Network: demo.Loopback{}}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "See the sample quotas enforced, with no cluster, Redis or GPU",
		Long: `Run the sample manifests through the real compiler and two real limiters, in front of simulated
engines. Each scene is printed as it happens, and checked. All of it stays on 127.0.0.1.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			screen, width := terminal(cmd.OutOrStdout())
			options.Out, options.Width = cmd.OutOrStdout(), min(cmp.Or(width, maxDemoWidth), maxDemoWidth)
			options.Color = screen != nil && os.Getenv("NO_COLOR") == ""
			return demo.Run(cmd.Context(), options)
		},
	}
	cmd.Flags().BoolVar(&options.KeepServing, "serve", false, "keep serving after the scenes, and print a curl line to try")
	return cmd
}
