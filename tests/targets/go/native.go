// Gives the target a C heap.
package main

/*
#include <stdlib.h>
#include <string.h>

void *volatile kept;

__attribute__((noinline)) void leak_in_c(int count)
{
	while (count--)
		kept = memset(malloc(1000), 1, 1000);
}
*/
import "C"

//go:noinline
func callC(count int) {
	C.leak_in_c(C.int(count))
}

func init() {
	commands["malloc"] = func(count int) string {
		callC(count)
		return "ok"
	}
}
