package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strconv"

	"github.com/tokenweir/tokenweir/internal/limiter/engine"
	"github.com/tokenweir/tokenweir/internal/limiter/identity"
)

const (
	waitingGauge    = "vllm:num_requests_waiting"
	maxMetricsBytes = 16 << 20
)

var silent = log.New(io.Discard, "", 0)

// forwardRead is forward for an observed request whose body has been read, in whole or in part, and cannot be metered.
func (x *exchange) forwardRead() {
	// Only under the server's own context does the forwarder break a reply that was cut, rather than end it.
	ctx, cancel := context.WithCancel(x.r.Context())
	defer cancel()
	defer context.AfterFunc(&x.life, cancel)()
	request := x.r.WithContext(ctx)
	// The transport may read the body after we return, so the part read so far must not go back to the pool.
	request.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(x.body), x.r.Body), x.r.Body}
	x.body = nil
	x.mu.Lock()
	x.running = true
	x.mu.Unlock()
	x.forward(request)
}

// forward passes a request to the engine as it is, unmetered.
func (x *exchange) forward(request *http.Request) {
	p := x.proxy
	// A health probe must get through however full the pod is. Observe never refuses.
	if (x.path != "/health" || x.r.ContentLength != 0) && !x.observe {
		// Each path has its own share, so that a flood on one does not fail probes on another.
		anonymous := claim{tenant: x.path}
		if !p.memory.acquire(x.r.Context(), &anonymous, 4*requestBytes, x.start) {
			x.refuse(outOfMemory())
			return
		}
		defer p.memory.release(&anonymous, anonymous.bytes)
	}
	// Otherwise the reply's head closes the request's body under the transport, which then cuts the reply.
	_ = http.NewResponseController(x.w).EnableFullDuplex()
	forwarder := httputil.ReverseProxy{
		Transport: p.config.Engine.Transport(), Rewrite: x.rewrite, ErrorLog: silent,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {
			x.bodyRead = true // the transport has taken it over
			x.decided = x.decided || x.route != nil
			x.refuse(engineDown)
		},
	}
	if x.path == "/metrics" {
		forwarder.ModifyResponse = p.addWaiting
	}
	forwarder.ServeHTTP(x.w, request)
}

func (x *exchange) rewrite(r *httputil.ProxyRequest) {
	client := x.proxy.config.Engine
	// The engine must see the path that was checked, not the client's spelling of it.
	r.Out.URL.Path, r.Out.URL.RawPath = x.path, ""
	r.SetURL(client.URL())
	for _, name := range [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := r.In.Header[name]; values != nil {
			r.Out.Header[name] = values
		}
	}
	switch x.standing {
	case identity.Valid:
		client.Authorize(r.Out.Header)
	case identity.Barred:
		engine.RemoveCredentials(r.Out.Header)
	case identity.Foreign:
	}
	if x.path == "/metrics" {
		r.Out.Header.Del("Accept-Encoding")
	}
}

// addWaiting adds our queue to the engine's, which we keep short, so that autoscalers and gateways still see the pressure.
func (p *Proxy) addWaiting(response *http.Response) error {
	waiting := p.config.Queue.Stats().Waiting
	if waiting == 0 || response.StatusCode != http.StatusOK || response.Request.Method != http.MethodGet {
		return nil
	}
	page, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxMetricsBytes))
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	page = addToGauge(page, waiting)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(page)), int64(len(page))
	response.Header.Set("Content-Length", strconv.Itoa(len(page)))
	return nil
}

// addToGauge raises the first series of the waiting gauge. Readers sum the series of several engines.
func addToGauge(page []byte, n int) []byte {
	offset := 0
	for line := range bytes.Lines(page) {
		start := offset
		offset += len(line)
		rest, named := bytes.CutPrefix(line, []byte(waitingGauge))
		if !named || len(rest) == 0 || (rest[0] != '{' && rest[0] != ' ') {
			continue
		}
		afterLabels := max(bytes.LastIndexByte(line, '}')+1, len(waitingGauge))
		fields := bytes.Fields(line[afterLabels:])
		if len(fields) == 0 {
			continue
		}
		if value, err := strconv.ParseFloat(string(fields[0]), 64); err == nil {
			at := start + afterLabels + bytes.Index(line[afterLabels:], fields[0])
			sum := strconv.AppendFloat(nil, value+float64(n), 'f', 1, 64)
			return bytes.Join([][]byte{page[:at], sum, page[at+len(fields[0]):]}, nil)
		}
	}
	return page
}
