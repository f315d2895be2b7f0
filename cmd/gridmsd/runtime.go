package main

/*
#include <sys/prctl.h>

// While goroutines make system calls, Go's monitor thread wakes every 20 µs, which
// costs a busy DM a tenth of its time. Linux may now delay a timer by half a
// millisecond. Threads inherit that, so it is set before Go starts any, and only
// over the kernel's default, so that systemd's TimerSlackNSec= still counts.
__attribute__((constructor)) static void relax_timers(void) {
	if (prctl(PR_GET_TIMERSLACK) == 50000) {
		prctl(PR_SET_TIMERSLACK, 500000UL);
	}
}
*/
import "C"
