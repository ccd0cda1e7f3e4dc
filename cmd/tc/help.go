package main

import "github.com/alecthomas/kong"

// helpColumns is the widest that help is wrapped to, however wide the terminal is.
const helpColumns = 110

// longHelp has the help texts that do not fit on a line with their struct tag. A tag refers to one as ${name}.
var longHelp = kong.Vars{
	// Commands.
	"plan_help":   "Tell a step's peak memory, and what it is made of, before anything runs.",
	"lsp_help":    "Serve an editor: errors as you type, shapes on hover, definitions and formatting.",
	"doctor_help": "Say which compilers, drivers and libraries were found, and how to get the rest.",

	// planFlags.
	"budget_help": "The most that the arena may take: a size (6GiB, 500MB, bytes), " +
		"a share of the arena without a budget, or the least that can be found.",
	"offload_help": "Let a budget move values out of the arena: to the host's memory, for a GPU, " +
		"or to a file in a folder. No result depends on it.",
	"bandwidth_help": "The bytes a second that plans assume: 20GB for the host, and 2GB for a folder.",
	"target_help":    "Where to run: by default cuda where a GPU works, else cpu, else interp.",
	"arch_help":      "The kind of GPU to plan and build for: by default that of --device, or else sm_80.",

	// tc plan.
	"gpu_help": "Plan for a card such as h100, a100 or rtx4090, and estimate a step's time on it. " +
		"It sets --arch, and --budget unless that is given.",
	"why_help": "Say who made a line's or a model's tensors, who needs them, and when they are freed.",
	"fit_help": "Find the largest value of a const that fits the budget, or else the free memory.",

	// tc compile.
	"dump_help": "Also write the graph after each pass, the kernels and the plan, with source lines.",

	// tc run.
	"threads_help": "Threads on the CPU: one for each core by default, shared among the ranks. " +
		"No result depends on it.",
	"profile_help": "Time every launch: print the time by phase, line and kernel, and write a trace for Perfetto.",

	// tc fmt.
	"paths_help": "Files, or folders to search for .tl files: the working directory by default. - is standard input.",
}
