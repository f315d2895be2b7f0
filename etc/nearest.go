package etc

import "strings"

// Nearest returns the known word that word most likely misspells or cuts
// short, or "" if none is near.
func Nearest(word string, known []string) string {
	word = strings.ToLower(word)
	best, least := "", 0
	for _, candidate := range known {
		k := strings.ToLower(candidate)
		shorter, longer := min(len(word), len(k)), max(len(word), len(k))
		if longer > 4*shorter {
			continue
		}
		d := distance(word, k)
		near := d <= (longer+1)/3 || shorter >= 3 && (strings.Contains(k, word) || strings.Contains(word, k))
		if near && (best == "" || d < least) {
			best, least = candidate, d
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps of neighbours
// that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], d[i-2][j-2]+1)
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
