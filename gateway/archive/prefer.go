package archive

import "slices"

// Prefer returns the first of groups and the first of classes that the caller
// may use. Where there is none it returns "", which asks for the default.
func (c Jobs) Prefer(groups, classes []string) (group, class string) {
	r, _ := c.rights() // a user who has been removed has neither
	return firstAmong(groups, r.Groups), firstAmong(classes, r.Classes)
}

func firstAmong(wishes, allowed []string) string {
	for _, wish := range wishes {
		if slices.Contains(allowed, wish) {
			return wish
		}
	}
	return ""
}
