package mpi

import "testing"

func TestPlace(t *testing.T) {
	const all = "f,000000ff"
	bindings := []binding{
		{"a", "0,00000003", all}, {"b", all, all}, {"a", "0,0000000c", all}, {"b", all, all}, {"b", all, all},
		{"c", "", ""}, {"c", "", ""},
	}
	for rank, want := range map[int]Place{
		2: {Host: "a", LocalRank: 1, Locals: 2, Sharers: 1, Idle: 8, Cores: 12},
		4: {Host: "b", LocalRank: 2, Locals: 3, Sharers: 3, Cores: 12},
		5: {Host: "c", Locals: 2, Sharers: 2},
	} {
		if got := placeOf(rank, bindings); got != want {
			t.Errorf("rank %d has %+v, want %+v", rank, got, want)
		}
	}
}
