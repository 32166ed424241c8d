// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Holds a group of COUNT branch-miss counters until it is killed, as another program would.
 *
 *   occupy COUNT          on every CPU, taking turns with other groups, like a profiler
 *   occupy COUNT pinned   on every CPU, never yielding the counters
 *   occupy COUNT self     pinned to its own task while it spins, like a job that uses PAPI
 */
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define THIS_TASK 0
#define ANY (-1)

static void open_group(int count, bool pinned, pid_t task, int cpu)
{
	int leader = -1;

	for (int i = 0; i < count; i++) {
		struct perf_event_attr event = {
			.size = sizeof(event),
			.config = PERF_COUNT_HW_BRANCH_MISSES,
			.pinned = pinned && i == 0,
		};
		int opened = syscall(SYS_perf_event_open, &event, task, cpu, leader, 0);

		if (opened < 0) {
			perror("perf_event_open");
			exit(1);
		}
		if (i == 0)
			leader = opened;
	}
}

int main(int argc, char **argv)
{
	int count = atoi(argv[1]);
	const char *mode = argc > 2 ? argv[2] : "";
	bool is_job = !strcmp(mode, "self");

	if (is_job) {
		open_group(count, true, THIS_TASK, ANY);
	} else {
		for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
			open_group(count, !strcmp(mode, "pinned"), ANY, cpu);
	}
	puts("holding");
	fflush(stdout);
	for (;;) {
		if (!is_job)
			pause();
	}
}
