// Writes Go's own heap and CPU profiles of itself.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"time"
)

var kept []string

func recurse(depth int) {
	kept = append(kept, strings.Repeat("x", 100*depth+1))
	if depth > 0 {
		recurse(depth - 1)
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.MemProfileRate = 4096
	if err := pprof.StartCPUProfile(create("cpu.pb.gz")); err != nil {
		panic(err)
	}
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
		kept = kept[:len(kept)%10000]
		recurse(12)
	}
	pprof.StopCPUProfile()
	runtime.GC()
	for _, name := range []string{"heap", "allocs"} {
		if err := pprof.Lookup(name).WriteTo(create(name+".pb.gz"), 0); err != nil {
			panic(err)
		}
	}
}
