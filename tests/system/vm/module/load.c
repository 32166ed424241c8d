// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The load of a guest whose counters follow its tasks: none while a CPU idles, and N percent of
 * the full rate for a task named workN.
 */
#include <linux/sched/clock.h>
#include <linux/tracepoint.h>

#include "simpmu.h"

bool follows_tasks;

static struct clocks {
	u64 since, busy, weighted;
	unsigned int percent; /* of the running task; 0 while idle */
	/*
	 * sched_switch comes before perf's sample, and emulation makes that gap long. So the task
	 * that is leaving keeps its rate for as long as it is the one that reads.
	 */
	struct task_struct *leaving;
	unsigned int next_percent;
} clocks[MAX_CPUS];
static DEFINE_RAW_SPINLOCK(lock);

static void advance(struct clocks *of)
{
	u64 now = max(local_clock(), of->since);

	if (current != of->leaving || of != &clocks[smp_processor_id()])
		of->percent = of->next_percent;
	if (of->percent) {
		of->busy += now - of->since;
		of->weighted += (now - of->since) * of->percent / 100;
	}
	of->since = now;
}

static void on_switch(void *data, bool preempt, struct task_struct *prev,
		      struct task_struct *next, unsigned int state)
{
	struct clocks *here = &clocks[smp_processor_id()];

	raw_spin_lock(&lock);
	advance(here);
	here->leaving = prev;
	if (sscanf(next->comm, "work%u", &here->next_percent) != 1)
		here->next_percent = is_idle_task(next) ? 0 : 100;
	raw_spin_unlock(&lock);
}

u64 load_clock(const struct unit *unit, int bank, bool weighted)
{
	unsigned long flags;
	int cpu, cpus = 0;
	u64 sum = 0;

	raw_spin_lock_irqsave(&lock, flags);
	for_each_present_cpu(cpu) {
		if (unit->bank_of[cpu] != bank)
			continue;
		advance(&clocks[cpu]);
		sum += weighted ? clocks[cpu].weighted : clocks[cpu].busy;
		cpus++;
	}
	raw_spin_unlock_irqrestore(&lock, flags);
	return sum / cpus;
}

/* The tracepoint is not exported by name. */
static void attach(struct tracepoint *point, void *result)
{
	if (!strcmp(point->name, "sched_switch"))
		*(int *)result = tracepoint_probe_register(point, on_switch, NULL);
}

int load_follow_tasks(void)
{
	int result = -ENOENT;

	for_each_kernel_tracepoint(attach, &result);
	follows_tasks = !result;
	return result;
}
