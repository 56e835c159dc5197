package policy

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// The keys of a pool's Secret, and so the files in a limiter's policy folder.
const (
	// File holds the policy. The name carries the format: within it, fields are only added, and readers ignore
	// those they do not know. A new format is a second key beside this one, for as long as older limiters run.
	File = "policy.v1.json.gz"
	// PodsFile holds the number of the pool's pods in decimal, for a limiter that starts while Redis is down.
	// It is not part of the policy's version, so scaling needs no confirmation.
	PodsFile = "pods"
)

// maxDecodedBytes is far above what fits, compressed, in a Secret.
const maxDecodedBytes = 64 << 20

// SecretName names the Secret that holds a pool's policy, in the pool's namespace.
func SecretName(pool string) string { return "tokenweir-policy-" + pool }

// Encode compresses the policy and sets its Version. Equal policies give equal bytes.
func Encode(p *Policy) ([]byte, error) {
	var encoded bytes.Buffer
	zip := gzip.NewWriter(&encoded)
	if err := errors.Join(json.NewEncoder(zip).Encode(p), zip.Close()); err != nil {
		return nil, fmt.Errorf("encoding the policy: %w", err)
	}
	p.Version = VersionOf(encoded.Bytes())
	return encoded.Bytes(), nil
}

// VersionOf is the version of an encoded policy.
func VersionOf(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

// Decode reads what Encode wrote.
func Decode(encoded []byte) (*Policy, error) {
	zip, err := gzip.NewReader(bytes.NewReader(encoded))
	if err != nil {
		return nil, fmt.Errorf("the policy is not gzip: %w", err)
	}
	// Reading to the end is what verifies the checksum.
	document, err := io.ReadAll(io.LimitReader(zip, maxDecodedBytes))
	if err != nil {
		return nil, fmt.Errorf("the policy is damaged: %w", err)
	}
	p := &Policy{Version: VersionOf(encoded)}
	if err := json.Unmarshal(document, p); err != nil {
		return nil, fmt.Errorf("the policy is malformed: %w", err)
	}
	if p.Pool.ID == "" {
		return nil, errors.New("the policy names no pool")
	}
	return p, nil
}
