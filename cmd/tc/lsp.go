package main

import (
	"os"

	"tc/internal/tools/lsp"
)

type lspCommand struct {
	Stdio bool `hidden:"" help:"The only transport. Some editors pass it unasked."`
}

func (*lspCommand) Help() string {
	return "An editor starts this itself, and talks to it on standard input and output.\n\nExample, for Neovim:\n\n" +
		"\tvim.lsp.config(\"tc\", { cmd = { \"tc\", \"lsp\" }, filetypes = { \"tl\" } })"
}

func (*lspCommand) Run() error {
	if isTerminal(os.Stdin) {
		say("waiting for an editor on standard input; Ctrl-C ends this")
	}
	return lsp.Serve(os.Stdin, os.Stdout, version())
}
