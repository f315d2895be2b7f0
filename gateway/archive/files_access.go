package archive

// MarkAccessed sets the access time of a file or directory to now. It recalls nothing.
func (c Files) MarkAccessed(p string) error {
	_, p, err := c.change(p)
	if err != nil {
		return err
	}
	return withErrno(c.archive.disk.Touch(p))
}
