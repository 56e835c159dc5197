package manager

import (
	"flag"
	"strings"
	"testing"
)

// TestManager shares one API server, as starting it takes longer than most cases.
func TestManager(t *testing.T) {
	r := startRig(t)
	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(*space){
			"Ready waits for every pod":         testReadyWaitsForEveryPod,
			"Secrets and tiers are waited for":  testIndirectEdits,
			"a lost refresh is repeated":        testLostRefresh,
			"one edit writes one status":        testOneEditWritesOneStatus,
			"any order converges":               testAnyOrder,
			"a second apply changes nothing":    testSecondApply,
			"other namespaces":                  testOtherNamespaces,
			"a misspelt limit stalls":           testMisspeltLimit,
			"the policy Secret is repaired":     testSecretRepair,
			"pods are counted":                  testPodCounts,
			"a deleted pool outlasts its pods":  testFinalizer,
			"the rule follows the pods":         testRule,
			"use, Events and metrics":           testUsage,
			"token-signing keys reach limiters": testTokenKeys,
			"the cache holds little":            testCacheIsLean,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(r.space(t))
			})
		}
	})
	// These disturb the whole cluster, Redis or the manager.
	for _, c := range []struct {
		name string
		test func(*space)
	}{
		{"the brake", testBrake},
		{"a revocation needs no Redis", testRevocationWithoutRedis},
		{"spend is restored", testRestore},
		{"a restart leaves tenants and policies alone", testRestart},
		{"the Redis password", testRedisPassword},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(r.space(t)) })
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--redis-address=r:1": "--limiter-image",
		"--limiter-image=i":   "--redis-address",
		"--limiter-image=i --redis-address=r:1 --redis-generate-password":    "--redis-secret",
		"--limiter-image=i --redis-address=r:1 --status-writes-per-second=0": "must be positive",
	} {
		var opts Options
		flags := flag.NewFlagSet("manager", flag.ContinueOnError)
		opts.BindFlags(flags)
		must(t, flags.Parse(strings.Fields(args)))
		if err := Run(t.Context(), nil, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want an error naming %s", args, err, want)
		}
	}
}
