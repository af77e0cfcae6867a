//go:build unix

package testserver

import (
	"os"
	"syscall"
)

// nobody is the user and group that servers run as under root, which initdb
// and PgBouncer refuse.
const nobody = 65534

// detached keeps a process out of reach of the terminal's Ctrl-C.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func asServerAccount() *syscall.SysProcAttr {
	attr := detached()
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}

func giveToServerAccount(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(path, nobody, nobody)
}
