// Package redisconn is the one way that tokenweir connects to Redis or Valkey:
// a single server, Sentinel or Cluster, with TLS and ACL users.
package redisconn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
)

// Mode is how the servers are organised.
type Mode string

// The modes. The empty Mode means Single.
const (
	Single   Mode = "single"
	Sentinel Mode = "sentinel"
	Cluster  Mode = "cluster"
)

// Config says where Redis is and how to log in. Its JSON holds the passwords;
// printing or logging it does not.
type Config struct {
	// Addresses are host:port pairs: the server, the sentinels, or some cluster nodes.
	Addresses []string `json:"addresses"`
	Mode      Mode     `json:"mode,omitempty"`
	// MasterName is the name under which the sentinels know the master.
	MasterName string `json:"masterName,omitempty"`
	DB         int    `json:"db,omitempty"`

	Username         string `json:"username,omitempty"`
	Password         string `json:"password,omitempty"`
	SentinelUsername string `json:"sentinelUsername,omitempty"`
	SentinelPassword string `json:"sentinelPassword,omitempty"`

	TLS bool `json:"tls,omitempty"`
	// CA is PEM. When empty, the system's roots are trusted.
	CA string `json:"ca,omitempty"`
	// ServerName is the name to expect in certificates. When empty, it is the host dialled.
	ServerName string `json:"serverName,omitempty"`
}

// String describes the servers without the credentials.
func (c Config) String() string {
	return fmt.Sprintf("%s Redis at %s", c.mode(), strings.Join(c.Addresses, ","))
}

// GoString keeps the credentials out of %#v.
func (c Config) GoString() string { return c.String() }

// LogValue keeps the credentials out of structured logs.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.String()) }

func (c Config) mode() Mode {
	if c.Mode == "" {
		return Single
	}
	return c.Mode
}

// Validate names the first thing that would make a connection impossible.
func (c Config) Validate() error {
	if len(c.Addresses) == 0 {
		return errors.New("redis: no address given")
	}
	for i, address := range c.Addresses {
		// The address is not quoted: a URL put here by mistake may hold a password.
		if !isHostPort(address) {
			return fmt.Errorf("redis: address %d is not of the form host:port", i+1)
		}
	}
	switch mode := c.mode(); {
	case mode != Single && mode != Sentinel && mode != Cluster:
		return fmt.Errorf("redis: mode %q is not single, sentinel or cluster", mode)
	case mode == Single && len(c.Addresses) > 1:
		return errors.New("redis: several addresses need the mode sentinel or cluster")
	case mode == Sentinel && c.MasterName == "":
		return errors.New("redis: the mode sentinel needs a master name")
	case mode != Sentinel && c.MasterName != "":
		return errors.New("redis: a master name needs the mode sentinel")
	case c.DB < 0:
		return errors.New("redis: the database number is negative")
	case mode == Cluster && c.DB != 0:
		return errors.New("redis: a cluster has only database 0")
	case !c.TLS && (c.CA != "" || c.ServerName != ""):
		return errors.New("redis: a CA or a server name is given, but TLS is off")
	}
	_, err := c.tlsConfig()
	return err
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || strings.ContainsAny(host, "@/ ") {
		return false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0
}

// tlsConfig is nil when TLS is off.
func (c Config) tlsConfig() (*tls.Config, error) {
	if !c.TLS {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.ServerName}
	if c.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(c.CA)) {
			return nil, errors.New("redis: the CA holds no PEM certificate")
		}
	}
	return config, nil
}
