package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/cli/cluster"
)

type brakeOptions struct {
	kube    *kubeFlags
	target  cluster.Target
	abort   bool
	timeout time.Duration
}

func newBrakeCommand() *cobra.Command {
	var o brakeOptions
	cmd := &cobra.Command{
		Use:   "brake on|off [--pool P | --tenant T [--key K]]",
		Short: "Stop a key, a tenant, a pool or everything, at once",
		Long: `Pull or release the emergency brake. With no --pool or --tenant it stops every pool in the cluster.

The brake is the annotation ` + v1alpha1.BrakeAnnotation + `, which applying the manifests again does not revert.
The command waits until every ready pod has confirmed, and names those that have not.`,
		Example: `  tokenweir brake on -n inference --tenant free --key web
  tokenweir brake on -n inference --pool chat --abort
  tokenweir brake off -n inference --pool chat`,
		ValidArgs: []string{"on", "off"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			level, err := o.validate(cmd, args[0])
			if err != nil {
				return err
			}
			return o.run(cmd, level)
		},
	}
	cmd.Flags().StringVar(&o.target.Pool, "pool", "", "the ModelPool to stop")
	cmd.Flags().StringVar(&o.target.Tenant, "tenant", "", "the TenantQuota to stop")
	cmd.Flags().StringVar(&o.target.Key, "key", "", "stop only the tenant's key of this name")
	cmd.Flags().BoolVar(&o.abort, "abort", false, "also cut running requests")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 30*time.Second, "how long to wait for the pods to confirm; 0 does not wait")
	cmd.MarkFlagsMutuallyExclusive("pool", "tenant")
	o.kube = addKubeFlags(cmd)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("pool", o.kube.completeNames(v1alpha1.KindModelPool)))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("tenant", o.kube.completeNames(v1alpha1.KindTenantQuota)))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("key", o.completeKeys))
	return cmd
}

// validate is strict, because leaving something out widens the brake.
func (o *brakeOptions) validate(cmd *cobra.Command, word string) (v1alpha1.BrakeLevel, error) {
	for _, name := range []string{"pool", "tenant", "key"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return 0, fmt.Errorf("--%s is empty", name)
		}
	}
	switch {
	case o.target.Key != "" && o.target.Tenant == "":
		return 0, errors.New("--key needs --tenant")
	case o.target == cluster.Target{} && cmd.Flag("namespace").Changed:
		return 0, errors.New("a namespace has no brake: add --pool or --tenant, or leave out -n for the whole cluster")
	case word == "off" && o.abort:
		return 0, errors.New("--abort goes with on, not off")
	case word == "off":
		return v1alpha1.BrakeOff, nil
	case o.abort:
		return v1alpha1.BrakeAbort, nil
	default:
		return v1alpha1.BrakeOn, nil
	}
}

func (o *brakeOptions) run(cmd *cobra.Command, level v1alpha1.BrakeLevel) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	c, namespace, err := o.kube.connect()
	if err != nil {
		return err
	}
	target := o.target
	if target != (cluster.Target{}) {
		target.Namespace = namespace
	}
	brake, err := c.SetBrake(ctx, target, level)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Brake set to %s for %s.\n", level, target)
	if level == v1alpha1.BrakeOff && brake.String() != "" {
		fmt.Fprintf(out, "The tenant's other brakes stay: %s\n", brake)
	}
	if level != v1alpha1.BrakeOff {
		for _, pool := range c.UnprotectedPools(ctx, target) {
			cmd.PrintErrf("Warning: pool %s/%s has pods without a limiter (%d), and they go on serving.\n",
				pool.Namespace, pool.Name, pool.Status.UnprotectedPods)
		}
	}
	if o.timeout <= 0 {
		return nil
	}

	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	if err := c.AwaitBrake(ctx, target, brake); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Every ready pod confirmed it within %.1f s.\n", time.Since(started).Seconds())
	return err
}

func (o *brakeOptions) completeKeys(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	var tenant v1alpha1.TenantQuota
	c, namespace, err := o.kube.connect()
	if err != nil || c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: o.target.Tenant}, &tenant) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return cluster.KeyNames(&tenant), cobra.ShellCompDirectiveNoFileComp
}
