package storage

import (
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// bypassCache turns direct I/O on, if the file system says that it takes whole blocks. Writes are the same without it.
func bypassCache(f vfs.File) {
	var s unix.Statx_t
	if f.Fd() == vfs.InvalidFd || unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &s) != nil {
		return
	}
	if s.Dio_offset_align > 0 && max(s.Dio_offset_align, s.Dio_mem_align) <= blockBytes {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT)
	}
}
