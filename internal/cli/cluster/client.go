// Package cluster is what the command line does in a Kubernetes cluster.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
)

func init() {
	// The libraries' logs would scribble over top. What matters reaches the user as an error.
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
}

// Client reads and writes tokenweir's kinds.
type Client struct {
	client.Client
	config *rest.Config
	// tenants is the API server, or a cache once WatchTenants has started one.
	tenants client.Reader
}

// Connect returns a client. It does not yet touch the network.
func Connect(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS = -1 // the commands pace themselves
	c, err := client.New(config, client.Options{Scheme: scheme})
	return &Client{Client: c, config: config, tenants: c}, err
}

// WatchTenants keeps a copy of the namespace's tenants until ctx ends, so that Read need not list them anew.
func (c *Client) WatchTenants(ctx context.Context, namespace string) error {
	tenants, err := cache.New(c.config, cache.Options{
		Scheme:                       c.Scheme(),
		Mapper:                       c.RESTMapper(),
		DefaultNamespaces:            map[string]cache.Config{namespace: {}},
		DefaultTransform:             cache.TransformStripManagedFields(),
		DefaultUnsafeDisableDeepCopy: new(true),
	})
	if err != nil {
		return err
	}
	go func() { _ = tenants.Start(ctx) }() // fails only when started twice
	if !tenants.WaitForCacheSync(ctx) {
		return ctx.Err()
	}
	c.tenants = tenants
	return nil
}

// Objects are the pools and tenants of a namespace.
type Objects struct {
	// Quota is nil when there is none, or when the user may not read it.
	Quota   *v1alpha1.ClusterQuota
	Pools   []v1alpha1.ModelPool
	Tenants []v1alpha1.TenantQuota
}

// Read returns the objects of a namespace, or of all if it is empty. They must not be changed. If tenants
// are named, as NAME or NAMESPACE/NAME, it returns only those, and fails if one is missing.
// Pools always come from the API server, so an error tells when a cache of tenants has gone stale.
func (c *Client) Read(ctx context.Context, namespace string, names ...string) (Objects, error) {
	var pools v1alpha1.ModelPoolList
	if err := c.List(ctx, &pools, client.InNamespace(namespace)); err != nil {
		return Objects{}, explain(err)
	}
	tenants, err := c.readTenants(ctx, namespace, names)
	if err != nil {
		return Objects{}, explain(err)
	}
	quota := &v1alpha1.ClusterQuota{}
	err = c.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterQuotaName}, quota)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		quota, err = nil, nil
	}
	return Objects{Quota: quota, Pools: pools.Items, Tenants: tenants}, err
}

func (c *Client) readTenants(ctx context.Context, namespace string, names []string) ([]v1alpha1.TenantQuota, error) {
	if len(names) == 0 {
		// Version 0 is served from the API server's cache, which spares it decoding every tenant from etcd.
		var all v1alpha1.TenantQuotaList
		err := c.tenants.List(ctx, &all, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		return all.Items, err
	}
	var tenants []v1alpha1.TenantQuota
	for _, typed := range slices.Compact(slices.Sorted(slices.Values(names))) {
		within, name, qualified := strings.Cut(typed, "/")
		if !qualified {
			within, name = namespace, typed
		}
		var named v1alpha1.TenantQuotaList
		if err := c.List(ctx, &named, client.InNamespace(within), client.MatchingFields{"metadata.name": name}); err != nil {
			return nil, err
		}
		if len(named.Items) == 0 {
			return nil, fmt.Errorf("no TenantQuota %q in %s", name, Place(within))
		}
		tenants = append(tenants, named.Items...)
	}
	return tenants, nil
}

// Place puts a namespace, or all of them if it is empty, in words.
func Place(namespace string) string {
	if namespace == "" {
		return "all namespaces"
	}
	return "namespace " + namespace
}

func explain(err error) error {
	if meta.IsNoMatchError(err) {
		return errors.New("this cluster has no tokenweir CRDs: install the chart, or choose another cluster with --context")
	}
	return err
}
