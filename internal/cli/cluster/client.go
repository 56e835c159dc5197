// Package cluster is what the command line does in a Kubernetes cluster.
package cluster

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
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

// Read returns the objects of a namespace, or of all if it is empty. They must not be changed.
// Pools always come from the API server, so an error tells when a cache of tenants has gone stale.
func (c *Client) Read(ctx context.Context, namespace string) (Objects, error) {
	var pools v1alpha1.ModelPoolList
	if err := c.List(ctx, &pools, client.InNamespace(namespace)); err != nil {
		return Objects{}, explain(err)
	}
	var tenants v1alpha1.TenantQuotaList
	if err := c.tenants.List(ctx, &tenants, client.InNamespace(namespace)); err != nil {
		return Objects{}, explain(err)
	}
	quota := &v1alpha1.ClusterQuota{}
	err := c.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterQuotaName}, quota)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		quota, err = nil, nil
	}
	return Objects{Quota: quota, Pools: pools.Items, Tenants: tenants.Items}, err
}

func explain(err error) error {
	if meta.IsNoMatchError(err) {
		return errors.New("this cluster has no tokenweir CRDs: install the chart, or choose another cluster with --context")
	}
	return err
}
