package accounts

import (
	"errors"
	"testing"
)

func TestRootIsFoundByNameAndByNumber(t *testing.T) {
	for _, key := range []string{"root", "0"} {
		u, err := LookupUser(key)
		if err != nil || u != (User{Name: "root"}) {
			t.Errorf("the user %s is %+v, %v", key, u, err)
		}
		if _, err := u.SupplementaryGIDs(); err != nil {
			t.Error(err)
		}
		if g, err := LookupGroup(key); err != nil || g != (Group{Name: "root"}) {
			t.Errorf("the group %s is %+v, %v", key, g, err)
		}
	}
}

func TestOddNamesAreUnknown(t *testing.T) {
	for _, key := range []string{"no-such-name", "", "--help", "root daemon", "4000000000"} {
		if u, err := LookupUser(key); !errors.Is(err, ErrUnknown) {
			t.Errorf("the user %q is %+v, %v", key, u, err)
		}
		if g, err := LookupGroup(key); !errors.Is(err, ErrUnknown) {
			t.Errorf("the group %q is %+v, %v", key, g, err)
		}
	}
}
