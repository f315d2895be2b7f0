package gateway

import (
	"io"

	"gridms/gateway/client"
	"gridms/gateway/command"
)

// requestIO returns the streams of the command that req starts.
func requestIO(req client.Request, stdin io.Reader, stdout, stderr io.Writer) command.IO {
	return command.IO{
		Stdin: stdin, Stdout: stdout, Stderr: stderr,
		Terminal: req.Width > 0, Width: func() int { return min(req.Width, maxWidth) },
	}
}
