package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// StartTLS runs a server that also listens for TLS, with a self-signed
// certificate, and returns the configuration that reaches that port.
func StartTLS(t testing.TB) (*Server, redisconn.Config) {
	t.Helper()
	certificate, key, err := selfSign()
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "server.pem")
	if err := os.WriteFile(file, append(key, certificate...), 0o600); err != nil {
		t.Fatal(err)
	}
	var port string
	server := start(t, func(*Server) []string {
		port = freePort(t)
		return []string{"--save", "", "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no"}
	})
	return server, redisconn.Config{Addresses: []string{net.JoinHostPort("127.0.0.1", port)}, TLS: true, CA: string(certificate)}
}

func selfSign() (certificatePEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotBefore:    time.Now().Add(-time.Hour),
		NotAfter:     time.Now().Add(24 * time.Hour),
		IPAddresses:  []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), nil
}
