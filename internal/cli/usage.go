package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tokenweir/tokenweir/internal/cli/bill"
	"github.com/tokenweir/tokenweir/internal/cli/cluster"
	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/redisconn"
)

const monthLayout = "2006-01"

type usageOptions struct {
	kube     *kubeFlags
	redisURL string
	month    string
	tenant   string
	by       []string
	format   *choice
}

func newUsageCommand() *cobra.Command {
	var o usageOptions
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Report a month's requests, tokens, GPU time and dollars",
		Long: `Report a month's requests, tokens, GPU time and dollars from the ledger, deleted tenants included.

It finds the chart's Redis in the cluster and forwards a port to it, unless --redis or
` + redisURLVariable + ` names another. It covers all namespaces unless -n names one.`,
		Example: `  tokenweir usage
  tokenweir usage --tenant free --by key,day
  tokenweir usage --month 2027-01 --by tenant,pool -o csv > january.csv`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().StringVar(&o.month, "month", "", "the month, as YYYY-MM (default: the current one in UTC)")
	cmd.Flags().StringSliceVar(&o.by, "by", []string{"tenant"}, "split by any of "+strings.Join(bill.Dimensions, ","))
	cmd.Flags().StringVar(&o.tenant, "tenant", "", "only this tenant, as NAME or NAMESPACE/NAME")
	cmd.Flags().StringVar(&o.redisURL, "redis", "", "a redis:// or rediss:// URL (default: $"+redisURLVariable+", else the chart's Redis)")
	o.format = addOutputFlag(cmd, "table", "csv", "json")
	o.kube = addKubeFlags(cmd)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(bill.Dimensions, cobra.ShellCompDirectiveNoFileComp)))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("tenant", o.kube.completeNames("TenantQuota")))
	return cmd
}

func (o *usageOptions) run(ctx context.Context, out, errOut io.Writer) error {
	month := cmp.Or(o.month, time.Now().UTC().Format(monthLayout))
	if _, err := time.Parse(monthLayout, month); err != nil {
		return fmt.Errorf("--month: %q is not a month such as 2027-01", month)
	}
	report, err := bill.New(month, o.by)
	if err != nil {
		return fmt.Errorf("--by: %w", err)
	}

	ctx, stopForwarding := context.WithCancel(ctx)
	defer stopForwarding()
	config, err := o.findRedis(ctx)
	if err != nil {
		return err
	}
	conn, err := redisconn.Open(config)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = ledger.NewRedis(conn).Month(ctx, month, func(row ledger.Row) {
		if o.selects(row.Tenant) {
			report.Add(row)
		}
	})
	if err != nil {
		return fmt.Errorf("%s: %w", config, err)
	}

	if report.Empty() {
		fmt.Fprintf(errOut, "No usage found for %s.\n", month)
	}
	switch o.format.value {
	case "csv":
		return report.WriteCSV(out)
	case "json":
		return report.WriteJSON(out)
	default:
		return report.WriteTable(out)
	}
}

func (o *usageOptions) findRedis(ctx context.Context) (redisconn.Config, error) {
	if url := cmp.Or(o.redisURL, os.Getenv(redisURLVariable)); url != "" {
		return redisconn.ParseURL(url)
	}
	config, err := o.kube.restConfig()
	if err != nil {
		return redisconn.Config{}, fmt.Errorf("%w; without a cluster, pass --redis URL", err)
	}
	return cluster.ForwardRedis(ctx, config)
}

func (o *usageOptions) selects(tenantID string) bool {
	namespace, _, _ := strings.Cut(tenantID, "/")
	wanted := o.kube.overrides.Context.Namespace
	return (wanted == "" || wanted == namespace) && (o.tenant == "" || namesObject(o.tenant, tenantID))
}
