// Package stdlib embeds the parts of the standard library that are written in .tl.
package stdlib

import "embed"

// FS has prelude.tl, whose names are built in, and one file for each standard module.
//
//go:embed *.tl
var FS embed.FS
