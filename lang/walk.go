package lang

// Inspect calls visit for n and, unless it returns false, for all below n, in source order.
func Inspect(n Node, visit func(Node) bool) {
	if n == nil || !visit(n) {
		return
	}
	each := func(children ...Node) { inspectAll(children, visit) }
	switch n := n.(type) {
	case *Body:
		inspectAll(n.Stmts, visit)
	case *Param:
		each(n.Name, n.Type, n.Default)
	case *Arg:
		if n.Name != nil {
			each(n.Name)
		}
		each(n.Value)
	case *Branch:
		each(n.Cond, n.Body)
	case *Clause:
		each(n.Target, n.X)
	case *Import:
		if n.Module != nil {
			each(n.Module)
		} else {
			each(n.File)
		}
	case *Define:
		each(n.Name, n.Value)
	case *Func:
		each(n.Name)
		inspectAll(n.Params, visit)
		each(n.Result, n.Body)
	case *Block:
		each(n.Name)
		inspectAll(n.Options, visit)
		each(n.Body)
	case *Input:
		each(n.Name, n.Type)
	case *Region:
		each(n.Body)
	case *If:
		inspectAll(n.Branches, visit)
		if n.Else != nil {
			each(n.Else)
		}
	case *For:
		each(n.Target, n.X, n.Body)
	case *Return:
		each(n.Value)
	case *Assign:
		each(n.Target, n.Value)
	case *ExprStmt:
		each(n.X)
	case *List:
		inspectAll(n.Items, visit)
	case *Comprehension:
		each(n.Item)
		inspectAll(n.Clauses, visit)
	case *Paren:
		each(n.X)
	case *Unary:
		each(n.X)
	case *Binary:
		each(n.X, n.Y)
	case *Conditional:
		each(n.Then, n.Cond, n.Else)
	case *Call:
		each(n.Func)
		inspectAll(n.Args, visit)
	case *Field:
		each(n.X, n.Name)
	case *Index:
		each(n.X)
		inspectAll(n.Items, visit)
	case *Slice:
		each(n.Start, n.Stop, n.Step)
	}
}

func inspectAll[N Node](nodes []N, visit func(Node) bool) {
	for _, n := range nodes {
		Inspect(n, visit)
	}
}
