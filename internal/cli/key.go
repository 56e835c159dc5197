package cli

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/cli/manifest"
)

func newKeyCommand() *cobra.Command {
	create := &cobra.Command{
		Use:   "new TENANT NAME",
		Short: "Print a new API key once, and the entry to commit",
		Long: `Print a new random API key, and the entry with its hash for the tenant's spec.keys.

Nothing is stored or sent anywhere. The entry is safe to keep in Git; the key cannot be shown again.`,
		Example: `  tokenweir key new free laptop
  tokenweir key new free ci -o json | jq -r .key`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := addOutputFlag(create, "text", "json")
	create.RunE = func(cmd *cobra.Command, args []string) error {
		return printNewKey(cmd.OutOrStdout(), args[0], args[1], format.value)
	}
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Make API keys",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(create)
	return cmd
}

func printNewKey(out io.Writer, tenant, name, format string) error {
	key := "tw-" + strings.ToLower(rand.Text())
	sum := sha256.Sum256([]byte(key))
	entries := []v1alpha1.Key{{Name: name, SHA256: hex.EncodeToString(sum[:])}}
	err := manifest.Validate(&v1alpha1.TenantQuota{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindTenantQuota},
		ObjectMeta: metav1.ObjectMeta{Name: tenant},
		Spec:       v1alpha1.TenantQuotaSpec{Keys: entries},
	})
	if err != nil {
		return err
	}
	if format == "json" {
		return json.NewEncoder(out).Encode(map[string]string{"tenant": tenant, "name": name, "key": key, "sha256": entries[0].SHA256})
	}
	entry, err := yaml.Marshal(entries)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "The key, which is not stored and cannot be shown again:\n\n  %s\n\nAdd this under spec.keys of TenantQuota %s. It is safe to commit:\n\n  %s\n",
		key, tenant, strings.ReplaceAll(strings.TrimSpace(string(entry)), "\n", "\n  "))
	return err
}
