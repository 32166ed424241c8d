// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * occupy COUNT [pinned]: holds a group of that many branch-miss counters on every CPU until it is
 * killed, as someone's profiler would. A pinned group never yields its counters.
 */
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
		for (int i = 0, leader = -1; i < atoi(argv[1]); i++) {
			struct perf_event_attr event = {
				.size = sizeof(event),
				.config = PERF_COUNT_HW_BRANCH_MISSES,
				.pinned = argc > 2 && i == 0,
			};
			int opened = syscall(SYS_perf_event_open, &event, -1, cpu, leader, 0);

			if (opened < 0) {
				perror("perf_event_open");
				return 1;
			}
			leader = i ? leader : opened;
		}
	}
	puts("holding");
	fflush(stdout);
	pause();
}
