package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/cli/cluster"
	"github.com/tokenweir/tokenweir/internal/cli/top"
)

// liveReadTimeout is how long the live view waits for the API server before it says that it is out of date.
const liveReadTimeout = 10 * time.Second

type topOptions struct {
	kube          *kubeFlags
	allNamespaces bool
	once          bool
	format        *choice

	client    *cluster.Client
	namespace string
	tenants   []string
}

func newTopCommand() *cobra.Command {
	var o topOptions
	cmd := &cobra.Command{
		Use:   "top [TENANT...]",
		Short: "Show the headroom of pools and tenants, live",
		Long: `Show each pool's fill rate and load, and each tenant's limits, tightest first.

Naming tenants adds what each of their keys has used today. The view is live on a terminal, and a
plain table when piped. It reads only the status of the objects.`,
		Example: `  tokenweir top -n inference
  tokenweir top -n inference free
  tokenweir top -A -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.tenants = args
			return o.run(cmd)
		},
	}
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "show every namespace")
	cmd.Flags().BoolVar(&o.once, "once", false, "print once and exit, even on a terminal")
	o.format = addOutputFlag(cmd, "table", "json")
	o.kube = addKubeFlags(cmd)
	cmd.ValidArgsFunction = o.kube.completeNames(v1alpha1.KindTenantQuota)
	return cmd
}

func (o *topOptions) run(cmd *cobra.Command) (err error) {
	if o.client, o.namespace, err = o.kube.connect(); err != nil {
		return err
	}
	if o.allNamespaces {
		o.namespace = ""
	}
	place := cluster.Place(o.namespace)
	summary, err := o.read(cmd.Context())
	if err != nil {
		return err
	}
	if o.format.value == "json" {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(summary)
	}
	if len(summary.Pools)+len(summary.Tenants) == 0 {
		cmd.PrintErrf("No pools or tenants found in %s.\n", place)
		return nil
	}

	options := top.Options{Namespaces: o.allNamespaces, Keys: len(o.tenants) > 0}
	in, _ := terminal(cmd.InOrStdin())
	out, width := terminal(cmd.OutOrStdout())
	screen := top.NewScreen("tokenweir top   "+place, options)
	switch {
	case out == nil:
		return summary.WritePlain(cmd.OutOrStdout(), options)
	case in == nil || o.once:
		_, err := fmt.Fprintln(out, strings.Join(screen.Lines(&summary, width), "\n"))
		return err
	}
	if err := o.client.WatchTenants(cmd.Context(), o.namespace); err != nil {
		return err
	}
	return screen.Live(cmd.Context(), in, out, summary, func(ctx context.Context) (top.Summary, error) {
		ctx, cancel := context.WithTimeout(ctx, liveReadTimeout)
		defer cancel()
		return o.read(ctx)
	})
}

func (o *topOptions) read(ctx context.Context) (top.Summary, error) {
	objects, err := o.client.Read(ctx, o.namespace, o.tenants...)
	return top.Summarize(time.Now(), objects.Quota, objects.Pools, objects.Tenants), err
}

// terminal returns the stream's file and width if it is a terminal that can be drawn on, or else nil.
func terminal(stream any) (*os.File, int) {
	file, ok := stream.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil, 0
	}
	// Windows reports no size for an input, and a detached terminal reports 0.
	width, _, _ := term.GetSize(int(file.Fd()))
	return file, cmp.Or(width, 80)
}
