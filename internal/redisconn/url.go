package redisconn

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
)

// ParseURL reads
//
//	redis://[[user]:password@]host[:port][/db][?option=value&...]
//
// or rediss:// for TLS. The options are mode, addr (a further address; may be
// repeated), master_name, sentinel_username, sentinel_password, ca_file and
// server_name. Errors never repeat the URL, which may hold a password.
func ParseURL(raw string) (Config, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Fragment != "" {
		return Config{}, errors.New("redis: the URL cannot be parsed; percent-encode special characters in the password")
	}
	if u.Scheme != "redis" && u.Scheme != "rediss" {
		return Config{}, errors.New("redis: the URL must start with redis:// or rediss://")
	}
	config := Config{TLS: u.Scheme == "rediss", Username: u.User.Username(), Addresses: []string{u.Host}}
	config.Password, _ = u.User.Password()
	if u.Port() == "" {
		config.Addresses[0] = net.JoinHostPort(u.Hostname(), "6379")
	}
	if db := strings.TrimPrefix(u.Path, "/"); db != "" {
		if config.DB, err = strconv.Atoi(db); err != nil {
			return Config{}, errors.New("redis: the URL's path is not a database number")
		}
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return Config{}, errors.New("redis: the URL's options cannot be parsed")
	}
	for name, values := range options {
		if err := config.setOption(name, values); err != nil {
			return Config{}, err
		}
	}
	if config.Mode == "" && config.MasterName != "" {
		config.Mode = Sentinel
	}
	if err := config.Validate(); err != nil {
		return Config{}, err
	}
	return config, nil
}

func (c *Config) setOption(name string, values []string) error {
	value := values[len(values)-1]
	switch name {
	case "addr":
		c.Addresses = append(c.Addresses, values...)
	case "mode":
		c.Mode = Mode(value)
	case "master_name":
		c.MasterName = value
	case "sentinel_username":
		c.SentinelUsername = value
	case "sentinel_password":
		c.SentinelPassword = value
	case "server_name":
		c.ServerName = value
	case "ca_file":
		pem, err := os.ReadFile(value)
		if err != nil {
			return fmt.Errorf("redis: ca_file: %w", err)
		}
		c.CA = string(pem)
	default:
		return errors.New("redis: the URL has an option other than mode, addr, master_name, " +
			"sentinel_username, sentinel_password, ca_file and server_name")
	}
	return nil
}
