package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/cli/cluster"
)

const completionTimeout = 5 * time.Second

// kubeFlags are kubectl's flags for choosing a cluster, a user and a namespace.
type kubeFlags struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

func addKubeFlags(cmd *cobra.Command) *kubeFlags {
	k := &kubeFlags{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	flags := cmd.Flags()
	flags.StringVar(&k.rules.ExplicitPath, "kubeconfig", "", "the kubeconfig file (default: $KUBECONFIG, else ~/.kube/config)")
	flags.StringVar(&k.overrides.CurrentContext, "context", "", "the kubeconfig context")
	flags.StringVarP(&k.overrides.Context.Namespace, "namespace", "n", "", "the namespace")
	flags.StringVar(&k.overrides.AuthInfo.Impersonate, "as", "", "a user to impersonate")
	flags.StringArrayVar(&k.overrides.AuthInfo.ImpersonateGroups, "as-group", nil, "a group to impersonate; may be repeated")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("namespace", k.complete(corev1.SchemeGroupVersion.WithKind("Namespace"))))
	return k
}

func (k *kubeFlags) load() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(k.rules, &k.overrides)
}

func (k *kubeFlags) restConfig() (*rest.Config, error) {
	config, err := k.load().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: set KUBECONFIG or pass --kubeconfig")
	}
	return config, err
}

// connect returns a client, and the namespace that -n or the context names.
func (k *kubeFlags) connect() (*cluster.Client, string, error) {
	config, err := k.restConfig()
	if err != nil {
		return nil, "", err
	}
	namespace, _, err := k.load().Namespace()
	if err != nil {
		return nil, "", err
	}
	c, err := cluster.Connect(config)
	return c, namespace, err
}

// completeNames offers the namespace's objects of one of our kinds to the shell.
func (k *kubeFlags) completeNames(kind string) cobra.CompletionFunc {
	return k.complete(v1alpha1.GroupVersion.WithKind(kind))
}

func (k *kubeFlags) complete(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		names, err := k.listNames(cmd.Context(), kind, typed)
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (k *kubeFlags) listNames(ctx context.Context, kind schema.GroupVersionKind, prefix string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	c, namespace, err := k.connect()
	if err != nil {
		return nil, err
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := c.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing %s objects: %w", kind.Kind, err)
	}
	var names []string
	for _, item := range list.Items {
		if strings.HasPrefix(item.Name, prefix) {
			names = append(names, item.Name)
		}
	}
	return names, nil
}
