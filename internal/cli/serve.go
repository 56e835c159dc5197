package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tokenweir/tokenweir/internal/cli/manifest"
	"github.com/tokenweir/tokenweir/internal/limiter"
	"github.com/tokenweir/tokenweir/internal/policy"
	"github.com/tokenweir/tokenweir/internal/redisconn"
)

const upstreamKeyVariable = "TOKENWEIR_UPSTREAM_KEY"

type serveOptions struct {
	paths           []string
	namespace, pool string
	redisURL        string
	listen, admin   string
	limiter         limiter.Options

	redis *redisconn.Config
}

func newServeCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve -f FILE|DIR --upstream URL --redis URL|memory",
		Short: "Run the limiter without Kubernetes, in front of any OpenAI-compatible URL",
		Long: `Run the limiter on manifests in files, Secrets included, without Kubernetes.

It reloads when the files change, and keeps the last good policy if they are wrong. Limiters that
share a Redis share their quotas. The upstream's own API key is read from ` + upstreamKeyVariable + `.`,
		Example: `  tokenweir serve -f quotas/ --upstream http://127.0.0.1:8000 --redis memory
  tokenweir serve -f quotas/ --pool chat --upstream http://127.0.0.1:8000 --redis redis://redis:6379 --listen :8080`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	addFilenameFlag(cmd, &o.paths)
	addDefaultNamespaceFlag(cmd, &o.namespace)
	flags := cmd.Flags()
	flags.StringVar(&o.limiter.Upstream, "upstream", "", "the engine's base URL")
	flags.StringVar(&o.redisURL, "redis", "", "a redis:// or rediss:// URL, or memory to forget all use on exit (default: $"+redisURLVariable+")")
	flags.StringVar(&o.pool, "pool", "", "the ModelPool to serve, if the files hold several")
	flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "the address for clients")
	flags.StringVar(&o.admin, "admin", "", "an address for /healthz, /readyz and /metrics (default: none)")
	flags.Float64Var(&o.limiter.GPUs, "gpus", 1, "the engine's GPUs, for GPU-seconds")
	flags.BoolVar(&o.limiter.LogRequests, "log-requests", false, "log every request, not only refusals")
	cobra.CheckErr(cmd.MarkFlagRequired("upstream"))
	return cmd
}

func (o *serveOptions) run(cmd *cobra.Command) error {
	log := slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	o.limiter.Log, o.limiter.OwnRule, o.limiter.UpstreamKey = log, true, os.Getenv(upstreamKeyVariable)
	if gpus := o.limiter.GPUs; !(gpus > 0 && gpus <= 1e6) {
		return fmt.Errorf("--gpus: %v is not a number of GPUs", gpus)
	}
	if err := o.chooseStore(); err != nil {
		return err
	}
	files, err := manifest.ReadFiles(o.paths, cmd.InOrStdin())
	if err != nil {
		return err
	}
	first, err := o.compile(files)
	if err != nil {
		return listProblems(err)
	}
	o.pool = first.Pool.ID // a second pool in the files must not stop reloads

	traffic, admin, err := o.openPorts(cmd.Context())
	if err != nil {
		return err
	}
	defer closeAll(traffic, admin)
	host, _ := os.Hostname() // the name only tells limiters apart, which the rest of it does too
	o.limiter.Name = fmt.Sprintf("%s/%d/%s", host, os.Getpid(), traffic.Addr())
	server, err := limiter.New(o.limiter)
	if err != nil {
		return err
	}
	if err := server.Apply(first); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(cmd.Context())
	var reloading sync.WaitGroup
	defer reloading.Wait()
	defer stop()
	if !slices.Contains(o.paths, "-") {
		reloading.Go(func() { o.reload(ctx, server, files) })
	}
	addresses := []any{"pool", o.pool, "listen", traffic.Addr().String()}
	if admin != nil {
		addresses = append(addresses, "admin", admin.Addr().String())
	}
	log.Info("serving", addresses...)
	return server.Serve(ctx, traffic, admin)
}

func (o *serveOptions) chooseStore() error {
	switch url := cmp.Or(o.redisURL, os.Getenv(redisURLVariable)); url {
	case "":
		return errors.New("say where to count use: --redis URL, or --redis memory to forget it on exit")
	case "memory":
		o.limiter.Memory = limiter.NewMemory(time.Now)
		return nil
	default:
		config, err := redisconn.ParseURL(url)
		o.redis = &config
		return err
	}
}

func (o *serveOptions) openPorts(ctx context.Context) (traffic, admin net.Listener, err error) {
	var config net.ListenConfig
	if traffic, err = config.Listen(ctx, "tcp", o.listen); err != nil {
		return nil, nil, fmt.Errorf("--listen: %w", err)
	}
	if o.admin == "" {
		return traffic, nil, nil
	}
	if admin, err = config.Listen(ctx, "tcp", o.admin); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("--admin: %w", err), traffic.Close())
	}
	return traffic, admin, nil
}

func closeAll(listeners ...net.Listener) {
	for _, listener := range listeners {
		if listener != nil {
			_ = listener.Close() // Serve has closed it already, unless it never ran
		}
	}
}

// compile returns the pool's policy. As in a cluster, a problem between objects stops only what it concerns.
func (o *serveOptions) compile(files []manifest.File) (*policy.Policy, error) {
	set, err := manifest.Load(files, o.namespace)
	if err != nil {
		return nil, err
	}
	set.Redis = o.redis
	output, problems := set.Compile()
	for _, problem := range problems {
		o.limiter.Log.Warn("problem in the manifests", "problem", problem.Error())
	}
	all := slices.Sorted(maps.Keys(output.Policies))
	chosen := slices.DeleteFunc(slices.Clone(all), func(id string) bool { return o.pool != "" && !namesObject(o.pool, id) })
	switch {
	case len(all) == 0:
		return nil, errors.New("the files hold no ModelPool")
	case len(chosen) == 0:
		return nil, fmt.Errorf("the files hold no ModelPool %q, only %s", o.pool, strings.Join(all, ", "))
	case len(chosen) > 1:
		return nil, fmt.Errorf("choose a pool with --pool: %s", strings.Join(chosen, ", "))
	}
	compiled := output.Policies[chosen[0]]
	_, err = policy.Encode(compiled) // sets its version
	return compiled, err
}

func (o *serveOptions) reload(ctx context.Context, server *limiter.Limiter, current []manifest.File) {
	manifest.Watch(ctx, o.paths, current, func(files []manifest.File, err error) {
		var compiled *policy.Policy
		if err == nil {
			compiled, err = o.compile(files)
		}
		if err == nil {
			err = server.Apply(compiled)
		}
		if err != nil {
			o.limiter.Log.Error("the manifests are wrong; keeping the last good policy", "error", err.Error())
			return
		}
		o.limiter.Log.Info("reloaded the manifests", "version", compiled.Version)
	})
}
