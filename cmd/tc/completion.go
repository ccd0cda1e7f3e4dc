package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCommand) Help() string {
	return "Examples, for ~/.bashrc, ~/.zshrc and ~/.config/fish/config.fish:\n\n" +
		"\teval \"$(tc completion bash)\"\n\teval \"$(tc completion zsh)\"\n\ttc completion fish | source"
}

// Each script has the shell run tc with the line so far in COMP_LINE, and offer files if that gives nothing.
var completionScripts = map[string]string{
	"bash": "complete -o default -C tc tc",
	"zsh": "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\n" +
		"autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C tc tc",
	"fish": "complete -c tc -e\ncomplete -c tc -a '(COMP_LINE=(commandline -cp) tc)'",
}

func (c *completionCommand) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}

// completeLine prints the words that may come next, if a shell is asking for them.
func completeLine(parser *kong.Kong) (asked bool) {
	if os.Getenv("COMP_LINE") == "" {
		return false
	}
	root, err := kongplete.Command(parser)
	if err != nil {
		return false
	}
	for _, command := range parser.Model.Children {
		if command.Hidden {
			continue
		}
		sub := root.Sub[command.Name]
		for _, flag := range command.Flags {
			if words := strings.Split(flag.PlaceHolder, "|"); len(words) > 1 && !flag.Hidden {
				// In SIZE|N%|min, only the lower-case one is a word to type.
				words = slices.DeleteFunc(words, func(w string) bool { return w != strings.ToLower(w) })
				sub.GlobalFlags["--"+flag.Name] = complete.PredictSet(words...)
			}
		}
		if command.Name == "init" {
			sub.Args = complete.PredictSet(exampleNames()...)
			root.Sub[command.Name] = sub
		}
	}
	return complete.New(parser.Model.Name, root).Complete()
}
