package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tokenweir/tokenweir/internal/ledger"
	"github.com/tokenweir/tokenweir/internal/limiter/quota"
)

// Call is a request to a limiter. It is a POST if it has a body, and otherwise a GET.
type Call struct {
	Pod  int
	Path string
	Body string
	// Key is sent as a bearer token, unless it is empty.
	Key    string
	Header map[string]string
}

// As returns the call with the key of the tenant of that name.
func (c Call) As(tenant string) Call {
	c.Key = Key(tenant)
	return c
}

// On returns the call addressed to another limiter.
func (c Call) On(pod int) Call {
	c.Pod = pod
	return c
}

// With returns the call with one more header.
func (c Call) With(name, value string) Call {
	header := map[string]string{name: value}
	for other, value := range c.Header {
		if other != name {
			header[other] = value
		}
	}
	c.Header = header
	return c
}

// Answer is a reply. Status is 0, and Err says why, if there was none.
type Answer struct {
	Status int
	Header http.Header
	Body   string
	// Err is also set if the body was cut.
	Err error
}

// Problem is the error in either vendor's body.
type Problem struct {
	Message, Type string
	Code          any
}

// Problem decodes the body's error, if it has one.
func (a Answer) Problem() Problem {
	var body struct{ Error Problem }
	_ = json.Unmarshal([]byte(a.Body), &body)
	return body.Error
}

// Limit is the limit that the answer names.
func (a Answer) Limit() string { return a.Header.Get("X-Tokenweir-Limit") }

// Do makes a call and reads the whole reply. It may be called from any goroutine.
func (r *Rig) Do(call Call) Answer { return r.Until(r.t.Context(), call, nil) }

// Until is Do, but hangs up when ctx ends or when enough, which sees each line of the reply, returns true.
func (r *Rig) Until(ctx context.Context, call Call, enough func(line string) bool) Answer {
	method := http.MethodPost
	if call.Body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, r.URL(call.Pod)+call.Path, strings.NewReader(call.Body))
	if err != nil {
		return Answer{Err: err}
	}
	request.Header.Set("Content-Type", "application/json")
	if call.Key != "" {
		request.Header.Set("Authorization", "Bearer "+call.Key)
	}
	for name, value := range call.Header {
		request.Header.Set(name, value)
	}
	// Go's client reads on for a while when a body is closed; cancelling hangs up at once.
	ctx, hangUp := context.WithCancel(ctx)
	response, err := r.Client.Do(request.WithContext(ctx))
	if err != nil {
		hangUp()
		return Answer{Err: err}
	}
	defer func() {
		hangUp()
		_ = response.Body.Close()
	}()
	var body strings.Builder
	for lines := bufio.NewReader(response.Body); err == nil; {
		var line string
		line, err = lines.ReadString('\n')
		if body.WriteString(line); enough != nil && enough(line) {
			break
		}
	}
	if err == io.EOF { //nolint:errorlint // ReadString does not wrap it
		err = nil
	}
	return Answer{Status: response.StatusCode, Header: response.Header, Body: body.String(), Err: err}
}

// AfterEvents tells Until to hang up after so many events.
func AfterEvents(n int) func(string) bool {
	return func(line string) bool {
		if strings.HasPrefix(line, "data:") {
			n--
		}
		return n <= 0
	}
}

// Quota returns what GET /v1/quota tells a caller.
func (r *Rig) Quota(call Call) quota.State {
	r.t.Helper()
	call.Path, call.Body = "/v1/quota", ""
	var state quota.State
	r.Await("an answer from /v1/quota", func() bool {
		answer := r.Do(call)
		if answer.Status == http.StatusServiceUnavailable {
			return false // a busy machine can make Redis seem slow
		}
		if err := json.Unmarshal([]byte(answer.Body), &state); err != nil || answer.Status != http.StatusOK {
			r.t.Fatalf("/v1/quota: %+v", answer)
		}
		return true
	})
	return state
}

// Rows returns the ledger's rows of a tenant, for this month and the last.
func (r *Rig) Rows(tenant string) (rows []ledger.Row) {
	r.t.Helper()
	now := time.Now().UTC()
	for _, month := range []time.Time{now.AddDate(0, 0, -now.Day()), now} {
		err := r.ledger.Month(r.t.Context(), month.Format("2006-01"), func(row ledger.Row) {
			if row.Tenant == TenantID(tenant) {
				rows = append(rows, row)
			}
		})
		if err != nil {
			r.t.Fatal(err)
		}
	}
	return rows
}

// Bill sums a tenant's rows once everything is settled. It restarts the limiters to be sure of that.
func (r *Rig) Bill(tenant string) (sum ledger.Row) {
	r.t.Helper()
	r.Restart(0)
	for _, row := range r.Rows(tenant) {
		sum.Add(&row)
	}
	return sum
}

// Await polls until done is true, and fails the test if that takes unreasonably long.
func (r *Rig) Await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}
