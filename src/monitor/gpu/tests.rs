//! The real NVML code against the stand-in library.

use std::time::{Duration, Instant};

use super::stand_in::Driver;
use super::*;
use crate::monitor::Gpu;
use crate::monitor::sampler::Sampler;

const GIB: u64 = 1 << 30;

fn reader(driver: &Driver, pid: Option<u32>) -> impl FnMut() -> Gpus + use<> {
    reader_of(Nvml::builder().lib_path(driver.library().as_os_str()).init(), pid)
}

fn read(driver: &Driver) -> Vec<Gpu> {
    reader(driver, Some(std::process::id()))().found().to_vec()
}

fn first() -> Gpu {
    Gpu {
        name: Some("Stand-in RTX 4090".into()),
        uuid: Some("GPU-0".into()),
        pci: Some("00000000:01:00.0".into()),
        lost: false,
        vram_used_bytes: Some(6 * GIB),
        vram_total_bytes: Some(24 * GIB),
        vram_ours_bytes: Some(2 * GIB),
        busy: Some(0.75),
        temperature_c: Some(64),
        power_w: Some(212.5),
        power_limit_w: Some(450.0),
        clock_mhz: Some(2520),
        max_clock_mhz: Some(3105),
        memory_clock_mhz: Some(10501),
        peak_bandwidth_gb_s: None,
        energy_j: Some(5000.0),
        throttle: None,
    }
}

#[test]
fn two_gpus_each_report_their_own_values() {
    let gpus = read(&Driver::new());
    assert_eq!((gpus.len(), &gpus[0]), (2, &first()));
    let second = &gpus[1];
    assert_eq!((second.uuid.as_deref(), second.pci.as_deref()), (Some("GPU-1"), Some("00000000:02:00.0")));
    assert_eq!((second.vram_total_bytes, second.vram_ours_bytes), (Some(12 * GIB), Some(0)));
    assert_eq!((second.busy, second.throttle), (Some(0.0), None));
}

#[test]
fn each_value_can_be_unsupported_on_its_own() {
    let cases = [
        ("no-name", Gpu { name: None, ..first() }),
        ("no-uuid", Gpu { uuid: None, ..first() }),
        ("no-pci", Gpu { pci: None, ..first() }),
        ("no-memory", Gpu { vram_used_bytes: None, vram_total_bytes: None, ..first() }),
        ("no-processes", Gpu { vram_ours_bytes: None, ..first() }),
        ("no-process-sizes", Gpu { vram_ours_bytes: None, ..first() }),
        ("no-busy", Gpu { busy: None, ..first() }),
        ("no-temperature", Gpu { temperature_c: None, ..first() }),
        ("no-power", Gpu { power_w: None, ..first() }),
        ("no-power-limit", Gpu { power_limit_w: None, ..first() }),
        ("no-clocks", Gpu { clock_mhz: None, max_clock_mhz: None, memory_clock_mhz: None, ..first() }),
        ("no-energy", Gpu { energy_j: Some(0.0), ..first() }),
        ("no-throttle", first()),
    ];
    let driver = Driver::new();
    for (switch, expected) in cases {
        assert_eq!(read(driver.set(switch))[0], expected, "{switch}");
        driver.clear(switch);
    }
}

#[test]
fn an_old_driver_gives_the_same_values_through_its_older_calls() {
    assert_eq!(read(&Driver::old())[0], Gpu { energy_j: Some(0.0), ..first() });
}

#[test]
fn a_library_with_no_other_symbols_still_counts_its_gpus() {
    assert_eq!(read(&Driver::bare()), [Gpu::default(), Gpu::default()]);
}

#[test]
fn in_a_container_no_process_of_the_drivers_is_taken_for_ours() {
    assert_eq!(reader(&Driver::new(), None)().found()[0], Gpu { vram_ours_bytes: None, ..first() });
}

#[test]
fn a_gpu_lost_mid_run_keeps_its_name_and_place_and_can_come_back() {
    for switch in ["lost", "off-the-bus"] {
        let driver = Driver::new();
        let mut read = reader(&driver, Some(std::process::id()));
        let before = read();
        driver.set(switch);
        let Gpu { name, uuid, pci, max_clock_mhz, energy_j, .. } = first();
        let lost = Gpu { name, uuid, pci, max_clock_mhz, energy_j, lost: true, ..Gpu::default() };
        assert_eq!(read().found(), [lost, before.found()[1].clone()], "{switch}");
        driver.clear(switch);
        assert_eq!(read(), before);
    }
}

#[test]
fn a_gpu_lost_from_the_start_is_listed_and_a_forbidden_one_is_not() {
    let driver = Driver::new();
    assert_eq!(read(driver.set("lost")).iter().map(|gpu| gpu.lost).collect::<Vec<_>>(), [true, false]);
    assert_eq!(read(driver.clear("lost").set("forbidden")), [first()]);
}

#[test]
fn each_reason_for_having_no_gpu_has_its_line() {
    let missing = Nvml::builder().lib_path("no-such-library".as_ref()).init();
    assert_eq!(reader_of(missing, None)(), Gpus::Absent("no NVIDIA driver found".into()));
    let driver = Driver::new();
    for (switch, why) in [
        ("not-loaded", "the NVIDIA driver is not loaded"),
        ("mismatch", "driver and library versions differ"),
        ("none", "no NVIDIA GPU found"),
    ] {
        assert_eq!(reader(driver.set(switch), None)(), Gpus::Absent(why.into()));
        driver.clear(switch);
    }
}

#[test]
fn the_library_is_started_once_however_often_it_is_read() {
    let driver = Driver::new();
    let mut read = reader(&driver, None);
    let before = read();
    driver.set("not-loaded");
    assert_eq!(read(), before);
}

#[test]
fn a_call_that_hangs_is_left_behind_and_its_answer_is_used_when_it_comes() {
    let driver = Driver::new();
    let nvml = Nvml::builder().lib_path(driver.library().as_os_str()).init();
    driver.set("hang");
    let mut sampler = Sampler::spawn("hangs", || reader_of(nvml, None));
    let mut sample = || {
        sampler.ask();
        sampler.answer(Instant::now() + Duration::from_millis(20))
    };
    assert_eq!(sample(), Gpus::Unknown);
    driver.clear("hang");
    while sample().found().len() != 2 {
        std::thread::yield_now();
    }
}
