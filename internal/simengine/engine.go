// Package simengine is a simulated vLLM server for the demo and for tests. It batches continuously, reads requests
// and shapes replies as vLLM 0.10.2 does, and keeps its own count of the work done. It shares no code with the limiter,
// so that count is an independent check. It works inside testing/synctest.
package simengine

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"
)

// Counters are an engine's totals, and its state now.
type Counters struct {
	// Requests counts the calls that reached the scheduler, and Aborted those that were cut short.
	Requests, Aborted int64
	// PromptTokens counts a prompt when it has been read, once however many choices it has, as usage does.
	// It includes CachedTokens. GeneratedTokens includes aborted work.
	PromptTokens, CachedTokens, GeneratedTokens int64
	// Tokenized counts the calls to /tokenize.
	Tokenized   int64
	Preemptions int64
	// BusyTime is how long the engine has had any request.
	BusyTime time.Duration
	// Open and MostOpen count unfinished requests, now and at the peak.
	Open, MostOpen int
	// Running, Waiting and their peaks count sequences in the scheduler.
	Running, Waiting, MostRunning, MostWaiting int
}

// Engine is the simulated server.
type Engine struct {
	config Config
	model  string // as JSON
	routes *http.ServeMux
	life   context.Context
	stop   context.CancelFunc
	loop   sync.WaitGroup

	mu        sync.Mutex
	counters  Counters
	scheduler scheduler
	faults    faults
	busySince time.Time
}

// New returns an engine that is ready to serve.
func New(c Config) *Engine {
	e := &Engine{config: c.withDefaults(), routes: http.NewServeMux(), faults: faults{slowdown: 1}}
	e.model = quote(e.config.Model)
	e.life, e.stop = context.WithCancel(context.Background())
	posts := map[string]func(*call){
		"/v1/chat/completions": e.chat, "/invocations": e.chat, "/v1/completions": e.completions,
		"/v1/responses": e.responses, "/v1/messages": e.messages, "/v1/messages/count_tokens": e.countTokens,
		"/v1/embeddings": e.embeddings, "/pooling": e.pooling, "/classify": e.classify,
		"/score": e.score, "/v1/score": e.score, "/rerank": e.rerank, "/v1/rerank": e.rerank, "/v2/rerank": e.rerank,
	}
	if !c.Hosted {
		posts["/tokenize"], posts["/detokenize"] = e.tokenize, e.detokenize
	}
	for path, serve := range posts {
		e.routes.HandleFunc("POST "+path, e.post(readJSON, serve))
	}
	e.routes.HandleFunc("POST /v1/audio/transcriptions", e.post(readForm, e.audio))
	e.routes.HandleFunc("POST /v1/audio/translations", e.post(readForm, e.audio))
	e.routes.HandleFunc("GET /health", e.health)
	e.routes.HandleFunc("/ping", e.health)
	e.routes.HandleFunc("GET /v1/models", e.models)
	e.routes.HandleFunc("GET /metrics", e.metrics)
	e.routes.HandleFunc("GET /version", fixed(http.StatusOK, `{"version":"0.10.2"}`))
	e.routes.HandleFunc("GET /load", fixed(http.StatusOK, `{"server_load":0}`))
	e.routes.HandleFunc("/", fixed(http.StatusNotFound, `{"detail":"Not Found"}`))
	return e
}

// ServeHTTP serves vLLM's routes.
func (e *Engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Allow-Methods", "DELETE, GET, HEAD, OPTIONS, PATCH, POST, PUT")
		w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	case e.config.APIKey != "" && strings.HasPrefix(r.URL.Path, "/v1") && r.Header.Get("Authorization") != "Bearer "+e.config.APIKey:
		writeJSON(w, http.StatusUnauthorized, `{"error":"Unauthorized"}`)
	default:
		e.routes.ServeHTTP(w, r)
	}
}

// Close stops the engine. Open requests fail as they do when vLLM's engine dies.
func (e *Engine) Close() {
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.loop.Wait()
}

// Counters returns the engine's counts.
func (e *Engine) Counters() Counters {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := e.counters
	c.Running, c.Waiting = len(e.scheduler.running), len(e.scheduler.waiting)
	if c.Open > 0 {
		c.BusyTime += time.Since(e.busySince)
	}
	return c
}

func fixed(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, status, body) }
}

// quote returns v as JSON.
func quote(v any) string {
	encoded, _ := json.Marshal(v) // only strings, numbers and lists of them
	return string(encoded)
}
