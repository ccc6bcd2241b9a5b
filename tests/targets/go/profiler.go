// Links the profiler into the target, which then writes what /debug/pprof would serve.
package main

import (
	"os"
	"runtime/pprof"
)

func init() {
	for _, name := range []string{"heap", "goroutine"} {
		name := name
		commands[name] = func(int) string {
			file, err := os.Create("own.pb.gz")
			if err != nil || pprof.Lookup(name).WriteTo(file, 0) != nil || file.Close() != nil {
				return "failed"
			}
			return "ok"
		}
	}
}
