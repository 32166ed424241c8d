// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The driver: which events open, which fit together, and what they count. */
#include <linux/math64.h>
#include <linux/sched/clock.h>

#include "simpmu.h"

atomic_t open_groups, open_events, programmable_events, reads, remote_reads;

/* It takes a counter, and counts nothing. */
static const struct kind undescribed = { .generic = NONE, .counters = 1, .leader = NONE };
static DEFINE_PER_CPU(bool, reading_group);

/* An event keeps its state in fields that hardware drivers use for registers. */
#define KIND(event) ((const struct kind *)(event)->hw.config_base)
#define LAST_TIME(event) ((event)->hw.config)
#define LAST_LOAD(event) ((event)->hw.last_tag)
#define LED_A_GROUP(event) ((event)->hw.last_cpu)
#define BANK(event) (&unit_of(event)->banks[unit_of(event)->bank_of[(event)->hw.idx]])

static const struct kind *find(const struct unit *unit, bool generic, u64 config, u64 config1)
{
	const struct kind *kind;

	for (kind = unit->kinds; kind < unit->kinds + unit->described; kind++) {
		if (generic ? kind->generic == (u32)config :
		    kind->config == (config & unit->mask) && kind->config1 == (config1 & unit->mask1))
			return kind;
	}
	return NULL;
}

static int first_of(const struct unit *unit, const struct kind *kind)
{
	return kind->among_first ?: unit->counters;
}

static bool fits(const struct unit *unit, const struct kind **kinds, int count)
{
	int taken[MAX_ACTIVE + 1], i, j, sum;

	for (i = 0; i < count; i++) {
		bool on_fixed = kinds[i]->fixed;

		for (j = 0; j < i; j++)
			on_fixed &= kinds[j] != kinds[i];
		taken[i] = on_fixed ? 0 : kinds[i]->counters;
	}
	for (i = 0; i < count; i++) {
		for (sum = j = 0; j < count; j++)
			sum += first_of(unit, kinds[j]) <= first_of(unit, kinds[i]) ? taken[j] : 0;
		if (sum > first_of(unit, kinds[i]))
			return false;
	}
	return true;
}

/* Like the real drivers, this skips disabled members and ignores the watchdog. */
static int check_group(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader, *member;
	const struct kind *kinds[MAX_ACTIVE] = { KIND(event) };
	struct unit *unit = unit_of(event);
	int count = 1;

	if (KIND(event)->leader != NONE &&
	    (leader->pmu != event->pmu || KIND(leader)->config != KIND(event)->leader))
		return -EINVAL;
	if (leader == event || !unit->counters || unit->opens_oversized)
		return 0;
	if (leader->pmu == event->pmu)
		kinds[count++] = KIND(leader);
	for_each_sibling_event(member, leader) {
		if (count == MAX_ACTIVE)
			return -EINVAL;
		if (member->pmu == event->pmu && member->state > PERF_EVENT_STATE_OFF)
			kinds[count++] = KIND(member);
	}
	return fits(unit, kinds, count) ? 0 : -EINVAL;
}

static void destroy(struct perf_event *event)
{
	atomic_sub(LED_A_GROUP(event), &open_groups);
	atomic_dec(&open_events);
	atomic_sub(!!unit_of(event)->counters, &programmable_events);
}

static int event_init(struct perf_event *event)
{
	struct unit *unit = unit_of(event);
	bool generic = unit->role == CORE && event->attr.type == PERF_TYPE_HARDWARE;
	const struct kind *kind = find(unit, generic, event->attr.config, event->attr.config1);
	int error;

	if (generic ? !kind : event->attr.type != unit->pmu.type)
		return -ENOENT;
	if (is_sampling_event(event) || (!kind && !unit->counters))
		return -EINVAL;
	if (unit->role == UNCORE) {
		if (event->cpu < 0)
			return -EINVAL;
		if (unit->bank_of[event->cpu] == NONE)
			return -ENODEV;
		event->cpu = unit->banks[unit->bank_of[event->cpu]].owner;
		if (event->cpu == NONE)
			return -ENODEV;
		/* As Linux's RAPL and Intel uncore drivers do, and AMD's uncore driver does not. */
		if (!strcmp(unit->name, "power") || !strcmp(unit->name, "cstate_pkg") ||
		    str_has_prefix(unit->name, "uncore_"))
			event->event_caps |= PERF_EV_CAP_READ_ACTIVE_PKG;
	}
	event->hw.config_base = (unsigned long)(kind ?: &undescribed);
	error = check_group(event);
	if (error)
		return error;
	LED_A_GROUP(event) = event == event->group_leader;
	atomic_add(LED_A_GROUP(event), &open_groups);
	atomic_inc(&open_events);
	atomic_add(!!unit->counters, &programmable_events);
	event->destroy = destroy;
	return 0;
}

static u64 load_of(struct perf_event *event)
{
	struct unit *unit = unit_of(event);
	bool weighted = unit->role == CORE && KIND(event)->generic != PERF_COUNT_HW_CPU_CYCLES;

	return follows_tasks ? load_clock(unit, unit->bank_of[event->hw.idx], weighted) : 0;
}

/*
 * `now` is on the clock that perf keeps time_running by. Emulation can stall for milliseconds
 * between two instructions, so with any other clock the count and the time would drift apart.
 */
static void update(struct perf_event *event, u64 now)
{
	struct unit *unit = unit_of(event);
	const struct kind *kind = KIND(event);
	s64 time = now - LAST_TIME(event), count;
	u64 load = load_of(event), busy = follows_tasks ? load - LAST_LOAD(event) : time;

	if (time <= 0)
		return;
	LAST_TIME(event) = now;
	LAST_LOAD(event) = load;
	count = mul_u64_u64_div_u64(kind->rate[unit->socket_of[event->hw.idx]], busy, NSEC_PER_SEC);
	if (time > busy)
		count += mul_u64_u64_div_u64(kind->idle, time - busy, NSEC_PER_SEC);
	if (xchg(&unit->leap, 0))
		count += 1LL << 47;
	if (unit->filtered && unit->filtered == (kind->config & 0xff))
		count = 0;
	if (!unit->silent)
		local64_add(count, &event->count);
}

static void start(struct perf_event *event, int flags)
{
	LAST_TIME(event) = event->ctx->time;
	LAST_LOAD(event) = load_of(event);
}

static void stop(struct perf_event *event, int flags)
{
	update(event, event->ctx->time);
}

static void read(struct perf_event *event)
{
	if (!this_cpu_read(reading_group)) {
		/* A sample or a lone event, for which perf has not advanced the context's time. */
		update(event, local_clock() + event->ctx->timeoffset);
		return;
	}
	if (event == event->group_leader) {
		atomic_inc(&reads);
		atomic_add(in_hardirq() || is_idle_task(current), &remote_reads);
	}
	update(event, event->ctx->time);
}

/* Refusing here is what makes the kernel multiplex. */
static int add(struct perf_event *event, int flags)
{
	const struct kind *wanted[MAX_ACTIVE + 1];
	struct unit *unit = unit_of(event);
	struct bank *bank;
	int count;

	event->hw.idx = smp_processor_id();
	bank = BANK(event);
	if (unit->dead || bank->used == MAX_ACTIVE)
		return -EAGAIN;
	bank->active[bank->used] = KIND(event);
	count = bank->used + 1;
	memcpy(wanted, bank->active, count * sizeof(*wanted));
	if (unit->watchdog)
		wanted[count++] = find(unit, true, PERF_COUNT_HW_CPU_CYCLES, 0);
	if (unit->counters && !fits(unit, wanted, count))
		return -EAGAIN;
	bank->used++;
	start(event, flags);
	return 0;
}

static void del(struct perf_event *event, int flags)
{
	struct bank *bank = BANK(event);
	int slot = 0;

	stop(event, flags);
	while (bank->active[slot] != KIND(event))
		slot++;
	bank->active[slot] = bank->active[--bank->used];
}

static void start_txn(struct pmu *pmu, unsigned int flags)
{
	this_cpu_write(reading_group, flags == PERF_PMU_TXN_READ);
}

static int commit_txn(struct pmu *pmu)
{
	this_cpu_write(reading_group, false);
	return 0;
}

static void cancel_txn(struct pmu *pmu)
{
	commit_txn(pmu);
}

int unit_register(struct unit *unit)
{
	static const int contexts[] = {
		[CORE] = perf_hw_context, [PER_CPU] = perf_sw_context, [UNCORE] = perf_invalid_context,
	};

	unit->pmu = (struct pmu){
		.module = THIS_MODULE,
		.task_ctx_nr = contexts[unit->role],
		.capabilities = unit->role == CORE ? 0 : PERF_PMU_CAP_NO_EXCLUDE,
		.attr_groups = unit->group_list,
		.event_init = event_init,
		.add = add,
		.del = del,
		.start = start,
		.stop = stop,
		.read = read,
		.start_txn = start_txn,
		.commit_txn = commit_txn,
		.cancel_txn = cancel_txn,
	};
	/* Without a hardware PMU this type is free, and it receives the generic events too. */
	return perf_pmu_register(&unit->pmu, unit->name, unit->role == CORE ? PERF_TYPE_RAW : -1);
}
