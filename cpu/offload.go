package cpu

import (
	"cmp"
	"os"
	"time"

	"tc/internal/ir/launch"
	"tc/internal/runtime/offload"
)

// openFile makes the second space, if the program has one.
func (m *machine) openFile(dir string) (err error) {
	if m.program.Offloaded == 0 {
		return nil
	}
	if m.file, err = offload.Create(cmp.Or(dir, os.TempDir()), m.program.Offloaded); err != nil {
		return err
	}
	m.mover = offload.NewMover(func(d launch.Direction, t launch.Transfer) error {
		if d == launch.In {
			return m.file.Read(t.Away, m.slot(t.Slot))
		}
		return m.file.Write(t.Away, m.slot(t.Slot))
	})
	return nil
}

// Waited implements device.Stepper.
func (m *machine) Waited() time.Duration {
	if m.mover == nil {
		return 0
	}
	return m.mover.Waited()
}
