// Package stdlib holds the parts of the language that are written in the language.
package stdlib

import "embed"

// FS has prelude.tl, whose names are built in, and one file for each standard module.
//
//go:embed *.tl
var FS embed.FS
