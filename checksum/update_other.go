//go:build !amd64 || purego

package checksum

func update(a Adler32, p []byte) Adler32 { return updatePortable(a, p) }
