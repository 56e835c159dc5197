package proxy

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryLeavesRoomForANewcomer(t *testing.T) {
	var m memory
	m.init(1600)
	for tenant, want := range []int64{800, 400, 200} {
		for held := int64(0); ; held += 10 {
			if !m.acquire(t.Context(), &claim{tenant: string(rune('a' + tenant))}, 10, time.Time{}) {
				if held != want {
					t.Errorf("tenant %d got %d, want %d", tenant, held, want)
				}
				break
			}
		}
	}
}

func TestMemoryIsAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memory
		m.init(1600)
		first, second := claim{tenant: "a"}, claim{tenant: "a"}
		if !m.acquire(t.Context(), &first, 1400, time.Time{}) {
			t.Fatal("a tenant's only request may exceed its share")
		}
		if m.acquire(t.Context(), &second, 700, time.Now().Add(time.Second)) {
			t.Fatal("granted more than there is")
		}
		time.AfterFunc(time.Second, func() { m.release(&first, first.bytes) })
		if !m.acquire(t.Context(), &second, 700, time.Now().Add(2*time.Second)) {
			t.Fatal("not granted after a release")
		}
		if m.release(&second, second.bytes); m.inUse() != 0 || len(m.tenants) != 0 {
			t.Errorf("left %d bytes and %v", m.inUse(), m.tenants)
		}
	})
}
