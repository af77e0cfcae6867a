//go:build !unix

package testserver

import (
	"errors"
	"fmt"
	"syscall"
)

func detached() *syscall.SysProcAttr { return nil }

func asServerAccount() *syscall.SysProcAttr { return nil }

func giveToServerAccount(string) error {
	return fmt.Errorf("throwaway servers need a Unix system: %w", errors.ErrUnsupported)
}
