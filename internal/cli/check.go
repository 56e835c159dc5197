package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/cli/manifest"
	"github.com/tokenweir/tokenweir/internal/cli/table"
	"github.com/tokenweir/tokenweir/internal/compiler"
	"github.com/tokenweir/tokenweir/internal/meter"
	"github.com/tokenweir/tokenweir/internal/policy"
)

// maxSecretWarnings keeps a repository that holds no Secrets from burying its errors.
const maxSecretWarnings = 5

type checkOptions struct {
	paths          []string
	namespace      string
	requireSecrets bool
}

func newCheckCommand() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check -f FILE|DIR",
		Short: "Validate manifests without a cluster, and print the limits that they set",
		Long: `Validate manifests as the API server would, then look for problems between objects.

It also rejects what the API server would drop or misread in silence: empty, repeated and misspelt
fields, and numbers such as 040000. Valid files get a table of the limits that will be in force.`,
		Example: `  tokenweir check -f quotas/
  kustomize build overlays/prod | tokenweir check -f -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	addFilenameFlag(cmd, &o.paths)
	addDefaultNamespaceFlag(cmd, &o.namespace)
	cmd.Flags().BoolVar(&o.requireSecrets, "require-secrets", false, "fail, rather than warn, when a key's Secret is not in the files")
	return cmd
}

func (o *checkOptions) run(cmd *cobra.Command) error {
	files, err := manifest.ReadFiles(o.paths, cmd.InOrStdin())
	if err != nil {
		return err
	}
	set, err := manifest.Load(files, o.namespace)
	if err != nil {
		return listProblems(err)
	}
	if !o.requireSecrets {
		assumeSecrets(cmd, set)
	}
	output, problems := set.Compile()
	if err := errors.Join(append(problems, checkSizes(set, output))...); err != nil {
		return listProblems(err)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\nNo problems found.\n", limitsTable(set, output))
	return err
}

// listProblems starts each of several problems on a line of its own, where an editor can follow it.
func listProblems(err error) error {
	if more := strings.Count(err.Error(), "\n"); more > 0 {
		return fmt.Errorf("%d problems:\n%w", more+1, err)
	}
	return err
}

func assumeSecrets(cmd *cobra.Command, set *manifest.Set) {
	keys := set.InventSecrets()
	for _, key := range keys[:min(len(keys), maxSecretWarnings)] {
		cmd.PrintErrln("Warning:", set.Errorf(key.Tenant, key.Field, "Secret %s is not in these files, so it was not checked", key.Secret))
	}
	if more := len(keys) - maxSecretWarnings; more > 0 {
		cmd.PrintErrf("Warning: and so for %d more\n", more)
	}
}

func checkSizes(set *manifest.Set, output compiler.Output) error {
	var errs []error
	for _, pool := range set.Pools {
		ref := compiler.Ref{Kind: v1alpha1.KindModelPool, Namespace: pool.Namespace, Name: pool.Name}
		whole := output.Policies[ref.ID()]
		fitted, _, err := compiler.Fit(whole, compiler.MaxPolicyBytes)
		if err == nil && len(fitted.Tenants) < len(whole.Tenants) {
			err = fmt.Errorf("only %d of its %d tenants fit in the policy's Secret", len(fitted.Tenants), len(whole.Tenants))
		}
		if err != nil {
			errs = append(errs, set.Errorf(ref, "", "%v", err))
		}
	}
	return errors.Join(errs...)
}

// limitsTable shows what the manifests come to, tiers merged and suffixes multiplied out.
func limitsTable(set *manifest.Set, output compiler.Output) string {
	out := table.Table{Columns: []table.Column{{Title: "OBJECT"}, {Title: "SCOPE"}, {Title: "IN FORCE"}}}
	add := func(object string, scope policy.Scope, subject string, limits policy.Limits) {
		if len(limits) > 0 || subject == "" {
			out.Add(object, strings.TrimSuffix(string(scope)+":"+subject, ":"), cmp.Or(describeLimits(limits), "no limits"))
		}
	}
	if set.Cluster != nil {
		add(v1alpha1.KindClusterQuota, policy.ScopeCluster, "", output.Cluster.Limits)
	}
	for _, id := range slices.Sorted(maps.Keys(output.Policies)) {
		pool, object := output.Policies[id].Pool, v1alpha1.KindModelPool+" "+id
		add(object, policy.ScopePool, "", pool.Limits)
		out.Add(object, "pricing", describePricing(pool.Pricing))
	}
	for _, id := range slices.Sorted(maps.Keys(output.Tenants)) {
		tenant, object := output.Tenants[id], v1alpha1.KindTenantQuota+" "+id
		add(object, policy.ScopeTenant, "", tenant.Limits)
		for _, key := range tenant.Keys {
			add(object, policy.ScopeKey, key.Name, key.Limits)
		}
		for _, grant := range tenant.Grants {
			add(object, policy.ScopeTenantPool, grant.Pool, grant.Limits)
		}
		add(object, policy.ScopeUser, "*", tenant.UserLimits)
		if tenant.Session != nil {
			add(object, policy.ScopeSession, "*", tenant.Session.Limits)
		}
	}
	return out.String()
}

func describeLimits(limits policy.Limits) string {
	var parts []string
	for _, info := range policy.Kinds {
		for _, kind := range []policy.Kind{info.Kind, info.Burst} {
			if amount, set := limits[kind]; set {
				parts = append(parts, string(kind)+"="+figure(info.Unit, amount))
			}
		}
	}
	return strings.Join(parts, " ")
}

func describePricing(p policy.Pricing) string {
	if p == (policy.Pricing{}) {
		return "free"
	}
	return fmt.Sprintf("inputPerMillion=%s cachedInputPerMillion=%s outputPerMillion=%s perGPUHour=%s",
		figure(meter.NanoUSD, p.Input), figure(meter.NanoUSD, p.CachedInput), figure(meter.NanoUSD, p.Output), figure(meter.NanoUSD, p.GPUHour))
}

func figure(unit meter.Unit, amount int64) string {
	return strconv.FormatFloat(policy.Figure(unit, amount), 'f', -1, 64)
}
