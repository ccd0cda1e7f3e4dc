// Package examples holds the programs that `tc init` starts a project from.
package examples

import "embed"

// FS has a folder for each example, with its model.tl. That file's first comment describes it.
//
//go:embed */*.tl
var FS embed.FS
