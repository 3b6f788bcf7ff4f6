//! Which device a model gets, and what is said of it.

use serde_json::{Value, json};

use crate::home::{Finished, LLAMA, assert_has};
use crate::machine::{GIB, MIB, Machine};

fn ask(machine: &Machine, args: &[&str]) -> Finished {
    machine.run(
        &[&["run", "--json", "--raw", "--temperature", "0", "--max-tokens", "3", "-m", LLAMA, "Hello"], args].concat(),
    )
}

#[track_caller]
fn assert_runs_on(machine: &Machine, args: &[&str], device: &str, why: &[&str]) -> Value {
    let finished = ask(machine, args).ok();
    assert_has(&finished.stderr, why);
    let done = finished.result();
    assert_eq!(done["device"].as_str().unwrap().split(' ').next(), Some(device));
    done
}

/// The largest is not the one with the most room.
fn three_gpus() -> Machine {
    let [small, roomy, busy] = [4, 12, 24].map(|size| size * GIB);
    Machine::new(&format!("name=Small,vram={small};name=Roomy,vram={roomy};name=Busy,vram={busy},taken={}", 20 * GIB))
}

#[test]
fn auto_takes_the_gpu_with_the_most_room_and_keeps_bf16() {
    let machine = three_gpus();
    let done = assert_runs_on(&machine, &[], "cuda:1", &["Roomy"]);
    assert_eq!(json!([done["format"], done["gpu_layers"], done["layers"]]), json!(["BF16", 3, 3]));
    assert!(machine.calls().iter().all(|call| call.gpu == 1 || call.amount == 0));
}

#[test]
fn a_number_chooses_that_gpu_and_touches_no_other() {
    let machine = three_gpus();
    assert_runs_on(&machine, &["--device", "cuda:2", "--quantize", "q8"], "cuda:2", &["Busy"]);
    assert!(machine.calls().iter().all(|call| call.gpu == 2));
}

#[test]
fn a_number_that_no_gpu_has_is_an_error_that_lists_those_there_are() {
    ask(&three_gpus(), &["--device", "cuda:7"]).fails(1, &["cuda:7", "cuda:0 to cuda:2", "--device cpu"]);
}

#[test]
fn auto_passes_over_a_gpu_that_computes_wrongly_and_says_so() {
    let machine = Machine::new(&format!("name=Sound,vram={};name=Broken,vram={},fault=wrong-sums", 4 * GIB, 24 * GIB));
    assert_runs_on(&machine, &[], "cuda:0", &["Sound"]);
    assert_has(&ask(&machine, &[]).stderr, &["cuda:1 does not work"]);
}

#[test]
fn a_gpu_that_does_not_work_leaves_auto_the_cpu_and_is_an_error_by_name() {
    for (fault, cause) in [("wrong-sums", "trial model"), ("old-driver", "reports CUDA_ERROR_UNSUPPORTED_PTX_VERSION")]
    {
        let machine = Machine::new(&format!("fault={fault}"));
        assert_runs_on(&machine, &[], "cpu", &["cuda:0 does not work", cause, "update the driver"]);
        assert_has(&machine.run(&["doctor", "--json"]).result()["problems"].to_string(), &[cause]);
        ask(&machine, &["--device", "cuda"]).fails(1, &[cause, "--device cpu"]);
    }
}

#[test]
fn without_a_driver_or_a_gpu_auto_takes_the_cpu_and_cuda_says_what_to_do() {
    let mut no_driver = Machine::new("");
    no_driver.home.set("STAND_IN_NO_DRIVER", "1");
    for (machine, cause) in [(no_driver, "driver did not start"), (Machine::new(""), "no NVIDIA GPU")] {
        assert_runs_on(&machine, &[], "cpu", &[cause]);
        ask(&machine, &["--device", "cuda"]).fails(1, &[cause, "nvidia-smi"]);
    }
}

#[test]
fn a_gpu_that_another_program_fills_leaves_auto_the_cpu() {
    for (free, why) in [(0, "no VRAM free"), (100_000, "no VRAM free"), (100 * MIB, "room for only 0 B")] {
        assert_runs_on(&Machine::new(&format!("vram={GIB},taken={}", GIB - free)), &[], "cpu", &[why]);
    }
}

#[test]
fn asking_for_the_cpu_leaves_the_gpu_alone() {
    let machine = three_gpus();
    assert_runs_on(&machine, &["--device", "cpu"], "cpu", &[]);
    assert!(machine.calls().is_empty());
}

#[test]
fn doctor_names_the_chosen_gpu_by_cudas_number_though_nvml_lists_it_elsewhere() {
    let machine = Machine::new(&format!("name=Roomy,vram={};name=Small,vram={}", 12 * GIB, 4 * GIB));
    let report = machine.run(&["doctor", "--json"]).result();
    let (device, listed) = (&report["device"], &report["gpus"][1]);
    assert_eq!(json!([device["chosen"], device["name"], listed["name"]]), json!(["cuda:0", "Roomy", "Roomy"]));
    assert!(device["uuid"].is_string() && device["uuid"] == listed["uuid"], "{report}");
    assert!((11 * GIB..12 * GIB).contains(&device["room_bytes"].as_u64().unwrap()), "{device}");
}
