// Package samples embeds the sample manifests, which the demo runs.
package samples

import "embed"

// Files holds the manifests.
//
//go:embed *.yaml
var Files embed.FS
