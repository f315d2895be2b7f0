package bytejson

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

type inner struct{ Name string }

type outer struct {
	inner
	At      time.Time
	Pointer *inner
	List    []string
	Map     map[string]inner
}

func holding(name string) outer {
	return outer{inner{name}, time.Unix(1e9, 0).UTC(), &inner{name}, []string{name}, map[string]inner{name: {name}}}
}

func TestAnyNameSurvivesAsValidJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"a", "e9", "\xe9", "\xff", "\xc3", "\xa9", "é", "\ufffd", `\ufffd`, `\u0000`, "\r", "\n", `"`, "\xed\xb3\xa9"}
	for range 2000 {
		var name strings.Builder
		for range random.IntN(6) {
			name.WriteString(parts[random.IntN(len(parts))])
		}
		given := holding(name.String())
		data, err := Marshal(&given)
		if err != nil || !json.Valid(data) || !utf8.Valid(data) {
			t.Fatalf("%q gave %q, %v", name.String(), data, err)
		}
		var got outer
		if err := Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, holding(name.String())) {
			t.Fatalf("%q came back from %s as %#v, %v", name.String(), data, got, err)
		}
		if !reflect.DeepEqual(given, got) {
			t.Fatalf("Marshal changed its argument to %#v", given)
		}
	}
}

func TestTheSpellingIsAsDocumented(t *testing.T) {
	if data, err := Marshal("r\xe9sum\xe9 <é>"); string(data) != `"r\u0000e9sum\u0000e9 <é>"` {
		t.Errorf("got %s, %v", data, err)
	}
}
