// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * /proc/simpmu, and CPU hotplug. Reading the file gives statistics. Writing it takes these lines,
 * which machine.py makes from a machine file:
 *
 *   unit NAME ROLE COUNTERS MASK MASK1 OPENS_OVERSIZED   begins a PMU, and then for it:
 *   cpu CPU BANK SOCKET
 *   file FOLDER NAME TEXT                                0 its own, 1 format, 2 events
 *   event CONFIG CONFIG1 GENERIC COUNTERS FIXED AMONG_FIRST LEADER IDLE RATE0 RATE1
 *   register
 *   set NAME watchdog|silent|dead|leap 0|1               at any time
 *   set NAME filtered EVENT_SELECT                       at any time
 *   follow
 */
#include <asm/tsc.h>
#include <linux/cpu.h>
#include <linux/device.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "simpmu.h"

static LIST_HEAD(units);
static struct unit *draft;

struct text_file {
	struct device_attribute attribute;
	char name[48], text[80];
};

static ssize_t show_text(struct device *device, struct device_attribute *attribute, char *out)
{
	return sysfs_emit(out, "%s\n", container_of(attribute, struct text_file, attribute)->text);
}

static ssize_t cpumask_show(struct device *device, struct device_attribute *attribute, char *out)
{
	struct unit *unit = container_of(dev_get_drvdata(device), struct unit, pmu);
	unsigned long owners = 0;
	int bank;

	for (bank = 0; bank < MAX_CPUS; bank++)
		owners |= unit->banks[bank].owner == NONE ? 0 : BIT(unit->banks[bank].owner);
	return sysfs_emit(out, "%*pbl\n", MAX_CPUS, &owners);
}
static DEVICE_ATTR_RO(cpumask);

static int begin(const char *line)
{
	struct unit *unit = kzalloc(sizeof(*unit), GFP_KERNEL);
	int i;

	if (!unit || sscanf(line, "unit %47s %d %d %llu %llu %d", unit->name, &unit->role,
			    &unit->counters, &unit->mask, &unit->mask1, &unit->opens_oversized) != 6)
		return -EINVAL;
	for (i = 0; i < MAX_CPUS; i++)
		unit->bank_of[i] = unit->banks[i].owner = NONE;
	unit->groups[1].name = "format";
	unit->groups[2].name = "events";
	if (unit->role == UNCORE)
		unit->files[0][0] = &dev_attr_cpumask.attr;
	draft = unit;
	return 0;
}

static int add_file(const char *line)
{
	struct text_file *file = kzalloc(sizeof(*file), GFP_KERNEL);
	unsigned int folder, slot = 0;

	if (!file || sscanf(line, "file %u %47s %79s", &folder, file->name, file->text) != 3 ||
	    folder > 2)
		return -EINVAL;
	file->attribute = (struct device_attribute){ { file->name, 0444 }, show_text };
	while (draft->files[folder][slot])
		slot++;
	if (slot == MAX_FILES)
		return -ENOSPC;
	draft->files[folder][slot] = &file->attribute.attr;
	return 0;
}

static int add_kind(const char *line)
{
	struct kind *kind = &draft->kinds[draft->described];

	if (draft->described == MAX_KINDS ||
	    sscanf(line, "event %llu %llu %d %d %d %d %lld %llu %llu %llu", &kind->config,
		   &kind->config1, &kind->generic, &kind->counters, &kind->fixed, &kind->among_first,
		   &kind->leader, &kind->idle, &kind->rate[0], &kind->rate[1]) != 10)
		return -EINVAL;
	draft->described++;
	return 0;
}

static void adopt(struct unit *unit, int cpu)
{
	if (unit->bank_of[cpu] != NONE && unit->banks[unit->bank_of[cpu]].owner == NONE)
		unit->banks[unit->bank_of[cpu]].owner = cpu;
}

static int finish(void)
{
	int cpu, folder, groups = 0;

	for (folder = 0; folder < 3; folder++) {
		draft->groups[folder].attrs = draft->files[folder];
		if (draft->files[folder][0])
			draft->group_list[groups++] = &draft->groups[folder];
	}
	cpus_read_lock();
	for_each_online_cpu(cpu)
		adopt(draft, cpu);
	list_add(&draft->link, &units);
	cpus_read_unlock();
	return unit_register(draft);
}

static int set(const char *name, const char *flag, int value)
{
	struct unit *unit;

	list_for_each_entry(unit, &units, link) {
		if (strcmp(unit->name, name))
			continue;
		if (!strcmp(flag, "watchdog"))
			unit->watchdog = value;
		else if (!strcmp(flag, "silent"))
			unit->silent = value;
		else if (!strcmp(flag, "dead"))
			unit->dead = value;
		else if (!strcmp(flag, "leap"))
			unit->leap = value;
		else if (!strcmp(flag, "filtered"))
			unit->filtered = value;
		else
			return -EINVAL;
		return 0;
	}
	return -ENOENT;
}

static int obey(const char *line)
{
	unsigned int cpu, bank, socket;
	char name[48], flag[16];
	int value;

	if (sscanf(line, "set %47s %15s %d", name, flag, &value) == 3)
		return set(name, flag, value);
	if (!strcmp(line, "follow"))
		return load_follow_tasks();
	if (str_has_prefix(line, "unit "))
		return begin(line);
	if (!draft)
		return -EINVAL;
	if (str_has_prefix(line, "file "))
		return add_file(line);
	if (str_has_prefix(line, "event "))
		return add_kind(line);
	if (!strcmp(line, "register"))
		return finish();
	if (sscanf(line, "cpu %u %u %u", &cpu, &bank, &socket) != 3 || cpu >= MAX_CPUS ||
	    bank >= MAX_CPUS || socket > 1)
		return -EINVAL;
	draft->bank_of[cpu] = bank;
	draft->socket_of[cpu] = socket;
	return 0;
}

/* A line may arrive in several writes. */
static ssize_t write(struct file *file, const char __user *text, size_t size, loff_t *offset)
{
	static char line[256];
	static size_t length;
	size_t i;

	for (i = 0; i < size; i++) {
		if (length == sizeof(line) || get_user(line[length], text + i))
			return -EINVAL;
		if (line[length++] != '\n')
			continue;
		line[length - 1] = 0;
		length = 0;
		if (obey(line)) {
			pr_err("simpmu: refused: %s\n", line);
			return -EINVAL;
		}
	}
	return size;
}

static int show(struct seq_file *out, void *data)
{
	seq_printf(out, "tsc_khz %u\n", tsc_khz);
	seq_printf(out, "groups %d\n", atomic_read(&open_groups));
	seq_printf(out, "events %d\n", atomic_read(&open_events));
	seq_printf(out, "programmable_events %d\n", atomic_read(&programmable_events));
	seq_printf(out, "reads %d\n", atomic_read(&reads));
	seq_printf(out, "remote_reads %d\n", atomic_read(&remote_reads));
	return 0;
}

static int open(struct inode *inode, struct file *file)
{
	return single_open(file, show, NULL);
}

static const struct proc_ops operations = {
	.proc_open = open, .proc_read = seq_read, .proc_write = write, .proc_release = single_release,
};

static int cpu_came(unsigned int cpu)
{
	struct unit *unit;

	list_for_each_entry(unit, &units, link)
		adopt(unit, cpu);
	return 0;
}

/* Uncore events move to another CPU of their domain. With the last one they die. */
static int cpu_goes(unsigned int cpu)
{
	struct unit *unit;
	int other;

	list_for_each_entry(unit, &units, link) {
		int bank = unit->bank_of[cpu];

		if (unit->role != UNCORE || bank == NONE || unit->banks[bank].owner != cpu)
			continue;
		unit->banks[bank].owner = NONE;
		for_each_online_cpu(other) {
			if (other != cpu && unit->bank_of[other] == bank)
				adopt(unit, other);
		}
		if (unit->banks[bank].owner != NONE)
			perf_pmu_migrate_context(&unit->pmu, cpu, unit->banks[bank].owner);
	}
	return 0;
}

/* There is no way to unload it: the guest is thrown away. */
static int __init simpmu_init(void)
{
	if (num_present_cpus() > MAX_CPUS || !proc_create("simpmu", 0644, NULL, &operations))
		return -EINVAL;
	return min(cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "simpmu", cpu_came, cpu_goes), 0);
}
module_init(simpmu_init);

MODULE_DESCRIPTION("Simulated PMUs for testing hwc-exporter");
MODULE_LICENSE("Dual MIT/GPL");
