package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gridms/gateway/shell/internal/mask"
)

// unmaskWords gives the words of a line their bytes back. It refuses a carriage
// return that is not quoted, which is a Windows line end far more often than a name.
func unmaskWords(file *syntax.File) (err error) {
	quoted := map[syntax.WordPart]bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch part := node.(type) {
		case *syntax.DblQuoted:
			for _, inside := range part.Parts {
				quoted[inside] = true
			}
		case *syntax.SglQuoted:
			part.Value = mask.Remove(part.Value)
		case *syntax.Lit:
			part.Value = mask.Remove(part.Value)
			if !quoted[part] && strings.Count(part.Value, "\r") > strings.Count(part.Value, "\\\r") {
				err = refuse(exitUsage, "the command line holds a carriage return; quote it if it is part of a name")
			}
		}
		return true
	})
	return err
}
