//go:build !linux || race

package socket

import "net"

// Wrap returns c. Only Linux has stable system calls, and the race detector learns from ordinary ones that a write comes
// before its read.
func (*Group) Wrap(c net.Conn) net.Conn { return c }
