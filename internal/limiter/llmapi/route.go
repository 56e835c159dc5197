// Package llmapi holds all that the limiter knows about the OpenAI and Anthropic APIs as vLLM
// serves them: which routes exist, what a request can cost, where a reply states its usage, and
// how errors and rate headers look. It does no I/O.
package llmapi

import "net/http"

// Class says what a route needs from its caller.
type Class uint8

const (
	// Open routes need no key.
	Open Class = iota
	// Counted routes need a key and count as a request, but spend no tokens.
	Counted
	// Metered routes spend tokens.
	Metered
	// Quota is the route that the limiter answers itself.
	Quota
)

// Dialect is the vendor whose error bodies and headers a route's clients expect.
type Dialect uint8

// The dialects.
const (
	OpenAI Dialect = iota
	Anthropic
)

// Route is one entry of the allow-list. Routes are shared and must not be changed.
type Route struct {
	// Name is the same for all paths of one operation.
	Name string
	// Path is the canonical spelling, to be sent upstream in place of the client's.
	Path    string
	Class   Class
	Dialect Dialect
	// Generates is true when the request has an output bound to hold, and to lower.
	Generates bool

	shape shape
}

// shape is a family of request bodies. Shapes are bits, so that a field can name several.
type shape uint8

const (
	chatShape shape = 1 << iota
	completionShape
	responseShape
	messageShape
	poolingShape
	scoreShape
	audioShape

	generatingShapes = chatShape | completionShape | responseShape | messageShape
	anyShape         = generatingShapes | poolingShape | scoreShape | audioShape
)

// PriorityHeaders let a client jump vLLM's queue or choose its engine. They are not to be forwarded.
var PriorityHeaders = []string{"X-Vllm-Priority", "X-Data-Parallel-Rank"}

type methods struct{ get, post, preflight *Route }

var routes = buildRoutes()

func buildRoutes() map[string]methods {
	table := map[string]methods{}
	add := func(method string, route Route, paths ...string) {
		for _, path := range paths {
			route := route
			route.Path = path
			route.Generates = route.Class == Metered && route.shape&generatingShapes != 0
			entry := table[path]
			entry.preflight = &Route{Name: "preflight", Path: path, Dialect: route.Dialect}
			if method == http.MethodGet {
				entry.get = &route
			} else {
				entry.post = &route
			}
			table[path] = entry
		}
	}
	const get, post = http.MethodGet, http.MethodPost
	add(post, Route{Name: "chat", Class: Metered, shape: chatShape}, "/v1/chat/completions")
	add(post, Route{Name: "completions", Class: Metered, shape: completionShape}, "/v1/completions")
	add(post, Route{Name: "responses", Class: Metered, shape: responseShape}, "/v1/responses")
	add(post, Route{Name: "messages", Class: Metered, Dialect: Anthropic, shape: messageShape}, "/v1/messages")
	add(post, Route{Name: "embeddings", Class: Metered, shape: poolingShape}, "/v1/embeddings")
	add(post, Route{Name: "pooling", Class: Metered, shape: poolingShape}, "/pooling")
	add(post, Route{Name: "classify", Class: Metered, shape: poolingShape}, "/classify")
	add(post, Route{Name: "score", Class: Metered, shape: scoreShape}, "/score", "/v1/score")
	add(post, Route{Name: "rerank", Class: Metered, shape: scoreShape}, "/rerank", "/v1/rerank", "/v2/rerank")
	add(post, Route{Name: "transcriptions", Class: Metered, shape: audioShape}, "/v1/audio/transcriptions")
	add(post, Route{Name: "translations", Class: Metered, shape: audioShape}, "/v1/audio/translations")
	add(post, Route{Name: "tokenize", Class: Counted}, "/tokenize")
	add(post, Route{Name: "detokenize", Class: Counted}, "/detokenize")
	add(post, Route{Name: "count_tokens", Class: Counted, Dialect: Anthropic}, "/v1/messages/count_tokens")
	add(post, Route{Name: "ping"}, "/ping")
	add(get, Route{Name: "ping"}, "/ping")
	add(get, Route{Name: "health"}, "/health")
	add(get, Route{Name: "version"}, "/version")
	add(get, Route{Name: "metrics"}, "/metrics")
	add(get, Route{Name: "load"}, "/load")
	add(get, Route{Name: "models"}, "/v1/models")
	add(get, Route{Name: "quota", Class: Quota}, "/v1/quota")
	return table
}

// Lookup returns the route for a method and a percent-decoded path, or nil if it is not allowed.
// Paths match exactly: vLLM also serves spellings such as a trailing newline, and we do not.
func Lookup(method, decodedPath string) *Route {
	entry := routes[decodedPath]
	switch method {
	case http.MethodPost:
		return entry.post
	case http.MethodGet, http.MethodHead:
		return entry.get
	case http.MethodOptions:
		return entry.preflight
	}
	return nil
}
