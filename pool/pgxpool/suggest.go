package pgxpool

import (
	"slices"
	"strings"
)

// This file finds the key that the author of an unknown one meant. A wrong
// suggestion is worse than none: the key would be accepted, and do something else.

// synonyms has the names that other pools give to a setting, and the shortened ones, as plainName writes them.
var synonyms = map[string][]string{
	keyMaxConns:       {"size", "max", "maxsize", "conns", "maxopen", "maxopenconns", "maxactive", "connlimit", "limit"},
	keyMinConns:       {"min", "minsize"},
	keyMinIdleConns:   {"minidle"},
	keyLifetime:       {"life", "lifetime", "maxlifetime", "connlifetime", "connmaxlifetime", "maxage", "recycle"},
	keyJitter:         {"jitter", "lifetimejitter", "maxlifetimejitter"},
	keyIdleTime:       {"idletime", "idletimeout", "maxidletime", "connidletime", "connmaxidletime", "maxconnidle"},
	keyHealthCheck:    {"healthcheck", "healthcheckinterval"},
	keyMaxCapacity:    {"capacity"},
	keyAcquireTimeout: {"timeout", "waittimeout", "queuetimeout", "checkouttimeout", "maxwait", "maxwaittime"},
	keyMaxWaiters:     {"waiters", "maxwaiting", "maxqueue", "queuesize", "queuelimit"},
	keyHeartbeat:      {"heartbeatperiod", "heartbeatinterval"},
	keyLeakThreshold:  {"leakdetectionthreshold"},
	keyBreaker:        {"circuitbreaker"},
}

var shortWords = strings.NewReplacer("connection", "conn", "maximum", "max", "minimum", "min", "pool", "", "_", "", "-", "")

// plainName strips a key in lower case of what people write in different ways.
func plainName(key string) string { return shortWords.Replace(key) }

// suggestKey returns the known key that an unknown one in lower case names or misspells, or "" if there is none.
func suggestKey(key string) string {
	typed := plainName(key)
	for known, names := range synonyms {
		if slices.Contains(names, typed) {
			return known
		}
	}
	// Two slips can turn a short word into another one.
	suggestion, allowed := "", min(2, len(typed)/3)
	for _, s := range new(Config).settings() {
		name := plainName(s.key)
		n := slips(typed, name)
		if n <= allowed && !beginDifferently(typed, name) {
			suggestion, allowed = s.key, n-1
		}
	}
	return suggestion
}

// beginDifferently is true of names that look alike and mean something else: fifo and lifo, or max_idle_conns and min_idle_conns.
func beginDifferently(typed, name string) bool {
	if strings.HasPrefix(typed, "min") || strings.HasPrefix(typed, "max") {
		return !strings.HasPrefix(name, typed[:len("min")])
	}
	return !strings.HasPrefix(typed, name[:1])
}

// slips counts the letters that must be added, dropped, replaced or swapped with their neighbour to turn a into b.
func slips(a, b string) int {
	count := make([][]int, len(a)+1) // of a[:i] and b[:j]
	for i := range count {
		count[i] = make([]int, len(b)+1)
		for j := range count[i] {
			switch {
			case i == 0 || j == 0:
				count[i][j] = i + j
			case a[i-1] == b[j-1]:
				count[i][j] = count[i-1][j-1]
			case i > 1 && j > 1 && a[i-2:i] == b[j-1:j]+b[j-2:j-1]:
				count[i][j] = 1 + min(count[i-1][j], count[i][j-1], count[i-2][j-2])
			default:
				count[i][j] = 1 + min(count[i-1][j], count[i][j-1], count[i-1][j-1])
			}
		}
	}
	return count[len(a)][len(b)]
}
