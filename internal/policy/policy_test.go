package policy

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tokenweir/tokenweir/internal/meter"
)

func sample() *Policy {
	return &Policy{
		Pool: Pool{ID: "ns/chat", Pricing: Pricing{Input: 600e6}, MaxBodyBytes: 1 << 20},
		Tenants: []Tenant{{
			ID: "ns/free", Limits: Limits{USDPerDay: 1e9, Concurrency: 0}, MaxWait: time.Second,
			Keys: []Key{{Name: "web", Hash: HashKey("secret"), ExpiresAt: time.Unix(1900000000, 0).UTC()}},
		}},
	}
}

func TestCodecRoundTrip(t *testing.T) {
	written := sample()
	encoded, err := Encode(written)
	if err != nil {
		t.Fatal(err)
	}
	read, err := Decode(encoded)
	if err != nil || !reflect.DeepEqual(read, written) {
		t.Fatalf("read %+v, %v; want %+v", read, err, written)
	}
	if again, _ := Encode(sample()); !bytes.Equal(again, encoded) {
		t.Error("equal policies gave different bytes")
	}
	for cut := range encoded {
		if _, err := Decode(encoded[:cut]); err == nil {
			t.Fatalf("a policy cut at byte %d was accepted", cut)
		}
	}
}

// A running limiter must be able to read a newer manager's policy, or a revocation would not arrive.
func TestDecodeIgnoresWhatItDoesNotKnow(t *testing.T) {
	var encoded bytes.Buffer
	zip := gzip.NewWriter(&encoded)
	_, _ = zip.Write([]byte(`{"novel":1,"pool":{"id":"ns/chat","novel":[2]},
		"tenants":[{"id":"ns/a","timeZone":"Mars/Olympus","stop":"novel","limits":{"wattsPerDay":5,"concurrency":2}}]}`))
	_ = zip.Close()
	p, err := Decode(encoded.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	tenant := &p.Tenants[0]
	if account := tenant.Account(); account.Meters[0] != (meter.Meter{Shape: meter.Slots, Limit: 2}) || account.Zone != time.UTC {
		t.Errorf("account = %+v", account)
	}
	if tenant.Stop == Running {
		t.Error("an unknown kind of stop lets requests through")
	}
}

func TestKeyHashes(t *testing.T) {
	sum := sha256.Sum256([]byte("tw-key"))
	parsed, err := ParseSHA256(hex.EncodeToString(sum[:]))
	if err != nil || parsed != HashKey("tw-key\r\n") {
		t.Errorf("a key with a line end does not match its SHA-256: %v", err)
	}
	if _, err := ParseSHA256("abcd"); err == nil {
		t.Error("a short hash was accepted")
	}
}

func TestMeters(t *testing.T) {
	got := Limits{TokensPerMinute: 100, TokenBurst: 500, RequestsPerMinute: 0, RequestBurst: 9}.meters(false)
	want := []meter.Meter{{Shape: meter.Bucket, Unit: meter.Requests}, {Shape: meter.Bucket, Unit: meter.Tokens, Limit: 500, PerMinute: 100}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("meters = %+v", got)
	}
	for _, info := range Kinds {
		if m := (Limits{info.Kind: 1}).meters(false); len(m) != 1 || KindOf(m[0]) != info.Kind {
			t.Errorf("%s has no meter of its own", info.Kind)
		}
	}
	if Amount(meter.NanoUSD, 2.01) != 2_010_000_000 {
		t.Error("dollars are not rounded to the nearest")
	}
}

func TestCostStaysWithinTheHold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		price, tokens := rapid.Int64Range(0, 1e15), rapid.Int64Range(0, 1e13)
		p := Pricing{Input: price.Draw(t, "in"), CachedInput: price.Draw(t, "cached"), Output: price.Draw(t, "out")}
		input, output := tokens.Draw(t, "input"), tokens.Draw(t, "output")
		cost := p.Cost(input, rapid.Int64Range(0, input).Draw(t, "hits"), output, 0)
		if most := p.MostCost(input, output); cost < 0 || cost > most || most > meter.Max {
			t.Fatalf("cost %d, most %d", cost, most)
		}
		if budget := price.Draw(t, "budget"); p.MostCost(0, p.OutputFor(budget)) > budget {
			t.Fatal("OutputFor buys more than the budget")
		}
	})
}
