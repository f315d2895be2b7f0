package command

import (
	"io"
	"reflect"
	"sync"

	"github.com/alecthomas/kong"
)

// idleParsers holds a *sync.Pool of reusable by each command's name. Building a
// parser costs more than queueing a job on three DMs.
var idleParsers sync.Map

// A reusable is a parser with a command of its own to fill in.
type reusable struct {
	*kong.Kong
	command reflect.Value
	flags   common
}

// parse fills in e.command.
func (e entry) parse(args []string) (common, error) {
	found, ok := idleParsers.Load(e.name)
	if !ok {
		found, _ = idleParsers.LoadOrStore(e.name, new(sync.Pool))
	}
	pool, into := found.(*sync.Pool), reflect.ValueOf(e.command).Elem()
	p, ok := pool.Get().(*reusable)
	if !ok {
		own := reflect.New(into.Type())
		e.command, p = own.Interface().(command), &reusable{command: own.Elem()}
		var err error
		if p.Kong, err = e.parser(&p.flags, io.Discard); err != nil {
			return common{}, err
		}
	}
	defer pool.Put(p)
	p.command.Set(into)
	if err := p.parse(args); err != nil {
		return common{}, usage(`%v; see "%s --help"`, err, e.name)
	}
	into.Set(p.command)
	return p.flags, nil
}

// parse is kong's Parse without the search for hooks, of which we have none. It
// first clears the marks that the last line left.
func (p *reusable) parse(args []string) error {
	p.flags = common{}
	_ = kong.Visit(p.Model, func(node kong.Visitable, next kong.Next) error { // none fails
		switch node := node.(type) {
		case *kong.Node:
			node.Active = false
		case *kong.Value:
			node.Set, node.Active = false, false
		}
		return next(nil)
	})
	line, err := kong.Trace(p.Kong, args)
	if err != nil {
		return err
	}
	if line.Error != nil {
		return line.Error
	}
	if err := line.Reset(); err != nil {
		return err
	}
	if _, err := line.Apply(); err != nil {
		return err
	}
	return line.Validate()
}
