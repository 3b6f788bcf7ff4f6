//! Measures memory bandwidth in a child process, so that the large buffer never counts in our memory or its peak.

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// The hidden option of `doctor` that takes a number of threads, measures with them and prints GB/s.
pub const BANDWIDTH_FLAG: &str = "measure-bandwidth";
const POLL: Duration = Duration::from_millis(10);
/// A machine that needs longer is swapping, and is better off without the child.
const LIMIT: Duration = Duration::from_secs(15);

/// This machine's read bandwidth in GB/s.
pub fn bandwidth_aside(threads: usize, cancelled: impl Fn() -> bool) -> Result<f64> {
    // The link still leads to this program after an update has replaced its file.
    let program = if cfg!(target_os = "linux") {
        PathBuf::from("/proc/self/exe")
    } else {
        std::env::current_exe().map_err(failed)?
    };
    let mut command = Command::new(program);
    command.args(["doctor", &format!("--{BANDWIDTH_FLAG}={}", threads.max(1))]);
    number_from(command, LIMIT, cancelled)
}

fn number_from(mut command: Command, limit: Duration, cancelled: impl Fn() -> bool) -> Result<f64> {
    if cancelled() {
        return Err(Error::Cancelled);
    }
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(failed)?;
    if let Err(error) = wait(&mut child, limit, cancelled) {
        let _ = child.kill();
        let _ = child.wait();
        return Err(error);
    }
    let output = child.wait_with_output().map_err(failed)?;
    let number = String::from_utf8_lossy(&output.stdout).trim().parse::<f64>().ok();
    number.filter(|gb_s| output.status.success() && gb_s.is_finite() && *gb_s > 0.0).ok_or_else(|| {
        match String::from_utf8_lossy(&output.stderr).lines().find_map(|line| line.strip_prefix("error: ")) {
            Some(sentence) => Error::new(sentence),
            None => failed(io::Error::other(format!("there was no result ({})", output.status))),
        }
    })
}

fn wait(child: &mut Child, limit: Duration, cancelled: impl Fn() -> bool) -> Result<()> {
    let start = Instant::now();
    while !cancelled() {
        match child.try_wait().map_err(failed)? {
            Some(_) => return Ok(()),
            None if start.elapsed() >= limit => return Err(failed(io::ErrorKind::TimedOut.into())),
            None => std::thread::sleep(POLL),
        }
    }
    Err(Error::Cancelled)
}

fn failed(cause: io::Error) -> Error {
    Error::new(format!("The memory bandwidth could not be measured: {cause}."))
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn the_childs_number_is_the_result_and_anything_else_an_error() {
        let run = |script| number_from(shell(script), Duration::MAX, || false).map_err(|error| error.to_string());
        assert_eq!(run("echo 12.5"), Ok(12.5));
        assert_eq!(run("echo 'error: No room.' >&2; exit 1"), Err("No room.".into()));
        for script in ["echo NaN", "echo 0", "echo 12.5; exit 3", "kill -9 $$"] {
            assert!(run(script).unwrap_err().contains("no result"), "{script}");
        }
    }

    #[test]
    fn a_child_that_takes_too_long_is_given_up() {
        let error = number_from(shell("exec sleep 3600"), Duration::ZERO, || false).unwrap_err();
        assert!(error.to_string().contains("timed out"));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_cancel_leaves_neither_a_child_nor_a_zombie() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut command = shell("echo $$ > \"$0\"; exec sleep 3600");
        command.arg(file.path());
        let pid = || std::fs::read_to_string(file.path()).unwrap();
        assert_eq!(number_from(command, Duration::MAX, || pid().ends_with('\n')), Err(Error::Cancelled));
        assert!(!PathBuf::from("/proc").join(pid().trim()).exists());
    }
}
