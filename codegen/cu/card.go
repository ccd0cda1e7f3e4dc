package cu

import (
	"fmt"
	"strings"
)

// A Card is a model of GPU, with the rates that NVIDIA publishes for it. The FLOP rates are for dense matrices, with
// sums in f32.
type Card struct {
	Name   string
	Arch   Arch
	Memory int // the bytes that CUDA offers, which are fewer than nvidia-smi shows

	bytesPerSecond  float64
	f32, tf32, bf16 float64 // FLOP/s; the last two are 0 where tc uses no tensor cores
}

var a100 = Card{"a100", 80, 81050 << 20, 2039e9, 19.5e12, 156e12, 312e12}

// Where a card comes in both PCIe and SXM forms, these are the rates of the SXM one.
var cards = []Card{
	{"t4", 75, 14900 << 20, 320e9, 8.1e12, 0, 0},
	{"v100", 70, 32490 << 20, 900e9, 15.7e12, 0, 0},
	a100,
	{"a100-40gb", 80, 40330 << 20, 1555e9, 19.5e12, 156e12, 312e12},
	{"a10", 86, 22500 << 20, 600e9, 31.2e12, 62.5e12, 125e12},
	{"a6000", 86, 48540 << 20, 768e9, 38.7e12, 77.4e12, 154.8e12},
	{"rtx3090", 86, 24130 << 20, 936e9, 35.6e12, 35.6e12, 71e12},
	{"l4", 89, 22470 << 20, 300e9, 30.3e12, 60e12, 121e12},
	{"l40s", 89, 45370 << 20, 864e9, 91.6e12, 183e12, 362e12},
	{"rtx4090", 89, 24080 << 20, 1008e9, 82.6e12, 82.6e12, 165.2e12},
	{"h100", 90, 81000 << 20, 3350e9, 67e12, 494e12, 989e12},
	{"h200", 90, 143070 << 20, 4800e9, 67e12, 494e12, 989e12},
	{"rtx5090", 120, 32100 << 20, 1792e9, 104.8e12, 104.8e12, 209.5e12},
}

// FindCard looks a card up by its name. Case, spaces and hyphens do not count.
func FindCard(name string) (Card, error) {
	plain := strings.NewReplacer(" ", "", "-", "", "_", "")
	var names []string
	for _, card := range cards {
		if strings.EqualFold(plain.Replace(card.Name), plain.Replace(name)) {
			return card, nil
		}
		names = append(names, card.Name)
	}
	return Card{}, fmt.Errorf("%q is not one of the cards that tc has rates for: %s", name, strings.Join(names, ", "))
}
