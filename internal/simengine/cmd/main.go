// Command cmd serves the simulated engine. It takes vLLM's command line, so that it can stand in for `vllm` in a pod.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/tokenweir/tokenweir/internal/simengine"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "simulated vllm:", err)
		os.Exit(1)
	}
}

func run() error {
	config, address, err := parse(os.Args[1:], os.Getenv("VLLM_API_KEY"))
	if err != nil {
		return err
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Println("listening on", listener.Addr())
	// As on vLLM, idle connections close after 5 s, and a signal cuts whatever is open.
	server := &http.Server{Handler: simengine.New(config), ReadHeaderTimeout: time.Minute, IdleTimeout: 5 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-stop:
		return server.Close()
	}
}

// parse reads `serve MODEL [flags]`. The last of a repeated flag wins, and flags that mean nothing here are ignored.
func parse(args []string, environmentKey string) (c simengine.Config, address string, err error) {
	flags := pflag.NewFlagSet("vllm serve MODEL", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	host := flags.String("host", "0.0.0.0", "address to listen on")
	port := flags.String("port", "8000", "port to listen on")
	model := flags.String("model", "", "the model, if it is not an argument")
	flags.StringVar(&c.Model, "served-model-name", "", "name to serve the model under")
	flags.StringVar(&c.APIKey, "api-key", "", "key that guards /v1")
	flags.IntVar(&c.MaxModelLen, "max-model-len", 0, "context length")
	flags.IntVar(&c.MaxNumSeqs, "max-num-seqs", 0, "sequences in a step")
	flags.IntVar(&c.MaxNumBatchedTokens, "max-num-batched-tokens", 0, "tokens in a step")
	flags.IntVar(&c.StreamInterval, "stream-interval", 0, "tokens in a stream's event")
	flags.BoolVar(&c.PrefixCache, "enable-prompt-tokens-details", false, "cache prefixes, and report cached tokens")
	flags.BoolVar(&c.Instant, "sim-instant", false, "answer with no delay")
	flags.IntVar(&c.KVTokens, "sim-kv-tokens", 0, "size of the KV cache")
	flags.IntVar(&c.OutputTokens, "sim-output-tokens", 0, "where an answer ends by itself")
	flags.DurationVar(&c.StepTime, "sim-step-time", 0, "time of an empty step")
	flags.DurationVar(&c.DecodeTime, "sim-decode-time", 0, "time that a generating sequence adds to a step")
	flags.DurationVar(&c.PrefillTime, "sim-prefill-time", 0, "time that a prompt token adds to a step")
	if err := flags.Parse(args); err != nil {
		return c, "", err
	}
	if min(c.MaxModelLen, c.MaxNumSeqs, c.MaxNumBatchedTokens, c.StreamInterval, c.KVTokens, c.OutputTokens) < 0 {
		return c, "", errors.New("sizes must not be negative")
	}
	c.Model, c.APIKey = cmp.Or(c.Model, flags.Arg(1), *model), cmp.Or(c.APIKey, environmentKey)
	return c, net.JoinHostPort(*host, *port), nil
}
