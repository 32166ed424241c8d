/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Simulated PMUs for a guest that has none. An event counts at a described rate for as long as
 * the kernel schedules it. Groups, multiplexing, cgroups and sysfs are the kernel's own.
 */
#include <linux/perf_event.h>

#define MAX_CPUS 8
#define MAX_KINDS 128
#define MAX_FILES 48
#define MAX_ACTIVE 48
#define NONE (-1)

enum role { CORE, PER_CPU, UNCORE };

/* What one encoding counts. */
struct kind {
	u64 config, config1;
	int generic, counters, fixed, among_first;
	s64 leader; /* the config that must lead its group */
	u64 idle, rate[2]; /* per second; at full load by socket */
};

/* One set of counters. */
struct bank {
	int owner; /* the CPU in cpumask */
	int used;
	const struct kind *active[MAX_ACTIVE];
};

struct unit {
	struct pmu pmu;
	struct list_head link;
	char name[48];
	int role, counters; /* no counters: free-running */
	u64 mask, mask1;
	int bank_of[MAX_CPUS], socket_of[MAX_CPUS];
	struct bank banks[MAX_CPUS];
	int described;
	struct kind kinds[MAX_KINDS];
	int watchdog, silent, dead, opens_oversized;
	int leap; /* the next count is 2^47 too high */
	int filtered; /* the event select that counts nothing, or 0 */
	struct attribute *files[3][MAX_FILES + 1];
	struct attribute_group groups[3];
	const struct attribute_group *group_list[4];
};

#define unit_of(event) container_of((event)->pmu, struct unit, pmu)

extern atomic_t open_groups, open_events, programmable_events, reads, remote_reads;
int unit_register(struct unit *unit);

/* Nanoseconds of full load so far, as a mean over a bank's CPUs. */
u64 load_clock(const struct unit *unit, int bank, bool weighted);
int load_follow_tasks(void);
extern bool follows_tasks;
