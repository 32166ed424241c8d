// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Counts its own cycles and instructions for 0.3 s of CPU time, as `perf stat` counts a command's:
 * two events of the task, neither grouped nor pinned. For each it prints the count, and the
 * nanoseconds enabled and running.
 */
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int main(void)
{
	const int wanted[] = { PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS };
	int opened[2];

	for (int i = 0; i < 2; i++) {
		struct perf_event_attr event = {
			.size = sizeof(event),
			.config = wanted[i],
			.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		};

		opened[i] = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
		if (opened[i] < 0) {
			perror("perf_event_open");
			return 1;
		}
	}
	for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC * 3 / 10;)
		;
	for (int i = 0; i < 2; i++) {
		unsigned long long values[3];

		if (read(opened[i], values, sizeof(values)) != sizeof(values)) {
			perror("read");
			return 1;
		}
		printf("%llu %llu %llu\n", values[0], values[1], values[2]);
	}
	return 0;
}
