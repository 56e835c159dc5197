package policy

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"strings"
)

// KeyHash is the first half of a key's SHA-256: enough to identify it, and half the size in a Secret.
type KeyHash [16]byte

// HashKey hashes a key. Surrounding white space, such as a file's last newline, is not part of it.
func HashKey(key string) KeyHash {
	var buffer [128]byte // keeps keys of usual length off the heap
	sum := sha256.Sum256(append(buffer[:0], strings.TrimSpace(key)...))
	return KeyHash(sum[:16])
}

// ParseSHA256 reads a key's whole SHA-256 in hex.
func ParseSHA256(text string) (KeyHash, error) {
	sum, err := hex.DecodeString(text)
	if err != nil || len(sum) != sha256.Size {
		return KeyHash{}, errors.New("a SHA-256 is 64 hexadecimal digits")
	}
	return KeyHash(sum[:16]), nil
}

// MarshalText implements encoding.TextMarshaler.
func (h KeyHash) MarshalText() ([]byte, error) {
	return base64.RawStdEncoding.AppendEncode(nil, h[:]), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *KeyHash) UnmarshalText(text []byte) error {
	raw, err := base64.RawStdEncoding.AppendDecode(h[:0], text)
	if err != nil || len(raw) != len(h) {
		return errors.New("a key hash is 16 bytes in base64")
	}
	return nil
}
