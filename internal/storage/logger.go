package storage

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"
)

// logger passes Pebble's messages on.
type logger struct {
	log       *slog.Logger
	lastError *atomic.Int64
}

func (l logger) Infof(format string, args ...any) {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		l.log.Debug("storage", "message", fmt.Sprintf(format, args...))
	}
}

// Errorf logs once a second at most, because Pebble retries a failing flush without pause.
func (l logger) Errorf(format string, args ...any) {
	if now := time.Now().Unix(); l.lastError.Swap(now) != now {
		l.log.Error("storage error", "error", fmt.Sprintf(format, args...))
	}
}

// Fatalf must not return: Pebble would report the failed write as a success.
func (l logger) Fatalf(format string, args ...any) {
	l.log.Error("storage failed; stopping", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
