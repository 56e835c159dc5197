// Package crd embeds the generated CustomResourceDefinitions, so that manifests
// can be validated without a cluster.
package crd

import "embed"

// Files holds bases/*.yaml, one definition in each.
//
//go:embed bases/*.yaml
var Files embed.FS
