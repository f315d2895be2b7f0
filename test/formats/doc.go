// Package formats opens what earlier versions have stored with today's programs.
// Each directory of testdata is a small site as one version left it. None is ever
// changed: a release that changes a format adds another, with
//
//	go test ./test/formats -run Make -make v4
package formats
