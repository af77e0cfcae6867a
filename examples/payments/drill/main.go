// Drill runs the payments service on a throwaway PostgreSQL, under load and one fault after
// another, for practice with its dashboard. All of it is on loopback, and it stops by itself.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	service := flag.String("service", "out/payments", "the payments service's `program`")
	length := flag.Duration("for", 10*time.Minute, "how long the drill lasts")
	sceneLength := flag.Duration("scene", 25*time.Second, "how long each fault lasts, and each calm between two")
	flag.Parse()
	if *length <= 0 || *sceneLength <= 0 || flag.NArg() > 0 {
		log.Fatal("-for and -scene must be above zero, and there are no other arguments")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *service, *length, *sceneLength)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, service string, length, sceneLength time.Duration) (err error) {
	fmt.Println("Starting a throwaway PostgreSQL and the payments service")
	s := &stage{log: os.Stderr}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.start(ctx, service); err != nil {
		return err
	}
	fmt.Printf("\nDashboard: %s/debug/pools\nToken for changes: %s\nIt stops after %v, or at Ctrl-C.\n\n", s.url, s.token, length)

	ctx, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	play := func(title string) {
		if ctx.Err() == nil {
			fmt.Println(time.Now().Format(time.TimeOnly), "==", title)
		}
		select {
		case <-ctx.Done():
		case <-time.After(sceneLength):
		}
	}
	for i := 0; ; i++ {
		if play("Calm"); ctx.Err() != nil {
			return nil
		}
		scene := scenes[i%len(scenes)]
		end, err := scene.begin(s)
		if err != nil {
			return err
		}
		play(scene.title)
		if err := end(); err != nil {
			return err
		}
	}
}
