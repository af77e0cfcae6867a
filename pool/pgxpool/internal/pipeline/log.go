package pipeline

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// The log names so many texts that overstay in a period, each once.
const logsInPeriod, logPeriod = 10, time.Minute

// loggedTexts are those that the log has named in the present period.
type loggedTexts struct {
	mu    sync.Mutex
	texts []string
	since time.Time
}

// add reports whether the log should name a text now.
func (l *loggedTexts) add(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > logPeriod {
		l.texts, l.since = nil, time.Now()
	}
	if len(l.texts) == logsInPeriod || slices.Contains(l.texts, text) {
		return false
	}
	l.texts = append(l.texts, text)
	return true
}

// logOverstay names a statement without its arguments.
func (c *Common) logOverstay(text string) {
	if c.logged.add(text) {
		c.logger().Warn("a statement overstayed on a shared connection, and runs alone for now", "sql", fmt.Sprintf("%.500s", text))
	}
}

// LogUnclaimed logs a panic in the program's code for which no caller is waiting.
func (c *Common) LogUnclaimed(panicked error) {
	c.logger().Error("a hook of a shared connection panicked", "error", panicked.Error())
}
