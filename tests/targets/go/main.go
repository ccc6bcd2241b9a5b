// A Go target. It reads commands such as "leak 100" and answers each with one line.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// It takes 1,024 bytes, with or without the header that newer versions put before it.
type session struct {
	next    *session
	payload [1008]byte
}

var (
	sessions *session
	held     [][]byte
	garbage  []byte
	never    = make(chan int)
	locked   sync.Mutex
	sum      uint64
	commands = map[string]func(int) string{}
)

func newSession() *session {
	return &session{next: sessions} // INLINED LINE
}

//go:noinline
func leakSessions(count int) {
	for i := 0; i < count; i++ {
		sessions = newSession() // LEAK LINE
		churn()
	}
}

//go:noinline
func churn() {
	garbage = make([]byte, 512)
}

//go:noinline
func holdBuffers[T any](count int, _ T) {
	for i := 0; i < count; i++ {
		held = append(held, make([]byte, 1<<20))
	}
}

//go:noinline
func waitForever(channel chan int) {
	<-channel // WAIT LINE
}

//go:noinline
func startWaiters(count int) {
	for i := 0; i < count; i++ {
		go waitForever(never) // GO LINE
	}
	go func() { locked.Lock() }()
	go func() { time.Sleep(time.Hour) }()
}

//go:noinline
func spin(rounds int) {
	value := uint64(1)
	for i := 0; i < rounds; i++ {
		value = value*6364136223846793005 + 1
	}
	atomic.AddUint64(&sum, value)
}

//go:noinline
func readClock(rounds int) {
	for i := 0; i < rounds; i++ {
		sum += uint64(time.Since(time.Time{}))
	}
}

// Small stacks lie side by side, and each checks that nothing has written over it.
//
//go:noinline
func checkStack(seed uint64) {
	var words [100]uint64
	for i := range words {
		words[i] = seed + uint64(i)
	}
	for {
		spin(1000)
		for i := range words {
			if words[i] != seed+uint64(i) {
				panic("a stack was overwritten")
			}
		}
	}
}

func isSettled() bool {
	buffer := make([]byte, 1<<24)
	return !strings.Contains(string(buffer[:runtime.Stack(buffer, true)]), "[runnable]")
}

func obey(command string, number int) string {
	switch command {
	case "leak":
		leakSessions(number)
		return strconv.Itoa(number * 1024)
	case "hold":
		holdBuffers(number, "")
	case "collect":
		runtime.GC()
		runtime.GC()
	case "rate":
		return strconv.Itoa(runtime.MemProfileRate)
	case "wait":
		locked.TryLock()
		for startWaiters(number); !isSettled(); {
			runtime.Gosched()
		}
	case "goroutines":
		return strconv.Itoa(runtime.NumGoroutine())
	case "spin":
		spin(number * 1000000)
	case "clock":
		readClock(number * 1000000)
	case "busy":
		for i := 0; i < number; i++ {
			go checkStack(uint64(i) << 32)
		}
	case "ping":
	default:
		return commands[command](number)
	}
	return "ok"
}

func main() {
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		command, argument, _ := strings.Cut(input.Text(), " ")
		number, _ := strconv.Atoi(argument)
		fmt.Println(obey(command, number))
	}
}
