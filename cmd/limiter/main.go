// The limiter is the sidecar that enforces a pool's policy in front of one vLLM.
package main

import (
	"context"
	"flag"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/tokenweir/tokenweir/internal/limiter"
)

func main() {
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	if err := run(log); err != nil {
		log.Error("the limiter has stopped", "error", err)
		os.Exit(1)
	}
}

func run(log *slog.Logger) error {
	options := limiter.Options{
		Name: os.Getenv("POD_NAME"), PodIP: os.Getenv("POD_IP"), UpstreamKey: os.Getenv("TOKENWEIR_UPSTREAM_KEY"), Log: log,
	}
	listen := flag.String("listen", ":8000", "address for clients")
	admin := flag.String("admin", ":9000", "address for probes and metrics")
	policyDir := flag.String("policy-dir", "/etc/tokenweir", "folder in which the pool's policy Secret is mounted")
	flag.StringVar(&options.Upstream, "upstream", "", "the engine's URL")
	flag.StringVar(&options.RootPath, "root-path", "", "the engine's --root-path")
	flag.Float64Var(&options.GPUs, "gpus", 1, "GPUs that the engine has")
	flag.IntVar(&options.MaxNumSeqs, "max-num-seqs", 0, "the engine's --max-num-seqs")
	flag.IntVar(&options.MaxNumBatchedTokens, "max-num-batched-tokens", 0, "the engine's --max-num-batched-tokens")
	flag.BoolVar(&options.LogRequests, "log-requests", false, "log every request, not only refusals")
	flag.Parse()

	l, err := limiter.New(options)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	var config net.ListenConfig
	trafficListener, err := config.Listen(ctx, "tcp", *listen)
	if err != nil {
		return err
	}
	adminListener, err := config.Listen(ctx, "tcp", *admin)
	if err != nil {
		return err
	}
	log.Info("listening", "traffic", trafficListener.Addr().String(), "admin", adminListener.Addr().String())
	// A revocation or the brake must still arrive while requests drain.
	go l.WatchPolicy(context.WithoutCancel(ctx), *policyDir)
	return l.Serve(ctx, trafficListener, adminListener)
}
