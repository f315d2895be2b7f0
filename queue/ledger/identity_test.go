package ledger

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gridms/checksum"
	"gridms/queue/job"
)

// The first token and the lane's id were computed by commit b422ba8.
func TestStoredHashesNeverChange(t *testing.T) {
	r := store("/a", 5)
	r.WantSum, r.Replace, r.Attached, r.Pin, r.Entry, r.After, r.To = new(checksum.Adler32(7)), true, true, time.Hour, "e", []job.ID{3}, "/b"
	newer := r
	newer.WantMD5, newer.Accept = &checksum.MD5{1}, true
	for want, r := range map[string]job.Request{"746f6b656e000000034f19089676ebe8c4a52c4ca95c5f9d": r, "746f6b656e0000003aa7c881131e29210a236999775bc516": newer} {
		c := &Submit{Token: "token", Poll: true, Avoid: []job.ID{2}, Requests: []job.Request{r, remove("/c")}}
		_, token := c.identify()
		if got := fmt.Sprintf("%x", token); got != want {
			t.Errorf("the token is %s, and was %s", got, want)
		}
	}
	lane := job.Lane{State: job.Queued, Wait: job.ForSlot, Kind: job.Store, User: "u", Group: "g", Class: "c", FES: "f", Node: "n", Boost: 1, Bucket: 2, Present: true}
	if got := laneID(lane); got != 38094723658223957 {
		t.Errorf("the lane's id is now %d", got)
	}
}

// changeOneField returns a copy of x with one field drawn anew, and that field's name.
func changeOneField[T any](t *rapid.T, x T) (T, string) {
	v := reflect.ValueOf(&x).Elem()
	i := rapid.IntRange(0, v.NumField()-1).Draw(t, "field")
	v.Field(i).SetZero()
	fill(t, v.Field(i))
	return x, v.Type().Field(i).Name
}

func TestEveryFieldButTheTermsIsPartOfAnIdentity(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r job.Request
		var lane job.Lane
		for range 20 {
			other, field := changeOneField(t, r)
			if want := field == "Terms" || reflect.DeepEqual(r, other); want != (string(identity(&r)) == string(identity(&other))) {
				t.Fatalf("the identity is wrong about %s of %+v", field, other)
			}
			otherLane, field := changeOneField(t, lane)
			if (lane == otherLane) != (laneID(lane) == laneID(otherLane)) {
				t.Fatalf("the lane's id is wrong about %s of %+v", field, otherLane)
			}
			r, lane = other, otherLane
		}
	})
}

func TestARequestOfBaseLevelLosesNothingInItsEntry(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			r, field := changeOneField(t, job.Request{})
			entry, _ := Encode(&Submit{Requests: []job.Request{r}}, BaseLevel, time.Time{})
			if back, err := decode(entry); err != nil || !reflect.DeepEqual(back.Command.(*Submit).Requests[0], r) {
				t.Fatalf("%s of %+v is lost (%v); teach levelOfRequest about it", field, r, err)
			}
		}
	})
}
