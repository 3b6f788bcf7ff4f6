//! Seeded, mixed actions that do not wait for one another, with the process's memory capped.
#![cfg(target_os = "linux")]

use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::home::{Home, SCONCE, fixture};
use crate::terminal::{EDIT, ESC, NEW_CHAT, RETRY, Terminal};

const ACTIONS_A_ROUND: usize = 250;
/// Of `ulimit -d`, which counts all that is reserved, stacks included.
const CAP_KIB: u64 = 1 << 20;
const MOST_GROWTH_KIB: u64 = 8 << 10;
const CONFIG: &str = "[engine]\nthreads = 1\ncontext = 256\nkv_budget_mb = 1\nmemory_budget_mb = 6\nkv_disk_mb = 4\n\
                      [routing]\nencoder = 'model'\n[sampling]\nmax_tokens = 60\n";

/// Line by line, since a stop gives back all the messages that waited.
fn cleared(terminal: &mut Terminal) -> &mut Terminal {
    terminal.paste("x").write(&"\x0b\x15\x7f".repeat(12))
}

fn act(terminal: &mut Terminal, rng: &mut ChaCha8Rng) {
    let model = |rng: &mut ChaCha8Rng| {
        fixture(["llama", "llama", "llama.gguf", "llama-wide", "qwen3.5", "gemma3"].choose(rng).unwrap())
    };
    let adapter = |rng: &mut ChaCha8Rng| {
        fixture(&format!("../adapters/llama-{}", ["all", "qv", "dora", "all:0.5"].choose(rng).unwrap()))
    };
    let mut command = |text: String| _ = cleared(terminal).send(&text);
    match rng.random_range(0..100) {
        0..30 => command(format!("Lamp {} {}", rng.random::<u8>(), "was lit. ".repeat(rng.random_range(0..12)))),
        30..38 => command(format!("/adapter {}", adapter(rng))),
        38..41 => command("/adapter none".into()),
        41..49 => command(format!("/model {}", model(rng))),
        49..52 => command("/unload".into()),
        52..55 => command(format!("/compare base {}", adapter(rng))),
        55..56 => command("/clear-cache".into()),
        56..59 => _ = terminal.write(EDIT).send(" again"),
        59..69 => _ = terminal.resize(rng.random_range(1..200), rng.random_range(1..60)),
        69..82 => _ = terminal.write(ESC),
        82..90 => _ = terminal.write(RETRY),
        // The branches to either side, a pin, continuing, the dashboard and a new chat.
        _ => {
            _ = terminal.write(["\x1b[1;2D", "\x1b[1;2C", "\x1bm", "\x1bc", "\x1bOQ", NEW_CHAT].choose(rng).unwrap());
        }
    }
    terminal.idle(Duration::from_millis(if rng.random_ratio(1, 8) { 25 } else { rng.random_range(0..5) }));
}

/// Shows that the chat still answers and holds no page, and returns its memory.
fn examine(terminal: &mut Terminal, round: usize) -> u64 {
    // A stop gives its message back only when it ends. A new mark each time shows that the frame is not an old one.
    let mut tries = 0;
    terminal.resize(120, 32).wait_until("an idle chat", |terminal| {
        tries += 1;
        let mark = format!("/zzz{tries}");
        cleared(terminal.write(ESC)).paste(&mark).idle(Duration::from_millis(40));
        let is_busy = ["Esc ", "Stopping"].iter().any(|words| terminal.text().contains(words));
        terminal.has_whole_frame() && terminal.draft() == mark && !is_busy
    });
    cleared(terminal).wait_for("Write a message");
    let probe = format!("Probe {round}.");
    // In a chat that is empty, the key for a new one goes back to the last.
    terminal.wait_until("an empty chat", |terminal| {
        terminal.write(NEW_CHAT).idle(Duration::from_millis(100));
        !terminal.text().lines().next().unwrap().contains("Lamp") && !terminal.text().contains("Back in the last chat")
    });
    terminal.send("/adapter none").send(&format!("/model {}", fixture("llama"))).send(&probe);
    terminal.wait_for(&probe).wait_for_answers(1);
    // With a command in the input nothing is read ahead, so no sequence stays open.
    terminal.paste("/zzz").write(RETRY).wait_for("‹ 2/2 ›").wait_for_answers(1).write("\x1bOQ\t\t\t");
    terminal.wait_for("in use 0 ").wait_for("shared 0 ").write(ESC).write(ESC);
    cleared(terminal).write(NEW_CHAT).wait_for("is ready").resident_kib()
}

fn soak(seed: u64, rounds: usize) -> Vec<u64> {
    let (home, mut rng) = (Home::new(), ChaCha8Rng::seed_from_u64(seed));
    home.write("config.toml", CONFIG);
    let script = format!("ulimit -d {CAP_KIB}; exec \"$0\" -m \"$1\"");
    let mut terminal = Terminal::start(home.command("/bin/sh", &["-c", &script, SCONCE, &fixture("llama")]));
    terminal.wait_for("is ready");
    let round = |round| {
        (0..ACTIONS_A_ROUND).for_each(|_| act(&mut terminal, &mut rng));
        examine(&mut terminal, round)
    };
    let memory = (0..rounds).map(round).collect();
    terminal.quit();
    assert!(!home.path("sconce.log").exists(), "{}", home.read("sconce.log"));
    assert!(terminal.output().matches("prompt tokens cached").count() > 10 * rounds && home.chats().len() >= rounds);
    memory
}

#[test]
fn five_hundred_mixed_actions_bring_no_panic_no_hang_and_no_leaked_page() {
    soak(1, 2);
}

#[test]
#[ignore = "takes minutes"]
fn ten_thousand_leave_the_memory_flat() {
    let memory = soak(2, 40);
    println!("KiB after each {ACTIONS_A_ROUND} actions: {memory:?}");
    let most = |rounds: &[u64]| *rounds.iter().max().unwrap();
    assert!(most(&memory[30..]) < most(&memory[..10]) + MOST_GROWTH_KIB);
}
