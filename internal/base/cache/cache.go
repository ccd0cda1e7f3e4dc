// Package cache keeps built kernels between runs, under a hash of all that they were built from.
//
// Entries are loaded as code, so they live in a folder that only its user can enter. The cache
// never fails: what cannot be read, or is damaged, is built again, and what cannot be written is not kept.
package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	// version names the folder of entries. An entry is a SHA-256 of its key and data, then the data.
	version = "v1"
	// unusedFor is how long an entry is kept after its last use.
	unusedFor = 30 * 24 * time.Hour
)

// A Key names an entry.
type Key [sha256.Size]byte

// KeyOf hashes all that an entry depends on.
func KeyOf(parts ...string) Key {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return Key(hash.Sum(nil))
}

// A Cache may be shared by goroutines and by processes.
type Cache struct {
	dir     string
	trimmed sync.Once
}

// Open finds the cache: in $TC_CACHE, or else in the user's cache folder, or else among the
// temporary files.
func Open() *Cache {
	roots := []string{os.Getenv("TC_CACHE")}
	if roots[0] == "" {
		roots = nil
		if home, err := os.UserCacheDir(); err == nil {
			roots = append(roots, filepath.Join(home, "tc"))
		}
		roots = append(roots, filepath.Join(os.TempDir(), fmt.Sprintf("tc-cache-%d", os.Getuid())))
	}
	for _, root := range roots {
		if dir := filepath.Join(root, version); os.MkdirAll(dir, 0o700) == nil && isPrivate(dir) {
			return &Cache{dir: dir}
		}
	}
	return &Cache{}
}

// isPrivate reports whether path is a folder that this user can write and no other can enter.
func isPrivate(path string) bool {
	const writeOK = 2 // W_OK of access(2)
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() || !isOwned(info) {
		return false
	}
	return info.Mode().Perm() == 0o700 && syscall.Access(path, writeOK) == nil
}

func isOwned(info os.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }

// Dir is where the entries are, or "" if there is nowhere to keep them.
func (c *Cache) Dir() string { return c.dir }

// Get returns an entry, which it first builds and keeps if there is none. Its only errors are build's.
func (c *Cache) Get(key Key, build func() ([]byte, error)) ([]byte, error) {
	if c.dir == "" {
		return build()
	}
	path := filepath.Join(c.dir, hex.EncodeToString(key[:]))
	if data, ok := read(path, key); ok {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // trim takes the modification time as the last use
		return data, nil
	}
	data, err := build()
	if err == nil {
		c.trimmed.Do(c.trim)
		c.write(path, append(checksum(key, data), data...))
	}
	return data, err
}

func checksum(key Key, data []byte) []byte {
	hash := sha256.New()
	hash.Write(key[:])
	hash.Write(data)
	return hash.Sum(nil)
}

// read returns an entry's data, if the file is this user's and its checksum is right.
func read(path string, key Key) ([]byte, bool) {
	file, err := os.Open(path)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	// The owner of a folder further up could have swapped ours since Open.
	if info, err := file.Stat(); err != nil || !isOwned(info) {
		return nil, false
	}
	var entry bytes.Buffer
	if _, err := entry.ReadFrom(file); err != nil {
		return nil, false
	}
	sum := entry.Next(sha256.Size)
	return entry.Bytes(), bytes.Equal(sum, checksum(key, entry.Bytes()))
}

// write renames a whole entry into place, so that no reader sees a part of one.
func (c *Cache) write(path string, entry []byte) {
	file, err := os.CreateTemp(c.dir, "new-")
	if err != nil {
		return
	}
	_, err = file.Write(entry)
	if file.Close() != nil || err != nil || os.Rename(file.Name(), path) != nil {
		_ = os.Remove(file.Name())
	}
}

// trim removes the entries that have gone unused for too long.
func (c *Cache) trim() {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		path := filepath.Join(c.dir, entry.Name())
		info, err := entry.Info()
		if err == nil && isCacheFile(entry.Name()) && time.Since(info.ModTime()) > unusedFor {
			_ = os.Remove(path)
		}
	}
}

// isCacheFile reports whether the cache made a file of this name. $TC_CACHE may name a folder that has other uses.
func isCacheFile(name string) bool {
	key, err := hex.DecodeString(name)
	unfinished, _ := filepath.Match("new-[0-9]*", name)
	return err == nil && len(key) == sha256.Size || unfinished
}
