// Package engine talks to vLLM, or to whatever else serves its API.
package engine

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	dialTimeout = 5 * time.Second
	// maxIdle is below the 5 s after which vLLM closes a connection.
	maxIdle = 3 * time.Second
	// A connection that rested longer than this is checked before use.
	trustedIdle = 10 * time.Millisecond
	// maxUnreadBytes keeps the kernel from collecting megabytes, in the container's memory, behind a slow client.
	maxUnreadBytes = 96 << 10
)

// DialFunc opens a connection.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

func (dial DialFunc) bounded(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := dial(ctx, network, address)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetReadBuffer(maxUnreadBytes)
	}
	return conn, err
}

// Client keeps connections to one engine. Unlike http.Transport it runs no goroutine for a connection:
// the caller's goroutine writes and reads, which halves the cost of a request.
type Client struct {
	base          *url.URL
	address       string
	authorization string
	dial          DialFunc
	transport     *http.Transport

	mu     sync.Mutex
	idle   []*conn // oldest first
	closed bool

	retries retryBudget
	info    atomic.Pointer[Info]
	probing chan struct{}
	// probeAfter spaces out probes that requests start. It is guarded by probing.
	probeAfter time.Time
}

// New makes a client for the engine at a base URL, with or without a final /v1. Key and dial are optional.
func New(baseURL, key string, dial DialFunc) (*Client, error) {
	base, err := url.Parse(baseURL)
	if err != nil || base.Hostname() == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return nil, errors.New("the upstream must be a URL such as http://127.0.0.1:8000")
	}
	if base.User != nil || base.RawQuery != "" {
		return nil, errors.New("the upstream URL takes no credentials or query; its key goes in TOKENWEIR_UPSTREAM_KEY")
	}
	base.Path = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/v1")
	if dial == nil {
		dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	port := base.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[base.Scheme]
	}
	c := &Client{base: base, address: net.JoinHostPort(base.Hostname(), port), dial: dial, probing: make(chan struct{}, 1)}
	c.transport = &http.Transport{DialContext: dial.bounded, IdleConnTimeout: maxIdle, MaxIdleConnsPerHost: 16, DisableCompression: true}
	if key = strings.TrimSpace(key); key != "" {
		if strings.ContainsAny(key, "\r\n") {
			return nil, errors.New("the upstream's key has a line break inside it")
		}
		c.authorization = "Bearer " + key
	}
	return c, nil
}

// URL is the engine's base URL.
func (c *Client) URL() *url.URL { return c.base }

// Transport carries calls that are not metered, and so need not be fast.
func (c *Client) Transport() http.RoundTripper { return c.transport }

// Authorize replaces the credentials in h with the engine's own.
func (c *Client) Authorize(h http.Header) {
	RemoveCredentials(h)
	if c.authorization != "" {
		h.Set("Authorization", c.authorization)
	}
}

// RemoveCredentials removes the headers that can carry a key.
func RemoveCredentials(h http.Header) {
	delete(h, "Authorization")
	delete(h, "X-Api-Key")
}

func (c *Client) connect(ctx context.Context) (*conn, error) {
	for {
		pooled := c.takeIdle()
		if pooled == nil {
			break
		}
		if rested := time.Since(pooled.idleSince); rested < trustedIdle || (rested < maxIdle && stillOpen(pooled.raw)) {
			return pooled, nil
		}
		pooled.close()
	}
	raw, err := c.dial.bounded(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	if c.base.Scheme == "http" {
		return newConn(raw, raw), nil
	}
	secure := tls.Client(raw, &tls.Config{ServerName: c.base.Hostname(), MinVersion: tls.VersionTLS12})
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return newConn(raw, secure), nil
}

func (c *Client) takeIdle() *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.idle) - 1
	if last < 0 {
		return nil
	}
	newest := c.idle[last]
	c.idle[last], c.idle = nil, c.idle[:last]
	return newest
}

func (c *Client) putIdle(used *conn) {
	used.idleSince = time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		used.close()
		return
	}
	c.idle = append(c.idle, used)
}

// Prune closes connections that have rested too long to be used again.
func (c *Client) Prune(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.idle) > 0 && (c.closed || now.Sub(c.idle[0].idleSince) >= maxIdle) {
		c.idle[0].close()
		c.idle[0], c.idle = nil, c.idle[1:]
	}
}

// Close closes idle connections, and busy ones as they finish.
func (c *Client) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.Prune(time.Time{})
	c.transport.CloseIdleConnections()
}
