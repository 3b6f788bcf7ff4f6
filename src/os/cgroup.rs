//! The memory limits of this process's cgroup and of those above it.
//!
//! sysinfo's limit for the system is only the root's. Its limit for a process counts file cache as used, and is
//! missing where a cgroup below the limited one has no memory controller of its own.

use std::path::{Path, PathBuf};

use super::Memory;
use super::linux::{number, read};

struct Version {
    limit_file: &'static str,
    /// The lines of `memory.stat` that count what, unlike file cache, is not given back on demand.
    held: [&'static str; 2],
}

const V1: Version = Version { limit_file: "memory.limit_in_bytes", held: ["total_rss", "total_shmem"] };
const V2: Version = Version { limit_file: "memory.max", held: ["anon", "shmem"] };

pub struct Cgroup {
    version: &'static Version,
    /// Ours, and then each one above it that is visible.
    folders: Vec<PathBuf>,
}

impl Cgroup {
    pub fn find(root: &Path) -> Option<Self> {
        let (groups, mounts) = (read(root.join("proc/self/cgroup"))?, read(root.join("proc/self/mountinfo"))?);
        let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
        // Each line is `id:controllers:path`. Where both versions are mounted, one with `memory` means version 1.
        let groups = || groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (controllers, ours) =
            groups().find(|group| has_memory(group.0)).or_else(|| groups().find(|group| group.0.is_empty()))?;
        let (version, kind) = if controllers.is_empty() { (&V2, "cgroup2") } else { (&V1, "cgroup") };
        // Each line is `id parent device top mount-point … - kind source options`.
        let folders = mounts.lines().find_map(|line| {
            let (place, system) = line.split_once(" - ")?;
            let (mut place, mut system) = (place.split(' ').skip(3).map(unescape), system.split(' '));
            if system.next()? != kind || (kind == "cgroup" && !has_memory(system.nth(1)?)) {
                return None;
            }
            let below = Path::new(ours).strip_prefix(place.next()?).ok()?;
            let mount_point = root.join(place.next()?.trim_start_matches('/'));
            Some(below.ancestors().map(|folder| mount_point.join(folder)).collect())
        })?;
        Some(Self { version, folders })
    }

    /// What the limits leave of `machine`. They are read each time, since they can change while a container runs.
    pub fn limit(&self, machine: Memory) -> Memory {
        self.folders.iter().enumerate().fold(machine, |memory, (height, folder)| {
            let stat = || read(folder.join("memory.stat")).unwrap_or_default();
            let own = read(folder.join(self.version.limit_file)).and_then(|text| text.trim().parse().ok());
            // Version 1 also tells of a limit above the top of the mount.
            let is_top = height + 1 == self.folders.len();
            let inherited = is_top.then(|| number(&stat(), "hierarchical_memory_limit")).flatten();
            let Some(limit) = own.into_iter().chain(inherited).min().filter(|&limit| limit < machine.total_bytes)
            else {
                return memory;
            };
            let stat = stat();
            let held = self.version.held.iter().filter_map(|key| number(&stat, key)).fold(0, u64::saturating_add);
            Memory {
                total_bytes: memory.total_bytes.min(limit),
                available_bytes: memory.available_bytes.min(limit.saturating_sub(held)),
            }
        })
    }
}

fn unescape(path: &str) -> String {
    path.replace(r"\040", " ").replace(r"\134", r"\")
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;
    use crate::os::linux::tests::root;

    const V2_MOUNT: &str = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n";

    /// The total and the available memory on a machine with 1000 and 900.
    fn limited(groups: &str, mounts: &str, files: &[(&str, &str)]) -> Option<(u64, u64)> {
        let root = root(&[&[("proc/self/cgroup", groups), ("proc/self/mountinfo", mounts)], files].concat());
        let memory = Cgroup::find(root.path())?.limit(Memory { total_bytes: 1000, available_bytes: 900 });
        Some((memory.total_bytes, memory.available_bytes))
    }

    #[test]
    fn a_containers_limit_is_the_total_and_its_file_cache_is_available() {
        let files = [("cg/memory.max", "500\n"), ("cg/memory.stat", "anon_thp 7\nanon 100\nfile 390\nshmem 20\n")];
        assert_eq!(limited("0::/\n", V2_MOUNT, &files), Some((500, 380)));
    }

    #[test]
    fn no_limit_and_one_above_the_machines_memory_change_nothing() {
        for limit in ["max\n", "4000\n", ""] {
            let files = [("cg/a/memory.max", limit), ("cg/a/memory.stat", "anon 3900\n")];
            assert_eq!(limited("0::/a\n", V2_MOUNT, &files), Some((1000, 900)));
        }
        assert_eq!(limited("", "", &[]), None);
    }

    #[test]
    fn an_ancestors_limit_holds_for_a_cgroup_with_no_memory_controller() {
        let files = [("cg/a/memory.max", "600\n"), ("cg/a/memory.stat", "anon 50\n"), ("cg/a/b:c/cgroup.procs", "")];
        assert_eq!(limited("0::/a/b:c\n", V2_MOUNT, &files), Some((600, 550)));
    }

    #[test]
    fn siblings_that_fill_an_ancestor_leave_less_than_our_own_limit_would() {
        let files = [
            ("cg/a/memory.max", "800\n"),
            ("cg/a/memory.stat", "anon 750\n"),
            ("cg/a/b/memory.max", "300\n"),
            ("cg/a/b/memory.stat", "anon 10\n"),
        ];
        assert_eq!(limited("0::/a/b\n", V2_MOUNT, &files), Some((300, 50)));
    }

    #[test]
    fn version_1_is_read_where_it_has_the_memory_controller() {
        let mounts = "1 0 0:1 / /cg/cpu rw - cgroup cgroup rw,cpu\n2 0 0:2 / /cg/memory rw - cgroup cgroup rw,memory\n";
        let files = [
            ("cg/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cg/memory/job/memory.limit_in_bytes", "400\n"),
            ("cg/memory/job/memory.stat", "rss 1\ntotal_cache 200\ntotal_rss 100\n"),
        ];
        let groups = "0::/\n5:cpu:/other\n4:memory:/job\n";
        assert_eq!(limited(groups, &format!("{V2_MOUNT}{mounts}"), &files), Some((400, 300)));
    }

    #[test]
    fn a_version_1_container_is_bound_by_a_limit_that_it_cannot_see() {
        let mounts = "2 0 0:2 /task/one\\134x2d /c\\040g ro - cgroup cgroup rw,memory\n";
        let files = [
            ("c g/memory.limit_in_bytes", "9223372036854771712\n"),
            ("c g/memory.stat", "hierarchical_memory_limit 700\ntotal_rss 100\n"),
        ];
        assert_eq!(limited("4:memory:/task/one\\x2d\n", mounts, &files), Some((700, 600)));
    }
}
