/* Two processes in two cgroups pass a byte back and forth, for context_switch.py.
 * Prints the CPU nanoseconds for each switch in the quickest batch, which is the one that the rest
 * of the machine disturbed least. Run it on one CPU. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define BATCH 1000

static double cpu_nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static double play(const char *procs, long rounds, int in, int out)
{
	FILE *file = fopen(procs, "w");
	double start = 0, least = 1e18;
	char ball;

	if (!file || fputs("0", file) < 0 || fclose(file))
		err(1, "%s", procs);
	/* The first round waits for the other side to have moved. */
	for (long round = 0; round <= rounds; round++) {
		if (read(in, &ball, 1) != 1 || write(out, &ball, 1) != 1)
			err(1, "pipe");
		if (round % BATCH == 0) {
			double now = cpu_nanoseconds();

			if (round > 0 && now - start < least)
				least = now - start;
			start = now;
		}
	}
	return least;
}

int main(int count, char **arguments)
{
	int ping[2], pong[2], result[2];
	double ours, theirs;
	long rounds;

	if (count != 4)
		errx(2, "usage: context_switch ROUNDS A/cgroup.procs B/cgroup.procs");
	rounds = atol(arguments[1]);
	if (pipe(ping) || pipe(pong) || pipe(result) || write(ping[1], "o", 1) != 1)
		err(1, "pipe");
	if (fork() == 0) {
		close(pong[1]);
		theirs = play(arguments[3], rounds, pong[0], ping[1]);
		return write(result[1], &theirs, sizeof(theirs)) != sizeof(theirs);
	}
	/* So that a read fails, and does not wait, if the other side has. */
	close(ping[1]);
	close(result[1]);
	ours = play(arguments[2], rounds, ping[0], pong[1]);
	if (read(result[0], &theirs, sizeof(theirs)) != sizeof(theirs))
		errx(1, "the other side failed");
	wait(NULL);
	printf("%f\n", (ours + theirs) / (2 * BATCH));
}
