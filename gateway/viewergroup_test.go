package gateway

import (
	"context"
	"errors"
	"strings"
	"testing"

	"gridms/etc/accounts"
	"gridms/queue/job"
)

func TestOnlyAnUnknownViewerGroupShouldBeCreated(t *testing.T) {
	for cause, want := range map[error]job.Code{accounts.ErrUnknown: job.ErrDenied, context.DeadlineExceeded: job.ErrUnavailable} {
		_, err := viewerGID("ops", func(string) (accounts.Group, error) { return accounts.Group{}, cause })
		if !errors.Is(err, want) || strings.Contains(err.Error(), "create it") != (want == job.ErrDenied) {
			t.Errorf("a lookup that ends with %q gives %v", cause, err)
		}
	}
}
