package sftp3

import "sync"

// Window is how many bytes one session can have on their way. SSH's window allows no more.
const Window = 2 << 20

// buffers are shared, so that an idle session holds none.
var buffers = sync.Pool{New: func() any { return new([Window]byte) }}

// A File is a file that is open in one session.
type File struct {
	Client *Client
	Handle Handle
}

// A Joiner lets a transfer be striped over several sessions, each with a Window of its own. The transfer calls
// it between blocks. It must not block, and returns the same file in each session that has become ready since the last call.
// The transfer uses those sessions until it returns, and fails if any of them fails it.
type Joiner func() []File
