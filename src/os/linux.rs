//! Reads `/proc` and `/sys` below a root, which tests replace. Other systems have neither, and get `None`.

use std::collections::HashSet;
use std::path::Path;

pub fn read(path: impl AsRef<Path>) -> Option<String> {
    // The names of processes and mounts need not be UTF-8.
    let bytes = cfg!(unix).then(|| std::fs::read(path).ok())??;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The word after `key`, in a table with a key at the start of each line.
fn word<'a>(table: &'a str, key: &str) -> Option<&'a str> {
    table.lines().filter(|line| line.starts_with(key)).find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next() == Some(key)).then(|| words.next())?
    })
}

pub fn number(table: &str, key: &str) -> Option<u64> {
    word(table, key)?.parse().ok()
}

/// The physical cores behind the hardware threads that this process's affinity allows.
pub fn cores(root: &Path) -> Option<usize> {
    let status = read(root.join("proc/self/status"))?;
    let mut cores = HashSet::new();
    for range in word(&status, "Cpus_allowed_list:")?.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        // The list may name threads that are offline or not fitted, and those have no topology.
        cores.extend((first.parse::<u16>().ok()?..=last.parse().ok()?).filter_map(|thread| {
            read(root.join(format!("sys/devices/system/cpu/cpu{thread}/topology/thread_siblings_list")))
        }));
    }
    (!cores.is_empty()).then_some(cores.len())
}

pub fn swapped_pages(root: &Path) -> Option<u64> {
    let counters = read(root.join("proc/vmstat"))?;
    // zswap compresses pages before they reach the device, which stalls their owner all the same.
    let keys = ["pswpin", "pswpout", "zswpin", "zswpout"];
    keys.iter().filter_map(|key| number(&counters, key)).reduce(u64::saturating_add)
}

#[cfg(test)]
#[cfg(unix)]
pub mod tests {
    use super::*;

    pub fn root(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn two_allowed_threads_of_one_core_count_once() {
        let count = |allowed: &str| {
            let root = root(&[
                ("proc/self/status", &format!("Cpus_allowed:\tf\nCpus_allowed_list:\t{allowed}\n")),
                ("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0,2\n"),
                ("sys/devices/system/cpu/cpu1/topology/thread_siblings_list", "1,3\n"),
                ("sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "0,2\n"),
                ("sys/devices/system/cpu/cpu3/topology/thread_siblings_list", "1,3\n"),
            ]);
            cores(root.path())
        };
        assert_eq!(["0-127", "0,2", "0,2-3", "9", "?"].map(count), [Some(2), Some(1), Some(2), None, None]);
    }

    #[test]
    fn swapped_pages_count_both_ways_and_compressed_ones() {
        let counters = "pgpgin 999\npswpin_other 50\npswpin 1\npswpout 20\nzswpout 300\n";
        assert_eq!(swapped_pages(root(&[("proc/vmstat", counters)]).path()), Some(321));
        assert_eq!(swapped_pages(root(&[("proc/vmstat", "pgpgin 999\n")]).path()), None);
    }
}
