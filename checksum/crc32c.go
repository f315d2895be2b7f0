package checksum

import "hash/crc32"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// CRC32C returns crc, which is 0 for no bytes, with those of p added.
func CRC32C(crc uint32, p []byte) uint32 {
	crc, p = foldMost(crc, p)
	return crc32.Update(crc, castagnoli, p)
}
