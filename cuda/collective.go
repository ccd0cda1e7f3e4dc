package cuda

import (
	"tc/cuda/internal/nvidia"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
)

// collectives run on a stream of their own, which leaves the compute stream at each start and
// rejoins it at the wait. A captured graph has them as branches beside the backward pass.
type collectives struct {
	network         nvidia.Stream
	ready           nvidia.Event
	arrived         [kernel.MaxInFlight]nvidia.Event
	started, waited int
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
			return d.libraries.communicator.Run(d.network, c.Of, d.at(l.Operands[c.In]), d.at(l.Operands[c.Out]), min(in.High, out.High), in.DType)
		},
		func() error { return d.driver.Record(d.network, d.arrived[d.started%len(d.arrived)]) },
	)
}
