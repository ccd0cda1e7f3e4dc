package host

import "fmt"

// Size prints a count of bytes for people, as in 30.4 MiB.
func Size(bytes int) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, units := float64(bytes)/1024, "KMGTPE"
	for size >= 1024 {
		size, units = size/1024, units[1:]
	}
	if size < 10 {
		return fmt.Sprintf("%.2f %ciB", size, units[0])
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}
