//! `candle-cpu` stands in for a GPU.

use crate::home::Home;

const F2: &str = "\x1bOQ";
const F7: &str = "\x1b[18~";
const CTRL_P: &str = "\x10";

#[test]
fn a_split_model_is_explained_shown_in_the_picker_and_unloaded() {
    let home = Home::new();
    let mut terminal = home.chat_with(&["--device", "candle-cpu", "--gpu-layers", "2"]);
    terminal.resize(160, 48).wait_for("candle-cpu 2/3 + cpu").wait_for("2 of 3 layers on candle-cpu");
    terminal.wait_for("VRAM candle-cpu").send("hello").wait_for_answers(1);
    terminal.write(CTRL_P).wait_for("2/3 GPU, in use").write(CTRL_P).wait_for("Enter send");
    terminal.send("/unload").wait_for("which NVML cannot confirm").write(CTRL_P).wait_for("2/3 GPU");
}

#[test]
fn a_gpus_layers_are_timed_only_after_the_key() {
    let home = Home::new();
    let mut terminal = home.chat_with(&["--device", "candle-cpu"]);
    terminal.resize(160, 48).write(F2).send("hello").wait_for(" length │").wait_for("split not timed");
    terminal.write(F7).wait_for("timing slows the GPU").send("again").wait_for("slowest ");
}

#[cfg(all(target_os = "linux", not(feature = "cuda")))]
#[test]
fn a_build_without_cuda_says_how_to_use_the_card_that_nvml_sees() {
    let (home, driver) = (Home::new(), crate::nvml::Driver::new());
    let mut command = home.sconce(&["-m", &crate::home::fixture("llama")]);
    command.env("LD_LIBRARY_PATH", driver.folder());
    crate::terminal::Terminal::start(command)
        .resize(200, 40)
        .wait_for("Running on the CPU")
        .wait_for("--features cuda");
}
