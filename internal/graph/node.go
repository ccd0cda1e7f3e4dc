package graph

// Node is defined with the operations.
type Node struct{}

// Origin is defined with the operations.
type Origin struct{}
