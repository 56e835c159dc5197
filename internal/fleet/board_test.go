package fleet

import (
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenweir/tokenweir/internal/testkit/redistest"
)

func post(t *testing.T, board Board, pool string, r Report) Rule {
	t.Helper()
	rule, err := board.Report(t.Context(), pool, r)
	if err != nil {
		t.Fatal(err)
	}
	return rule
}

func list(t *testing.T, board Board, pool string) []Report {
	t.Helper()
	reports, err := board.Reports(t.Context(), pool)
	if err != nil {
		t.Fatal(err)
	}
	return reports
}

func testBoard(t *testing.T, board Board) {
	a := Report{Pod: "a", PolicyVersion: "2", Load: Load{Slots: 4}, Latency: []byte{0, 255}, Active: []string{"x/y"}}
	b, rule := Report{Pod: "b", Ready: true}, Rule{Pods: 2, FillRate: 1.5}
	post(t, board, "x/chat", b)
	post(t, board, "x/chat", Report{Pod: "a", PolicyVersion: "1"})
	if err := board.SetRule(t.Context(), "x/chat", rule); err != nil {
		t.Fatal(err)
	}
	if own, other := post(t, board, "x/chat", a), post(t, board, "x/embed", b); own != rule || other != (Rule{}) {
		t.Errorf("the rules are %+v and %+v", own, other)
	}
	if got := list(t, board, "x/chat"); !reflect.DeepEqual(got, []Report{a, b}) {
		t.Errorf("the reports are %+v", got)
	}
	if err := board.Withdraw(t.Context(), "x/chat", "b"); err != nil {
		t.Fatal(err)
	}
	if got := list(t, board, "x/chat"); !reflect.DeepEqual(got, []Report{a}) {
		t.Errorf("after a withdrawal the reports are %+v", got)
	}
}

func TestMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board := NewMemory()
		testBoard(t, board)
		time.Sleep(ReportLifetime)
		if got := list(t, board, "x/chat"); len(got) > 0 {
			t.Errorf("old reports still count: %+v", got)
		}
	})
}

func TestRedis(t *testing.T) {
	server := redistest.Start(t)
	board := NewRedis(redistest.Open(t, server.Config()))
	board.lifetime = time.Hour
	testBoard(t, board)
	server.WantEveryKeyToExpire()

	board.lifetime = 200 * time.Millisecond
	post(t, board, "x/rerank", Report{Pod: "dead"})
	board.lifetime = time.Hour
	post(t, board, "x/rerank", Report{Pod: "alive"})
	redistest.Await(t, "only the living pod's report", func() bool {
		reports := list(t, board, "x/rerank")
		return len(reports) == 1 && reports[0].Pod == "alive"
	})
}
