use serde_json::Value;

use crate::home::{Home, LLAMA, assert_has};

fn doctor(home: &Home, args: &[&str]) -> Value {
    let finished = home.run(&[&["doctor", "--json"], args].concat());
    assert_eq!((finished.lines().len(), finished.stderr.as_str()), (1, ""));
    finished.result()
}

/// Those with `words` in them. The machine that runs the test may have problems of its own.
fn problems<'a>(report: &'a Value, words: &str) -> Vec<&'a str> {
    let problems = report["problems"].as_array().unwrap().iter().map(|problem| problem.as_str().unwrap());
    problems.filter(|problem| problem.contains(words)).collect()
}

#[test]
fn doctor_describes_the_machine_and_makes_nothing() {
    let home = Home::new();
    let report = doctor(&home, &[]);
    let (cpu, memory) = (&report["cpu"], &report["memory"]);
    assert_eq!(cpu["logical_cores"], std::thread::available_parallelism().unwrap().get());
    let has = |feature: &str| cpu["features"].as_array().unwrap().contains(&feature.into());
    let needs = [
        ("avx512", &["avx512f", "avx512vnni"][..]),
        ("avx512bw", &["avx512f"]),
        ("avx-vnni", &["avx2", "avxvnni"]),
        ("avx2", &["avx2", "fma", "f16c"]),
        ("neon", &["dotprod"]),
    ];
    let fastest = needs.into_iter().find(|(_, features)| features.iter().all(|feature| has(feature)));
    assert_eq!(cpu["kernels"], fastest.map_or("portable", |(name, _)| name));
    let bytes = |name: &str| memory[name].as_u64().unwrap();
    assert!(
        bytes("available_bytes") <= bytes("total_bytes") && bytes("resident_bytes") <= bytes("peak_resident_bytes")
    );
    assert!(memory["bandwidth_gb_s"].as_f64().unwrap() > 0.0);
    assert_eq!(report["gpus"].as_array().unwrap().is_empty(), report["gpu_note"].is_string());
    let models = &report["folders"][1];
    assert_eq!(models["path"], home.path("sconce/models").to_str().unwrap());
    assert_eq!((&models["exists"], &models["writable"]), (&false.into(), &true.into()));
    assert_eq!(problems(&report, home.path("sconce").to_str().unwrap()), [""; 0]);
    assert_eq!(std::fs::read_dir(home.path("sconce")).unwrap().count(), 1);
}

#[test]
fn a_broken_config_is_a_problem_and_stops_nothing() {
    let home = Home::new();
    home.write("sconce/config.toml", "[engine]\nthreads = \"many\"\n");
    let report = doctor(&home, &[]);
    assert_eq!(problems(&report, "config.toml, line 2").len(), 1);
    assert!(report["memory"]["bandwidth_gb_s"].is_number());
}

#[test]
fn mistakes_in_the_config_and_theme_and_too_many_threads_are_problems() {
    let home = Home::new();
    home.write("sconce/config.toml", "theme = \"mine\"\nmuose = true\n[engine]\nthreads = 1024\n");
    home.write("sconce/themes/mine.toml", "[styles]\naccent = \"plaid\"\n");
    let report = doctor(&home, &[]);
    for words in ["muose", "plaid", "1024 threads"] {
        assert_eq!(problems(&report, words).len(), 1, "{words}: {report}");
    }
    assert_eq!(problems(&doctor(&home, &["--threads", "1"]), "threads share"), [""; 0]);
}

#[test]
fn one_obstacle_to_many_folders_is_one_problem() {
    let mut home = Home::new();
    home.write("file", "");
    home.set("SCONCE_HOME", &format!("{}/sconce", home.path("file").display()));
    let report = doctor(&home, &[]);
    let writable: Vec<_> = report["folders"].as_array().unwrap().iter().map(|folder| &folder["writable"]).collect();
    assert_eq!(writable, [false, false, false, false, false, false, true, false]);
    let found = problems(&report, "cannot be written to");
    assert_eq!(found.len(), 1);
    assert_has(found[0], &[home.path("file").to_str().unwrap(), "not a directory", "SCONCE_HOME"]);
}

#[test]
fn the_option_that_measures_bandwidth_is_hidden() {
    assert!(!Home::new().run(&["doctor", "--help"]).ok().stdout.contains("bandwidth"));
}

#[cfg(target_os = "linux")]
mod gpus {
    use serde_json::json;

    use super::*;
    use crate::nvml::Driver;

    fn home_with(driver: &Driver) -> Home {
        let mut home = Home::new();
        home.set("LD_LIBRARY_PATH", driver.folder().to_str().unwrap());
        home
    }

    #[test]
    fn each_gpu_has_its_values_and_null_for_those_it_does_not_report() {
        let driver = Driver::new();
        let report = doctor(&home_with(driver.set("no-temperature").set("no-processes")), &[]);
        let first = json!({
            "name": "Stand-in RTX 4090", "uuid": "GPU-0", "pci": "00000000:01:00.0", "lost": false,
            "vram_used_bytes": 6u64 << 30, "vram_total_bytes": 24u64 << 30, "vram_ours_bytes": null,
            "busy": 0.75, "temperature_c": null, "power_w": 212.5, "power_limit_w": 450.0, "clock_mhz": 2520,
            "max_clock_mhz": 3105, "memory_clock_mhz": 10501, "peak_bandwidth_gb_s": null, "energy_j": 5000.0, "throttle": null,
        });
        assert_eq!(report["gpus"][0], first);
        assert_eq!(report["gpus"][1]["name"], "Stand-in RTX 3060");
        assert_eq!(problems(&report, "GPU"), [""; 0]);
    }

    #[test]
    fn the_text_is_aligned_and_a_drivers_names_stay_text() {
        let driver = Driver::old();
        let text = home_with(driver.set("odd-name").set("hot").set("no-power")).run(&["doctor"]).ok().stdout;
        let rows = [
            "GPU 0\n  name         Stand-in RTX 4090␛[2J␊\n",
            "\n  VRAM         6.0 GiB of 24.0 GiB\n",
            "\n  power        n/a of 450 W\n",
            " GB/s\n",
            "\n  GPU 0 is throttled by heat.",
        ];
        assert_has(&text, &rows);
    }

    #[test]
    fn a_lost_gpu_is_a_problem_and_the_other_is_still_read() {
        let driver = Driver::new();
        let report = doctor(&home_with(driver.set("lost")), &[]);
        assert_eq!((&report["gpus"][0]["lost"], &report["gpus"][1]["temperature_c"]), (&true.into(), &38.into()));
        assert_eq!(problems(&report, "GPU 0 has stopped answering").len(), 1);
    }

    #[test]
    fn a_driver_that_does_not_start_is_one_line() {
        let driver = Driver::new();
        let text = home_with(driver.set("mismatch")).run(&["doctor"]).ok().stdout;
        assert_has(&text, &["\nGPU\n  driver and library versions differ\n\n"]);
    }

    #[test]
    fn a_driver_that_hangs_is_given_up_and_the_rest_is_reported() {
        let driver = Driver::new();
        let report = doctor(&home_with(driver.set("hang")), &[]);
        assert_eq!((&report["gpus"], problems(&report, "driver did not answer").len()), (&json!([]), 1));
        assert!(report["memory"]["total_bytes"].is_number() && report["cpu"]["physical_cores"] != 0);
    }
}

#[test]
fn a_variable_chooses_other_kernels_and_a_wrong_name_is_a_problem() {
    let mut home = Home::new();
    home.set("SCONCE_KERNELS", "portable");
    assert_eq!(home.ask(&["-m", LLAMA, "--device", "cpu"]).result()["device"], "cpu portable");
    home.set("SCONCE_KERNELS", "mmx");
    assert_has(problems(&doctor(&home, &[]), "SCONCE_KERNELS")[0], &["\"mmx\"", "ignored", "portable"]);
    assert_has(&home.ask(&["-m", LLAMA, "--device", "cpu"]).ok().stderr, &["SCONCE_KERNELS"]);
}
