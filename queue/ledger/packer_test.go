package ledger

import (
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gridms/queue/job"
)

// fill draws every exported field, so that one which the layout lacks is found.
func fill(t *rapid.T, v reflect.Value) {
	some := func() bool { return rapid.IntRange(0, 3).Draw(t, "some") > 0 }
	switch {
	case !v.CanSet() || !some():
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(rapid.Int64Range(-1<<33, 1<<36).Draw(t, "s"), rapid.Int64Range(0, 1e9-1).Draw(t, "ns")).UTC()))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(t, v.Field(i))
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem())
	case v.Kind() == reflect.Slice:
		for i := range rapid.IntRange(1, 3).Draw(t, "items") {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			fill(t, v.Index(i))
		}
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			fill(t, v.Index(i))
		}
	case v.Kind() == reflect.String:
		v.SetString(rapid.StringOfN(rapid.RuneFrom([]rune("/aéè")), 0, 5, -1).Draw(t, "text"))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanUint():
		v.SetUint(uint64(rapid.Uint32().Draw(t, "sum")))
	default:
		v.SetInt(rapid.Int64().Draw(t, "number"))
	}
}

func TestWhatIsPackedComesBackWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, x := range []any{new(job.Job), new(job.Lane), new(File), new(Submit), new(Publish), new(Report), new([]Ticket)} {
			fill(t, reflect.ValueOf(x).Elem())
			blank := func() any { return reflect.New(reflect.TypeOf(x).Elem()).Interface() }
			data, err := marshal(x)
			if back := blank(); err != nil || Unmarshal(data, back) != nil || !reflect.DeepEqual(x, back) {
				t.Fatalf("%+v came back as %+v (%v)", x, back, err)
			}
			at := rapid.IntRange(0, len(data)-1).Draw(t, "at")
			if Unmarshal(data[:at], blank()) == nil || Unmarshal(append(data, 0), blank()) == nil {
				t.Fatalf("%+v was read from the wrong number of bytes", x)
			}
			data[at] = rapid.Byte().Draw(t, "damage")
			_ = Unmarshal(data, blank()) // it must not panic
		}
	})
}
