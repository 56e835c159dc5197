package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"testing"
	"time"
)

func pair(t *testing.T) (ours Conn, theirs *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	if err == nil {
		theirs, err = listener.AcceptTCP()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = dialled.Close(), theirs.Close() })
	return Direct(dialled), theirs
}

func TestPiecesArriveWholeThroughAFullSocket(t *testing.T) {
	ours, theirs := pair(t)
	random, pieces := rand.NewChaCha8([32]byte{}), make([][]byte, 2000)
	for i := range pieces {
		pieces[i] = make([]byte, []int{0, 1, 700, 30_000}[i%4])
		_, _ = random.Read(pieces[i])
	}
	want := bytes.Join(pieces, nil)
	go func() {
		defer ours.Close()
		err := ours.WritePieces(slices.Clone(pieces))
		if n, second := ours.Write(want); err != nil || second != nil || n != len(want) {
			t.Error(n, err, second)
		}
	}()
	if got, err := io.ReadAll(Direct(theirs)); err != nil || !bytes.Equal(got, slices.Concat(want, want)) {
		t.Errorf("read %d of %d bytes: %v", len(got), 2*len(want), err)
	}
}

func TestFailuresLookAsTheyDoInNet(t *testing.T) {
	ours, theirs := pair(t)
	read := func() *net.OpError {
		t.Helper()
		_, err := ours.Read(make([]byte, 1))
		failure, ok := errors.AsType[*net.OpError](err)
		if !ok || failure.Op != "read" {
			t.Fatalf("got %v", err)
		}
		return failure
	}
	_ = ours.SetDeadline(time.Now().Add(time.Millisecond))
	if err := read(); !err.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the deadline: %v", err)
	}
	_ = ours.SetDeadline(time.Time{})
	_, _ = theirs.SetLinger(0), theirs.Close()
	if err := read(); err.Timeout() {
		t.Errorf("after a reset: %v", err)
	}
	if _, err := ours.Write([]byte("a")); err == nil {
		t.Error("a write after a reset went through")
	}

	ours, _ = pair(t)
	time.AfterFunc(time.Millisecond, func() { _ = ours.Close() })
	if err := read(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}
