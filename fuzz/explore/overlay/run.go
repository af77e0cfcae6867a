package overlay

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
)

// ViolationStatus is the scenarios' exit status when one of them failed.
const ViolationStatus = 3

// ErrViolation is a scenario's failure, as opposed to a failure to build or run it.
var ErrViolation = errors.New("a scenario failed")

// Run builds the scenarios against the shipped source, with edits, and runs them with args.
func Run(ctx context.Context, output io.Writer, edits []Edit, args ...string) error {
	source, err := load(ctx, edits)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tidemark-explore-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // a leftover temporary folder is no failure
	program, err := source.build(ctx, dir)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = output, output
	if err = cmd.Run(); cmd.ProcessState.ExitCode() == ViolationStatus {
		return ErrViolation
	}
	return err
}
