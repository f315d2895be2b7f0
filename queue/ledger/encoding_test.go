package ledger

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gridms/queue/job"
)

// fill draws every exported field, so that one which an encoding loses is found.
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
		v.SetString(string(rapid.SliceOfN(rapid.SampledFrom([]byte("/aé\xff")), 0, 5).Draw(t, "text")))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanUint():
		v.SetUint(uint64(rapid.Uint32().Draw(t, "sum")))
	default:
		v.SetInt(rapid.Int64().Draw(t, "number"))
	}
}

func records() []any {
	return []any{new(job.Job), new(job.Lane), new(File), new(Submit), new(Publish), new(Report), new([]Ticket)}
}

// newerFields are the fields that the positional layout lacks.
var newerFields = []string{
	"Requeued", "NoLogin",
	"WantMD5", "Accept", "FromTape", "Scrub", "WasOffline", "Unverified", "Damaged", "Tape", "Changes",
	"Recursive", "Preserve", "Since", "Subgroups", "Tree", "Parent", "ListedSize", "Removal", "NoRoomForSpare", "Spare", "Origin",
}

// dropNewerFields clears the newerFields.
func dropNewerFields(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		dropNewerFields(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			dropNewerFields(v.Index(i))
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if slices.Contains(newerFields, field.Name) && (field.Name != "Since" || v.Type() != reflect.TypeFor[File]()) {
				value.SetZero()
			} else if field.IsExported() {
				dropNewerFields(value)
			}
		}
	default:
	}
}

func TestARecordComesBackWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		level := pick(t, BaseLevel, Level)
		for _, x := range records() {
			fill(t, reflect.ValueOf(x).Elem())
			blank := func() any { return reflect.New(reflect.TypeOf(x).Elem()).Interface() }
			data, err := marshal(x, level)
			if level == BaseLevel {
				dropNewerFields(reflect.ValueOf(x))
			}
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

// The list may only grow: a number that is changed or used again would misread stored rows.
func TestEveryFieldKeepsItsNumber(t *testing.T) {
	var lines []string
	var list func(reflect.Type)
	list = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice:
			list(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				if field.IsExported() {
					number, _, _ := strings.Cut(field.Tag.Get("cbor"), ",keyasint")
					lines = append(lines, fmt.Sprintf("%s %2s %s\n", typ.Name(), number, field.Name))
					list(field.Type)
				}
			}
		default:
		}
	}
	for _, x := range records() {
		list(reflect.TypeOf(x))
	}
	slices.Sort(lines)
	got := strings.Join(slices.Compact(lines), "")
	if want, err := os.ReadFile("testdata/fields.txt"); got != string(want) {
		t.Errorf("testdata/fields.txt (%v) does not list today's fields:\n%s", err, got)
	}
}

func TestAnOriginAddsLittleToEachJob(t *testing.T) {
	size := func(origin *job.Origin) int {
		data, err := marshal(&job.Job{Request: job.Request{Terms: job.Terms{Group: "lofar", Origin: origin}}}, Level)
		if err != nil {
			t.Fatal(err)
		}
		return len(data)
	}
	if added := size(&job.Origin{Key: [32]byte{0xff}, From: "198.51.100.200"}) - size(nil); added != 53 {
		t.Errorf("an origin adds %d bytes to a job", added)
	}
}

func TestAnUnknownFieldIsAnError(t *testing.T) {
	data, err := marshalTagged(map[int]int{1: 7, 1000: 1})
	if err != nil || Unmarshal(data, new(job.Job)) == nil {
		t.Errorf("a job with field 1000 was read (%v)", err)
	}
}

func TestAFileWithAnAbsurdMtimeDoesNotHaltTheLedger(t *testing.T) {
	result := job.Result{Size: 5, ModTime: time.Unix(1<<40, 0), Remote: job.Source{ModTime: time.Unix(-1<<40, 0)}}
	for _, level := range []int{BaseLevel, Level} {
		b := newBench(t)
		b.entryLevel = level
		id := b.submit(store("/a", 5))
		b.start(id)
		b.do(&Publish{Attempt: b.attempt(id), Result: result}, nil)
		b.entryLevel = Level
		b.act(job.Boost, id)
		b.do(&Report{Attempt: b.attempt(id), Result: &result}, nil)
		b.expect(id, "done")
	}
}
