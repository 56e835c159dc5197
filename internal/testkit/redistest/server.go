// Package redistest runs real Redis servers for tests, on loopback, and breaks them on request.
// The program is redis-server on PATH, or what TOKENWEIR_REDIS_SERVER names (valkey-server, say).
package redistest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tokenweir/tokenweir/internal/redisconn"
)

// patience is how long anything may take on a busy machine.
const patience = 90 * time.Second

// Server is one server process. It is killed when the test ends.
type Server struct {
	// Addr is host:port. It stays the same across restarts.
	Addr string

	t       testing.TB
	dir     string
	port    string
	args    []string
	process *os.Process
	exited  chan struct{}
}

// Start runs a server with the given further arguments, such as "--appendonly", "yes".
// Without that one, it keeps nothing across a restart.
func Start(t testing.TB, extraArgs ...string) *Server {
	t.Helper()
	return start(t, func(*Server) []string { return append([]string{"--save", ""}, extraArgs...) })
}

// start runs a server with the arguments that args builds once its port and directory are known.
func start(t testing.TB, args func(*Server) []string) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir()}
	t.Cleanup(s.Kill)
	var err error
	// Another process may take the port between our finding it and the server's binding it.
	for range 5 {
		s.port = freePort(t)
		s.Addr = net.JoinHostPort("127.0.0.1", s.port)
		s.args = args(s)
		if err = s.launch(); err == nil {
			return s
		}
	}
	t.Fatal(err)
	return nil
}

func (s *Server) launch() error {
	logFile, configFile := filepath.Join(s.dir, "log"), filepath.Join(s.dir, "server.conf")
	_ = os.Remove(logFile)
	// Sentinels insist on a file that they can rewrite.
	if err := os.WriteFile(configFile, nil, 0o600); err != nil {
		return err
	}
	args := append([]string{configFile, "--bind", "127.0.0.1", "--port", s.port, "--dir", s.dir, "--logfile", logFile}, s.args...)
	cmd := exec.Command(cmp.Or(os.Getenv("TOKENWEIR_REDIS_SERVER"), "redis-server"), args...)
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting Redis (`make test` installs it): %w", err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		log, _ := os.ReadFile(logFile)
		if strings.Contains(string(log), "Ready to accept connections") || strings.Contains(string(log), "Sentinel ID is") {
			return nil
		}
		select {
		case <-exited:
			log, _ = os.ReadFile(logFile)
			return fmt.Errorf("the Redis server exited:\n%s%s", output.String(), log)
		case <-time.After(5 * time.Millisecond):
		}
	}
	s.Kill()
	return fmt.Errorf("the Redis server did not start in %v", patience)
}

// Config reaches this server, without credentials.
func (s *Server) Config() redisconn.Config { return redisconn.Config{Addresses: []string{s.Addr}} }

// URL is Config as a URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// PID is the id of the running process.
func (s *Server) PID() int { return s.process.Pid }

// Do runs one command on this very server and returns the reply. An error fails the test.
func (s *Server) Do(args ...any) any {
	s.t.Helper()
	reply, err := s.try(args...).Result()
	if err != nil {
		s.t.Fatalf("%v on %s: %v", args, s.Addr, err)
	}
	return reply
}

func (s *Server) client() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2, ReadTimeout: patience, DisableIdentity: true})
}

func (s *Server) try(args ...any) *redis.Cmd {
	client := s.client()
	defer func() { _ = client.Close() }()
	return client.Do(s.t.Context(), args...)
}

// says reports whether the reply to a command contains text.
func (s *Server) says(text string, args ...any) bool {
	return strings.Contains(fmt.Sprint(s.try(args...).Val()), text)
}

// Holds reports whether this very server, replica or not, has the value under the key.
func (s *Server) Holds(key string, value any) bool {
	client := s.client()
	defer func() { _ = client.Close() }()
	replies, _ := client.Pipelined(s.t.Context(), func(pipe redis.Pipeliner) error {
		pipe.ReadOnly(s.t.Context()) // or a cluster's replica would redirect
		pipe.Get(s.t.Context(), key)
		return nil
	})
	return len(replies) == 2 && replies[1].(*redis.StringCmd).Val() == value
}

// WantEveryKeyToExpire fails the test if a key has no expiry.
func (s *Server) WantEveryKeyToExpire() {
	s.t.Helper()
	const find = `for _, key in ipairs(redis.call('KEYS', '*')) do
		if redis.call('PTTL', key) == -1 then return key end
	end return ''`
	if key := s.Do("eval", find, 0); key != "" {
		s.t.Errorf("%q never expires", key)
	}
}

// Kill ends the process as a crash would.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill()
		<-s.exited
	}
}

// Restart kills the server if it runs, and starts it again at the same address.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if err := s.launch(); err != nil {
		s.t.Fatal(err)
	}
}

// Freeze stops the process. The kernel still accepts connections and commands, which run after Thaw.
func (s *Server) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *Server) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal os.Signal) {
	if err := s.process.Signal(signal); err != nil {
		s.t.Errorf("sending %v to Redis: %v", signal, err)
	}
}

// Open connects until the test ends.
func Open(t testing.TB, config redisconn.Config) *redisconn.Conn {
	t.Helper()
	conn, err := redisconn.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Await polls until done returns true, and fails the test if that takes unreasonably long.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// freePort finds a port below the range from which the kernel serves other
// tests, so that it is still free when a killed server comes back.
func freePort(t testing.TB) string {
	t.Helper()
	const first, count = 15000, 15000
	for range 100 {
		port := strconv.Itoa(first + rand.IntN(count))
		if listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", port)); err == nil {
			_ = listener.Close()
			return port
		}
	}
	t.Fatal("no free port on loopback")
	return ""
}
