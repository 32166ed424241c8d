# What Linux itself counts on any machine. The simulator lays every machine over this file; a real
# kernel brings its own.
pmus:
  software:
    scope: cpu
    events:
      cpu clock: {config: 0, rate: 1e9, idle: 1e9}
      task clock: {config: 1, rate: 1e9, idle: 1e9}
      page faults: {config: 2, rate: 1002}
      context switches: {config: 3, rate: 400, idle: 20}
      migrations: {config: 4, rate: 10}
      minor faults: {config: 5, rate: 1000}
      major faults: {config: 6, rate: 2}
      dummy: {config: 9, rate: 0}
