//! The chat beside an NVIDIA driver that misbehaves.
#![cfg(target_os = "linux")]

use crate::home::{Home, fixture};
use crate::nvml::Driver;
use crate::terminal::Terminal;

#[test]
fn a_driver_that_hangs_holds_up_neither_an_answer_nor_quitting() {
    let (home, driver) = (Home::new(), Driver::new());
    let mut command = home.sconce(&["-m", &fixture("llama")]);
    command.env("LD_LIBRARY_PATH", driver.folder());
    let mut terminal = Terminal::start(command);
    terminal.resize(140, 40).wait_for("is ready").wait_for("6.0 GiB / 24.0 GiB");
    driver.set("hang");
    terminal.wait_until("the old reading is withdrawn", |terminal| !terminal.text().contains("6.0 GiB / 24.0 GiB"));
    assert!(terminal.send("hello").wait_for_answers(1).write("\x04").wait_for_exit().success());
    assert!(terminal.is_restored());
}
