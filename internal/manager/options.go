package manager

import (
	"errors"
	"flag"
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/internal/manager/controller"
	"github.com/tokenweir/tokenweir/internal/manager/webhook"
)

// disabledAddress turns an endpoint off.
const disabledAddress = "0"

// Options configure a manager. Fill them in with BindFlags.
type Options struct {
	// Namespace holds the manager's own Secrets, Service and lease.
	Namespace      string
	MetricsAddress string
	HealthAddress  string
	LeaderElect    bool
	Controller     controller.Options
	Webhook        webhook.Options
}

// BindFlags sets the defaults, and defines a flag for each option.
func (o *Options) BindFlags(flags *flag.FlagSet) {
	text := func(into *string, name, value, usage string) { flags.StringVar(into, name, value, usage) }
	list := func(into *[]string, name, usage string) {
		flags.Func(name, usage, func(value string) error {
			*into = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
			return nil
		})
	}
	text(&o.Namespace, "namespace", "tokenweir-system", "the manager's own namespace")
	text(&o.MetricsAddress, "metrics-bind-address", ":8443", "where to serve /metrics, over TLS and to authorised callers; 0 turns it off")
	text(&o.HealthAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz; 0 turns them off")
	flags.BoolVar(&o.LeaderElect, "leader-elect", false, "run the controllers in only one replica at a time")
	flags.Float64Var(&o.Controller.StatusWritesPerSecond, "status-writes-per-second", 50,
		"the most status writes a second; refreshing tenants' use takes at most a fifth")
	flags.DurationVar(&o.Controller.UsageInterval, "usage-interval", 5*time.Second, "how often use is read from Redis")

	inject := &o.Controller.Inject
	text(&inject.Image, "limiter-image", "", "the image of the sidecar (required)")
	text((*string)(&inject.PullPolicy), "limiter-image-pull-policy", "", "the sidecar's imagePullPolicy")
	list(&inject.PullSecrets, "limiter-image-pull-secrets", "image pull Secrets to add to injected pods, separated by commas")

	text(&o.Webhook.Service, "webhook-service", "tokenweir-webhook", "the Service in front of the webhook")
	text(&o.Webhook.Secret, "webhook-secret", "tokenweir-webhook", "the Secret that keeps the webhook's certificates")
	text(&o.Webhook.Configuration, "webhook-configuration", "tokenweir", "the MutatingWebhookConfiguration whose caBundle is kept current")
	text(&o.Webhook.Host, "webhook-host", "", "the webhook's address; every address by default")
	flags.IntVar(&o.Webhook.Port, "webhook-port", 9443, "the webhook's port; 0 turns it off")

	redis := &o.Controller.Redis
	list(&redis.Config.Addresses, "redis-address", "host:port of Redis, its sentinels or some cluster nodes, separated by commas (required)")
	text((*string)(&redis.Config.Mode), "redis-mode", "single", "single, sentinel or cluster")
	text(&redis.Config.MasterName, "redis-master-name", "", "the master's name, in the mode sentinel")
	flags.IntVar(&redis.Config.DB, "redis-db", 0, "the database number")
	text(&redis.Config.Username, "redis-username", "", "the ACL user, unless the Secret names one")
	flags.BoolVar(&redis.Config.TLS, "redis-tls", false, "connect to Redis with TLS")
	text(&redis.Config.ServerName, "redis-tls-server-name", "", "the name to expect in Redis's certificate; the host by default")
	text(&redis.Secret.Name, "redis-secret", "",
		"a Secret in the manager's namespace with any of password, username, sentinelUsername, sentinelPassword and ca.crt")
	flags.BoolVar(&redis.ExactPassword, "redis-exact-password", false, "keep a final newline in that Secret's password, as a Redis started from it does")
	flags.BoolVar(&redis.GeneratePassword, "redis-generate-password", false, "put a random password in that Secret when it has none")
}

// complete checks the options, and passes on those that several parts share.
func (o *Options) complete() error {
	switch c := &o.Controller; {
	case c.Inject.Image == "":
		return errors.New("--limiter-image is required")
	case len(c.Redis.Config.Addresses) == 0:
		return errors.New("--redis-address is required")
	case c.Redis.GeneratePassword && c.Redis.Secret.Name == "":
		return errors.New("--redis-generate-password needs --redis-secret")
	case !(c.StatusWritesPerSecond > 0) || c.UsageInterval <= 0:
		return errors.New("--status-writes-per-second and --usage-interval must be positive")
	}
	o.Controller.Redis.Secret.Namespace = o.Namespace
	o.Webhook.Namespace, o.Webhook.Inject = o.Namespace, o.Controller.Inject
	return nil
}
