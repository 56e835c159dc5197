// Package manager assembles the control plane: the controllers, the webhook, and their endpoints.
package manager

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/tokenweir/tokenweir/api/v1alpha1"
	"github.com/tokenweir/tokenweir/internal/manager/controller"
	"github.com/tokenweir/tokenweir/internal/manager/webhook"
)

// Run runs a manager until the context ends, or it loses the leadership.
func Run(ctx context.Context, cluster *rest.Config, opts Options) error {
	if err := opts.complete(); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	cacheOptions, err := controller.CacheOptions()
	if err := errors.Join(err, clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(cluster, ctrl.Options{
		Scheme: scheme,
		Cache:  cacheOptions,
		Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}},
		// Run may be called again in one process.
		Controller: config.Controller{SkipNameValidation: new(true)},
		Metrics: metricsserver.Options{
			BindAddress:    opts.MetricsAddress,
			SecureServing:  true,
			FilterProvider: filters.WithAuthenticationAndAuthorization,
		},
		HealthProbeBindAddress:        opts.HealthAddress,
		LeaderElection:                opts.LeaderElect,
		LeaderElectionID:              "tokenweir-manager",
		LeaderElectionNamespace:       opts.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	collector, err := controller.Setup(mgr, opts.Controller)
	if err != nil {
		return err
	}
	if opts.Webhook.Port != 0 {
		if err := webhook.Setup(mgr, opts.Webhook); err != nil {
			return err
		}
	}
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	if opts.MetricsAddress != disabledAddress {
		if err := ctrlmetrics.Registry.Register(collector); err != nil {
			return err
		}
		defer ctrlmetrics.Registry.Unregister(collector)
	}
	return mgr.Start(ctx)
}
