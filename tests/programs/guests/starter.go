// starter PROGRAM [ARG]...: runs it as Go does, without the C library, and ends with its status.
package main

import (
	"os"
	"os/exec"
)

func main() {
	child := exec.Command(os.Args[1], os.Args[2:]...)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	child.Run()
	os.Exit(child.ProcessState.ExitCode())
}
