package cuda

import (
	"tc/cuda/internal/nvidia"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
)

// collectives run on a stream of their own. It waits for the compute stream when a collective starts, and the compute
// stream waits for it when the result is needed. In a captured graph they are branches beside the backward pass.
type collectives struct {
	network         nvidia.Stream
	ready           nvidia.Event                     // the collective's input has been computed
	arrived         [kernel.MaxInFlight]nvidia.Event // a collective has ended; used round-robin
	started, waited int                              // counts of collectives
}

func (d *Device) openNetwork() error {
	if d.libraries.communicator == nil {
		return nil
	}
	event := func() (nvidia.Event, error) { return d.driver.NewEvent(false) }
	steps := []func() error{keep(d, &d.network, d.driver.NewStream), keep(d, &d.ready, event)}
	for i := range d.arrived {
		steps = append(steps, keep(d, &d.arrived[i], event))
	}
	return inOrder(steps...)
}

// communicate queues the start of a collective, or the wait for the oldest one.
func (d *Device) communicate(l *launch.Launch) error {
	k := d.program.Kernels[l.Kernel]
	c := k.Collective()
	if c.Wait {
		d.waited++
		return d.driver.After(d.compute, d.arrived[d.waited%len(d.arrived)])
	}
	d.started++
	in, out := k.Operands[c.In], k.Operands[c.Out]
	return inOrder(
		func() error { return d.driver.Record(d.compute, d.ready) },
		func() error { return d.driver.After(d.network, d.ready) },
		func() error {
			from, to := d.at(l.Operands[c.In]), d.at(l.Operands[c.Out])
			return d.libraries.communicator.Run(d.network, c.Of, from, to, min(in.High, out.High), in.DType)
		},
		func() error { return d.driver.Record(d.network, d.arrived[d.started%len(d.arrived)]) },
	)
}
