package hangup

// The scenarios have no sockets, so the stand-in in hangup_other.go serves on every system.
