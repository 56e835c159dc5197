package engine

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func post(ctx context.Context, c *Client) (string, error) {
	var call Call
	request := Request{Path: "/v1/x", RawQuery: "a=1", Authorize: true, Body: [][]byte{[]byte("he"), []byte("llo")}}
	if err := c.Send(ctx, &call, &request); err != nil {
		return "", err
	}
	defer call.Close()
	if _, err := call.Receive(); err != nil {
		return "", err
	}
	body, err := io.ReadAll(&call)
	return string(body), err
}

func TestConnectionsAreReusedUnlessClosed(t *testing.T) {
	var opened atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, r.URL.String()+" "+r.Header.Get("Authorization")+" "+string(body))
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	client, err := New(server.URL+"/base/v1/", "key\n", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for i := range 6 {
		if i == 3 {
			server.CloseClientConnections()
			time.Sleep(2 * trustedIdle)
		}
		if got, err := post(t.Context(), client); err != nil || got != "/base/v1/x?a=1 Bearer key hello" {
			t.Fatalf("call %d: %q, %v", i, got, err)
		}
	}
	if opened.Load() != 2 {
		t.Errorf("opened %d connections, want 2", opened.Load())
	}
}

func TestWhatReachedTheEngineIsNotRetried(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		calls.Add(1)
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	client, _ := New(server.URL, "", nil)
	if _, err := post(t.Context(), client); err == nil || errors.Is(err, ErrNotReached) || calls.Load() != 1 {
		t.Errorf("%d calls, error %v", calls.Load(), err)
	}
}

func TestRetriesStayWithinATenth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dials := 0
		client, _ := New("http://127.0.0.1:1", "", func(context.Context, string, string) (net.Conn, error) {
			dials++
			return nil, errors.New("refused")
		})
		for range 1000 {
			if _, err := post(t.Context(), client); !errors.Is(err, ErrNotReached) {
				t.Fatal(err)
			}
		}
		if retries := dials - 1000; retries < 95 || retries > 103 || client.Retries() != int64(retries) {
			t.Errorf("%d retries of 1,000 requests, %d counted", retries, client.Retries())
		}
	})
}

func TestBadUpstreams(t *testing.T) {
	for _, url := range []string{"", "localhost:8000", "ftp://x", "http://user:pw@x", "http://x?key=1"} {
		if _, err := New(url, "", nil); err == nil {
			t.Errorf("%q was accepted", url)
		}
	}
}
