package archive

import "gridms/queue/job"

// CheckUpload returns why Upload would refuse p without waiting, or nil.
func (s *Session) CheckUpload(p string) error {
	req, err := s.request(job.Store, p)
	if err != nil {
		return err
	}
	return s.checkTarget(req.Path)
}
