package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tokenweir/tokenweir/internal/policy"
)

const (
	// tokenKeysInterval is how soon limiters learn of a rotated signing key.
	tokenKeysInterval = time.Minute
	tokenKeysRetry    = 10 * time.Second
	tokenKeysTimeout  = time.Second
)

// tokenKeys follows the public keys with which the cluster signs ServiceAccount tokens.
type tokenKeys struct {
	api rest.Interface

	due time.Time
	// current is nil until the first fetch succeeds, and then outlives failures.
	current *policy.TokenIssuer
}

// refresh fetches the keys if they are due.
func (t *tokenKeys) refresh(ctx context.Context, now time.Time) error {
	if now.Before(t.due) {
		return nil
	}
	t.due = now.Add(tokenKeysRetry)
	if t.current != nil {
		// A revocation may be waiting. The first fetch takes its time, or a restart could publish a policy without keys.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, tokenKeysTimeout)
		defer cancel()
	}
	var issuer policy.TokenIssuer
	if err := t.get(ctx, "/.well-known/openid-configuration", &issuer); err != nil {
		return err
	}
	if err := t.get(ctx, "/openid/v1/jwks", &issuer.Keys); err != nil {
		return err
	}
	t.current, t.due = &issuer, now.Add(tokenKeysInterval)
	return nil
}

func (t *tokenKeys) get(ctx context.Context, path string, into any) error {
	body, err := t.api.Get().AbsPath(path).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("fetching %s: %w", path, err)
	}
	return nil
}
