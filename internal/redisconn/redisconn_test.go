package redisconn_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/tokenweir/tokenweir/internal/redisconn"
	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

func TestParseURL(t *testing.T) {
	for url, want := range map[string]redisconn.Config{
		"redis://cache":                              {Addresses: []string{"cache:6379"}},
		"redis://[::1]/":                             {Addresses: []string{"[::1]:6379"}},
		"redis://:p%40ss@cache:1/2":                  {Addresses: []string{"cache:1"}, Password: "p@ss", DB: 2},
		"rediss://u:p@a?server_name=b":               {Addresses: []string{"a:6379"}, Username: "u", Password: "p", TLS: true, ServerName: "b"},
		"redis://a:1?addr=b:2&addr=c:3&mode=cluster": {Addresses: []string{"a:1", "b:2", "c:3"}, Mode: redisconn.Cluster},
		"redis://a:1?master_name=m&sentinel_username=u&sentinel_password=s": {
			Addresses: []string{"a:1"}, Mode: redisconn.Sentinel, MasterName: "m", SentinelUsername: "u", SentinelPassword: "s",
		},
	} {
		if got, err := redisconn.ParseURL(url); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", url, got, err)
		}
	}
}

func TestBadURLsNameTheCauseButNotThePassword(t *testing.T) {
	for url, cause := range map[string]string{
		"http://:hunter2@a":                     "must start with",
		"redis://:hunter2#x@a":                  "percent-encode",
		"redis://:hunter2/x@a":                  "percent-encode",
		"redis://:hunter2@":                     "host:port",
		"redis://:hunter2@a:70000":              "host:port",
		"redis://a?addr=u:hunter2@b":            "host:port",
		"redis://:hunter2@a/x":                  "database number",
		"redis://:hunter2@a/-1":                 "negative",
		"redis://a?hunter2":                     "option other than",
		"redis://:hunter2@a?addr=b:1":           "several addresses",
		"redis://:hunter2@a?mode=ring":          "not single, sentinel or cluster",
		"redis://:hunter2@a?mode=sentinel":      "needs a master name",
		"redis://a?mode=cluster&master_name=m":  "needs the mode sentinel",
		"redis://:hunter2@a/1?mode=cluster":     "only database 0",
		"redis://:hunter2@a?server_name=b":      "TLS is off",
		"rediss://:hunter2@a?ca_file=absent":    "ca_file",
		"rediss://:hunter2@a?ca_file=config.go": "no PEM certificate",
	} {
		_, err := redisconn.ParseURL(url)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", url, err, cause)
		}
	}
}

func TestPrintingHidesPasswords(t *testing.T) {
	config := redisconn.Config{Addresses: []string{"a:1"}, Password: "hunter2", SentinelPassword: "hunter2"}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v", config, &config, config)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("connecting", "redis", config)
	if strings.Contains(out.String(), "hunter2") || !strings.Contains(out.String(), "a:1") {
		t.Error(out.String())
	}
}

func FuzzKey(f *testing.F) {
	for _, tag := range []string{"", "inference/a", "{}", "a}b", "%7D", "%", "a|b+c"} {
		f.Add(tag, "user:{x}")
	}
	f.Fuzz(func(t *testing.T, tag, name string) {
		hashTag := func(key string) string { return key[strings.Index(key, "{")+1 : strings.Index(key, "}")] }
		key := redisconn.Key(tag, "account", name)
		if redisconn.TagOf(key) != tag || hashTag(key) == "" || hashTag(key) != hashTag(redisconn.Key(tag, "ledger", "")) {
			t.Errorf("the tag %q gives %q", tag, key)
		}
	})
}

func ping(t *testing.T, conn *redisconn.Conn) error { return conn.Client().Ping(t.Context()).Err() }

func TestTLSChecksTheServer(t *testing.T) {
	_, config := redistest.StartTLS(t)
	conn := redistest.Open(t, config)
	redistest.Await(t, "a TLS connection", func() bool { return ping(t, conn) == nil })

	wrongName, wrongCA := config, config
	wrongName.ServerName, wrongCA.CA = "redis.example", ""
	for _, wrong := range []redisconn.Config{wrongName, wrongCA} {
		conn := redistest.Open(t, wrong)
		redistest.Await(t, "the certificate to be rejected", func() bool {
			return strings.Contains(fmt.Sprint(ping(t, conn)), "x509")
		})
	}
}

func TestPasswordRotatesInEitherOrder(t *testing.T) {
	server := redistest.Start(t)
	config := server.Config()
	config.Username = "tokenweir"
	setOnServer := func(password string) {
		server.Do("acl", "setuser", "tokenweir", "on", "resetpass", ">"+password, "+ping")
	}
	config.Password = "first"
	setOnServer("first")
	conn := redistest.Open(t, config)
	setHere := func(password string) {
		config.Password = password
		if err := conn.Update(config); err != nil {
			t.Fatal(err)
		}
	}
	reconnect := func(string) { server.Do("client", "kill", "user", "tokenweir") }

	for password, steps := range map[string][]func(string){
		"server-first": {setOnServer, setHere, reconnect},
		"client-first": {setHere, setOnServer, reconnect},
	} {
		for i, step := range steps {
			redistest.Await(t, fmt.Sprint(password, " before step ", i), func() bool { return ping(t, conn) == nil })
			step(password)
		}
	}
	redistest.Await(t, "the last password to work", func() bool { return ping(t, conn) == nil })
}

func TestUpdateMovesToAnotherServer(t *testing.T) {
	first, second := redistest.Start(t), redistest.Start(t)
	first.Kill()
	conn := redistest.Open(t, first.Config())
	if conn.Update(redisconn.Config{}) == nil || ping(t, conn) == nil {
		t.Fatal("an empty configuration was accepted, or a dead server answered")
	}
	if err := conn.Update(second.Config()); err != nil {
		t.Fatal(err)
	}
	redistest.Await(t, "the second server", func() bool { return ping(t, conn) == nil })
}
