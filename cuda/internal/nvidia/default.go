//go:build !gorgonia

package nvidia

// OpenDriver loads and starts the driver.
func OpenDriver() (Driver, error) { return openLibcuda() }
