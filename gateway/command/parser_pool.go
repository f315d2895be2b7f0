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
	nodes   []*kong.Node // with values, all that a line leaves its marks on
	values  []*kong.Value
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
		_ = kong.Visit(p.Model, p.note) // it never fails
	}
	defer pool.Put(p)
	p.command.Set(into)
	if err := p.parse(args); err != nil {
		return common{}, usage(`%v; see "%s --help"`, err, e.name)
	}
	into.Set(p.command)
	return p.flags, nil
}

func (p *reusable) note(part kong.Visitable, next kong.Next) error {
	switch part := part.(type) {
	case *kong.Node:
		p.nodes = append(p.nodes, part)
	case *kong.Value:
		p.values = append(p.values, part)
	}
	return next(nil)
}

// parse is kong's Parse without the search for hooks, of which we have none. It
// first clears the marks that the last line left.
func (p *reusable) parse(args []string) error {
	p.flags = common{}
	for _, node := range p.nodes {
		node.Active = false
	}
	for _, value := range p.values {
		value.Set, value.Active = false, false
	}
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
