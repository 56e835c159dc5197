package controller

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// RedisOptions say where Redis is, and where its credentials are.
type RedisOptions struct {
	Config redisconn.Config
	// Secret, if it has a name, holds any of password, username, sentinelUsername, sentinelPassword and ca.crt.
	Secret client.ObjectKey
	// GeneratePassword fills in the Secret's password when it has none.
	GeneratePassword bool
	// ExactPassword keeps a final newline, for a Redis that takes its password from the same Secret.
	ExactPassword bool
}

const passwordKey = "password"

// redisCredentials follows the Redis Secret.
type redisCredentials struct {
	RedisOptions
	cache  client.Reader
	client client.Client
	conn   *redisconn.Conn

	version string
	// current is the last configuration that made sense. It outlives a deleted or broken Secret,
	// so that neither holds up a revocation.
	current *redisconn.Config
}

// refresh returns the configuration for limiters, and applies it to the manager's own connection.
// With an error it returns the last good one, if there was any.
func (r *redisCredentials) refresh(ctx context.Context) (*redisconn.Config, error) {
	if r.Secret.Name == "" {
		return &r.Config, nil
	}
	version, err := secretVersion(ctx, r.cache, r.Secret)
	if err == nil && (version != r.version || r.current == nil) {
		if err = r.load(ctx); err == nil {
			r.version = version
		}
	}
	if err != nil {
		return r.current, fmt.Errorf("the Redis Secret %s: %w", r.Secret, err)
	}
	return r.current, nil
}

func (r *redisCredentials) load(ctx context.Context) error {
	var secret corev1.Secret
	if err := r.client.Get(ctx, r.Secret, &secret); err != nil {
		return err
	}
	if r.GeneratePassword && len(secret.Data[passwordKey]) == 0 {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[passwordKey] = []byte(r.password())
		if err := r.client.Update(ctx, &secret); err != nil {
			return err
		}
	}
	// A value made from a file usually ends in a newline.
	value := func(key string) string { return strings.TrimRight(string(secret.Data[key]), "\r\n") }
	credentials := redisconn.Config{
		Username: value("username"), Password: value(passwordKey), CA: string(secret.Data["ca.crt"]),
		SentinelUsername: value("sentinelUsername"), SentinelPassword: value("sentinelPassword"),
	}
	if r.ExactPassword {
		credentials.Password = string(secret.Data[passwordKey])
	}
	return r.adopt(credentials)
}

// adopt puts credentials in force, with the configured servers.
func (r *redisCredentials) adopt(credentials redisconn.Config) error {
	config := r.Config
	config.Username, config.Password = cmp.Or(credentials.Username, config.Username), credentials.Password
	config.SentinelUsername, config.SentinelPassword = credentials.SentinelUsername, credentials.SentinelPassword
	if config.TLS {
		config.CA = credentials.CA
	}
	if err := r.conn.Update(config); err != nil {
		return err
	}
	r.current = &config
	return nil
}

// password is the one that Redis is running with, if a replaced manifest emptied the Secret, or else a new one.
func (r *redisCredentials) password() string {
	if r.current != nil {
		return r.current.Password
	}
	random := make([]byte, 24)
	rand.Read(random)
	return hex.EncodeToString(random)
}
