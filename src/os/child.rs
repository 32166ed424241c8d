//! Running a command so that our caller can hardly tell this process from it.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, sigset_t};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

/// The signals that people and schedulers send to end or to notify a program.
const FORWARDED: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// Runs a command to its end, and passes on to it the signals that this process gets meanwhile. The
/// command inherits the descriptor `inherited`. The calling process must have no other thread.
pub fn run_forwarding_signals(
    command: &mut Command,
    inherited: BorrowedFd,
) -> io::Result<ExitStatus> {
    // Blocking signals, unlike catching them, leaves those that `nohup` ignores ignored in the child.
    let awaited = signal_set(&[&FORWARDED[..], &[SIGCHLD]].concat());
    let original_mask = change_mask(libc::SIG_BLOCK, &awaited);
    // If our parent ignored SIGCHLD, the kernel would discard the child's status.
    restore_default_action(SIGCHLD);
    let descriptor = inherited.as_raw_fd();
    // SAFETY: the closure makes only two system calls, both of which are safe after a fork.
    unsafe {
        command.pre_exec(move || {
            change_mask(libc::SIG_SETMASK, &original_mask);
            libc::fcntl(descriptor, libc::F_SETFD, 0);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if let Some(signal) = next_signal_to_forward(&awaited) {
            // SAFETY: this touches no memory. The id is still the child's, as it is not yet reaped.
            unsafe { libc::kill(child.id() as libc::pid_t, signal) };
        }
    }
}

/// Dies of the signal that killed a child, or else returns the child's exit code.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core dump of this process would overwrite the child's.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    restore_default_action(signal);
    change_mask(libc::SIG_UNBLOCK, &signal_set(&[signal]));
    // SAFETY: this touches no memory.
    unsafe { libc::raise(signal) };
    // A container's first process survives that, and reports the signal as a shell would.
    ExitCode::from(128 + signal as u8)
}

/// Waits for one of the blocked signals, and returns it unless the child must not be sent it.
fn next_signal_to_forward(awaited: &sigset_t) -> Option<c_int> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: both pointers are valid, and zeroes are a valid `siginfo_t` if the call fails.
    let (signal, info) =
        unsafe { (libc::sigwaitinfo(awaited, info.as_mut_ptr()), info.assume_init()) };
    // The terminal sends Ctrl-C to the child as well, and many programs take a second one as "abort".
    let is_from_keyboard = matches!(signal, SIGINT | SIGQUIT) && info.si_code == libc::SI_KERNEL;
    (FORWARDED.contains(&signal) && !is_from_keyboard).then_some(signal)
}

fn signal_set(signals: &[c_int]) -> sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: the pointer is valid, and `sigemptyset` initialises the set before it is used.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Changes which signals are blocked, and returns those that were.
fn change_mask(how: c_int, signals: &sigset_t) -> sigset_t {
    let mut before = signal_set(&[]);
    // SAFETY: both pointers are to initialised sets.
    unsafe { libc::sigprocmask(how, signals, &mut before) };
    before
}

fn restore_default_action(signal: c_int) {
    // SAFETY: the default action runs none of our code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}
