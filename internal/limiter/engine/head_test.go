package engine

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Whatever both readers accept, they must frame alike, or one client could get part of another's reply.
func FuzzReplyAgreesWithNetHTTP(f *testing.F) {
	for _, seed := range []string{
		"HTTP/1.1 200 OK\r\ncontent-length: 2\r\ncontent-type: application/json\r\nx-a: 1\r\nx-a: 2\r\n\r\n{}next",
		"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\nnext",
		"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\ncontent-length: 9\r\n\r\n2\r\nab\r\n0\r\nx-t: 1\r\n\r\nnext",
		"HTTP/1.0 500 Oops\r\n\r\nuntil the end",
		"HTTP/1.1 204 No Content\r\nconnection: Close\r\n\r\n",
		"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\ncut",
		"HTTP/1.1 200 OK\r\nx-long: " + strings.Repeat("a", 9000) + "\r\ncontent-length: 0\r\n\r\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, wire string) {
		call := Call{conn: &conn{reader: bufio.NewReader(strings.NewReader(wire))}}
		head, err := call.Receive()
		reader := bufio.NewReader(strings.NewReader(wire))
		want, wantErr := http.ReadResponse(reader, nil)
		if err != nil || wantErr != nil || want.StatusCode < http.StatusOK || strings.HasPrefix(wire, "HTTP/1.0") && head.chunked {
			return
		}
		body, err := io.ReadAll(&call)
		wantBody, wantErr := io.ReadAll(want.Body)
		if head.Status != want.StatusCode || string(body) != string(wantBody) || (err != nil && wantErr == nil) {
			t.Fatalf("got %d %q, %v; want %d %q, %v", head.Status, body, err, want.StatusCode, wantBody, wantErr)
		}
		if wantErr == nil && (call.conn.reader.Buffered() != reader.Buffered() || (want.Close && call.reusable)) {
			t.Fatalf("left %d bytes, want %d; reusable %v", call.conn.reader.Buffered(), reader.Buffered(), call.reusable)
		}
	})
}
