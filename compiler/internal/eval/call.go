package eval

import (
	"hash/fnv"
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/lang"
)

// A function is a `fn`, `loss`, `model` or `optimizer`, with the scope that it was declared in.
type function struct {
	decl  *lang.Func
	scope *scope
}

// TypeName describes the value in messages.
func (f *function) TypeName() string {
	if f.decl.Keyword == "fn" {
		return "the function `" + f.decl.Name.Text + "`"
	}
	return "the " + f.decl.Keyword + " `" + f.decl.Name.Text + "`"
}

func (f *function) signature() string {
	var params []string
	if f.decl.Keyword == "optimizer" {
		params = append(params, "params")
	}
	for _, p := range f.decl.Params {
		params = append(params, strings.Join(strings.Fields(p.Span().Text()), " "))
	}
	return f.decl.Name.Text + "(" + strings.Join(params, ", ") + ")"
}

// A call is one call's evaluated arguments, and its place in the program.
type call struct {
	name string
	at   diag.Span
	id   uint64 // a hash of the path of calls and loop iterations, which identifies random draws
	args []argument
}

type argument struct {
	name  string // empty if it was given by position
	value Value
	at    diag.Span
}

// A frame is a running function, constructor, block or module.
type frame struct {
	caller *frame
	call   *call // nil for a block or a module
	scope  *scope
	depth  int
	id     uint64 // call.id, mixed with the current iteration of each running loop
	loops  int    // how many loops are running in this frame

	receiver *instance     // the model or optimizer whose function this is
	path     string        // as in graph.Origin
	origin   *graph.Origin // of the user's call that led here
	library  *graph.Origin // shared by all operations of this frame that are in the standard library

	canReturn  bool
	result     Value
	returnedAt diag.Span
}

// mix hashes v into id. The multipliers are SplitMix64's. Any change here changes every program's random draws.
func mix(id, v uint64) uint64 {
	id = (id ^ id>>31) * 0xbf58476d1ce4e5b9
	id = (id ^ id>>29 + v + 1) * 0x94d049bb133111eb
	return id ^ id>>32
}

func hashName(name string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return h.Sum64()
}

// originAt returns the origin of an operation of the current frame. An operation in the standard library is
// attributed to the user's call that led to it.
func (e *evaluator) originAt(at diag.Span) *graph.Origin {
	f := e.frame
	if inUserFile(at) || f.origin == nil {
		return &graph.Origin{Span: at, Path: f.path, Caller: f.origin}
	}
	if f.library == nil {
		f.library = &graph.Origin{Span: f.origin.Span, Path: f.path, Caller: f.origin.Caller}
	}
	return f.library
}

// enter pushes a frame for a call, and leave pops it.
func (e *evaluator) enter(c *call, s *scope) *frame {
	caller := e.frame
	if caller.depth >= maxCallDepth {
		panic(diag.Errorf(c.at, "calls are nested more than the limit of %d deep", maxCallDepth).
			WithHelp("a recursion must end by a condition known at compile time"))
	}
	e.spend(stepsPerCall)
	e.frame = &frame{
		caller: caller, call: c, scope: s, depth: caller.depth + 1,
		id: c.id, path: caller.path, origin: e.originAt(c.at),
	}
	return e.frame
}

func (e *evaluator) leave() { e.frame = e.frame.caller }

// evalCall evaluates a call. On a tensor or a number, `x.f(a)` means `f(x, a)`.
func (e *evaluator) evalCall(x *lang.Call) Value {
	c := &call{at: x.Span(), args: make([]argument, 0, len(x.Args)+1)}
	var callee Value
	if field, ok := x.Func.(*lang.Field); !ok {
		callee = e.eval(x.Func)
	} else if owner := e.eval(field.X); !isTensor(owner) && !isNumber(owner) {
		callee = e.field(owner, field)
	} else if method, ok := e.method(field.Name.Text); ok {
		callee = method
		c.args = append(c.args, argument{value: owner, at: field.X.Span()})
		e.observe(field.Name.Span(), diag.Span{}, callee)
	} else {
		callee = e.field(owner, field)
	}
	if f, ok := callee.(*native); ok && f.name == "print" && e.block != nil {
		site := &e.block.Site
		defer func(was bool) { site.ForPrint = was }(site.ForPrint)
		site.ForPrint = true
	}
	c.args = e.arguments(c.args, x.Args)
	c.id = mix(e.frame.id, e.frame.scope.module.callNumbers[x])
	if !isCallable(callee) {
		panic(e.errNotCallable(callee, x))
	}
	return e.invoke(callee, c)
}

func (e *evaluator) arguments(args []argument, written []*lang.Arg) []argument {
	for _, arg := range written {
		a := argument{value: e.eval(arg.Value), at: arg.Span()}
		if arg.Name != nil {
			a.name = arg.Name.Text
		}
		args = append(args, a)
	}
	return args
}

func isCallable(v Value) bool {
	switch v := v.(type) {
	case *function, *native, tensor.DType:
		return true
	case *instance:
		return !v.isOptimizer()
	}
	return false
}

func (e *evaluator) errNotCallable(v Value, x *lang.Call) *diag.Diagnostic {
	written := x.Func.Span().Text()
	d := diag.Errorf(x.Func.Span(), "`%s` is %s, which cannot be called", written, describe(v))
	b, _ := e.frame.scope.find(written)
	switch v := v.(type) {
	case *instance:
		d.Help = minimizeHelp
	case []Value:
		if len(v) > 0 && isCallable(v[0]) {
			d.Help = "call its items in a `for` loop, or wrap it in `nn.Sequential`"
		} else {
			d.Help = "index a list with square brackets"
		}
	}
	if _, isBuiltIn := e.callable(written); b != nil && isBuiltIn {
		d = d.WithNote(b.span, "this hides the built-in `%s`", written).WithHelp("choose another name for the value")
	}
	return d
}

// invoke calls a value for which isCallable is true.
func (e *evaluator) invoke(callee Value, c *call) Value {
	e.at = c.at
	switch f := callee.(type) {
	case tensor.DType:
		return e.invoke(tensorFunctions()[f.String()], c)
	case *native:
		c.name = f.name
		return f.run(e, c)
	case *instance:
		return e.callInstance(f, c)
	}
	f := callee.(*function)
	c.name = f.decl.Name.Text
	if f.decl.Keyword == "model" || f.decl.Keyword == "optimizer" {
		return e.construct(f, c)
	}
	return e.callFunction(f, c)
}

func (e *evaluator) callFunction(f *function, c *call) Value {
	given := e.matchParams(f, c, c.args)
	frame := e.enter(c, f.scope.child(localScope))
	frame.canReturn, frame.returnedAt = true, f.decl.Name.Span()
	frame.receiver = f.scope.instance
	if frame.receiver != nil && frame.receiver.isNamed() {
		frame.path = e.pathOf(frame.receiver)
	}
	if f.decl.Keyword == "loss" {
		frame.path = f.decl.Name.Text
	}
	e.bindParams(f, given)
	e.run(f.decl.Body.Stmts)
	if f.decl.Result != nil {
		e.checkType(f.decl.Result, frame.result, frame.returnedAt, "the result of `"+c.name+"`")
	}
	if t, ok := typeOf(frame.result); f.decl.Keyword == "loss" && (!ok || !t.Equal(f32Scalar)) {
		panic(diag.Errorf(frame.returnedAt, "the loss `%s` must return an f32 scalar, not %s",
			c.name, describe(frame.result)).
			WithHelp("return the `mean` or the `sum` of a tensor"))
	}
	e.warnUnread(frame.scope)
	e.leave()
	return frame.result
}

// matchParams returns the argument for each of a function's parameters, or nil where the default applies.
func (e *evaluator) matchParams(f *function, c *call, args []argument) []*argument {
	params := f.decl.Params
	e.spend(len(params) * (1 + len(args)/comparisonsPerStep))
	param := func(i int) (string, bool) { return params[i].Name.Text, params[i].Default != nil }
	return match(c.at, args, len(params), f.signature, param)
}

// match returns the argument for each of n parameters, or nil for an optional one that is left out. param describes
// parameter i, and signature is called only for an error.
func match(
	at diag.Span, args []argument, n int,
	signature func() string, param func(i int) (name string, optional bool),
) []*argument {
	fail := func(at diag.Span, format string, values ...any) *diag.Diagnostic {
		name, _, _ := strings.Cut(signature(), "(")
		return diag.Errorf(at, "`%s` "+format, append([]any{name}, values...)...).
			WithNote(diag.Span{}, "it is `%s`", signature())
	}
	given := make([]*argument, n)
	var names []string // of the parameters; filled at the first named argument
	for i := range args {
		arg, slot := &args[i], i
		if arg.name != "" {
			for k := len(names); k < n; k++ {
				name, _ := param(k)
				names = append(names, name)
			}
			slot = slices.Index(names, arg.name)
		}
		switch {
		case slot < 0:
			d := fail(arg.at, "has no argument `%s`", arg.name)
			d.Help = argumentHints[arg.name]
			if d.Help == "" {
				d = suggest(d, arg.name, names, "")
			}
			panic(d)
		case slot >= n:
			panic(fail(arg.at, "takes at most %s, and was given %d", plural(n, "argument"), len(args)))
		case given[slot] != nil:
			panic(fail(arg.at, "was given `%s` twice", arg.name))
		}
		given[slot] = arg
	}
	for i, arg := range given {
		if name, optional := param(i); arg == nil && !optional {
			panic(fail(at, "needs the argument `%s`", name))
		}
	}
	return given
}

// bindParams fills the new frame's scope. Sizes are taken from the arguments first, so that a
// default or an annotation can use any of them.
func (e *evaluator) bindParams(f *function, given []*argument) {
	params := f.decl.Params
	for i, p := range params {
		if given[i] != nil {
			e.bind(p.Name, given[i].value, argumentName)
		}
	}
	for i, p := range params {
		if given[i] != nil && p.Type != nil {
			e.bindSizes(p.Type, given[i].value)
		}
	}
	for i, p := range params {
		if given[i] == nil {
			e.bind(p.Name, e.eval(p.Default), argumentName)
		}
	}
	for i, p := range params {
		if p.Type == nil {
			continue
		}
		v, at := e.frame.scope.own(p.Name.Text).value, p.Span()
		if given[i] != nil && inUserFile(given[i].at) {
			at = given[i].at
		}
		if _, optional := p.Default.(*lang.None); v != nil || !optional {
			e.checkType(p.Type, v, at, "`"+p.Name.Text+"`")
		}
	}
}
