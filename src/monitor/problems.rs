//! What is wrong with the machine, in sentences that the dashboard and `doctor` share.

use super::{Gpu, Sample};

pub const HEAT: &str = "heat";
pub const POWER_LIMIT: &str = "its power limit";
pub const POWER_SUPPLY: &str = "its power supply";
pub const HARDWARE: &str = "a hardware safeguard";

/// Each with its next step, the most serious first. `threads` is the number that the engine was told to use.
pub fn problems(sample: &Sample, threads: Option<usize>) -> Vec<String> {
    let gpus = sample.gpus.found();
    let label = |index| if gpus.len() == 1 { "The GPU".to_owned() } else { format!("GPU {index}") };
    let lost = gpus.iter().enumerate().filter(|(_, gpu)| gpu.lost).map(|(index, _)| {
        format!("{} has stopped answering. Check its power and cooling, then restart the machine.", label(index))
    });
    let swapping = sample.swapping.then(|| {
        "The machine is swapping. Close other programs, or use a smaller model or a shorter context.".to_owned()
    });
    let cores = sample.cpu.physical_cores;
    let crowded = threads.filter(|&threads| cores > 0 && threads > cores).map(|threads| {
        let plural = if cores == 1 { "" } else { "s" };
        format!("{threads} threads share {cores} core{plural} and wait for each other. Use --threads {cores}.")
    });
    let throttled = gpus.iter().enumerate().filter_map(|(index, gpu)| throttled(&label(index), gpu));
    lost.chain(swapping).chain(crowded).chain(throttled).collect()
}

/// How to get a build that uses the machine's GPU, if this one uses none.
pub fn gpu_build_advice(sample: &Sample) -> Option<String> {
    let has_nvidia = !sample.gpus.found().is_empty();
    let feature = if cfg!(target_os = "macos") { Some("metal") } else { has_nvidia.then_some("cuda") };
    let feature = feature.filter(|_| crate::engine::GPU_FEATURES.is_empty())?;
    Some(format!("To use the GPU, build with `cargo install --path . --features {feature}`; see docs/gpu.md."))
}

fn throttled(label: &str, gpu: &Gpu) -> Option<String> {
    let cause = gpu.throttle?;
    let step = match cause {
        HEAT => "Check its fans and airflow.",
        POWER_LIMIT => "`nvidia-smi -pl` can raise it.",
        POWER_SUPPLY => "Check its power cables.",
        _ => "Check its cooling and power cables.",
    };
    Some(format!("{label} is throttled by {cause}. {step}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::monitor::{Cpu, Gpus};

    fn with_cores(physical_cores: usize) -> Sample {
        Sample { cpu: Cpu { physical_cores, ..Cpu::default() }.into(), ..Sample::default() }
    }

    #[test]
    fn swap_in_use_a_thread_a_core_and_an_unread_processor_are_no_problem() {
        let sample = Sample { swap_bytes: Some((7, 8)), gpus: Gpus::Found(vec![Gpu::default()]), ..with_cores(4) };
        assert_eq!(problems(&sample, Some(4)), [""; 0]);
        assert_eq!(problems(&sample, None), [""; 0]);
        assert_eq!(problems(&Sample::default(), Some(4)), [""; 0]);
    }

    #[test]
    fn problems_come_with_a_next_step_and_the_most_serious_first() {
        let gpus = vec![Gpu { throttle: Some(HEAT), ..Gpu::default() }, Gpu { lost: true, ..Gpu::default() }];
        let sample = Sample { swapping: true, gpus: Gpus::Found(gpus), ..with_cores(1) };
        let expected = [
            "GPU 1 has stopped answering. Check its power and cooling, then restart the machine.",
            "The machine is swapping. Close other programs, or use a smaller model or a shorter context.",
            "8 threads share 1 core and wait for each other. Use --threads 1.",
            "GPU 0 is throttled by heat. Check its fans and airflow.",
        ];
        assert_eq!(problems(&sample, Some(8)), expected);
    }
}
