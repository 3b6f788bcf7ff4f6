//! A chat with a minute of measurements behind it.

use std::time::Duration;

use super::{Chat, SMOL, answer, model};
use crate::app::Event;
use crate::engine::protocol::Event::{self as Engine, Cache, Done, Pages, Prefilled};
use crate::engine::protocol::*;
use crate::monitor::{Cpu, Gpu, Gpus, Sample};

pub fn machine(gpus: usize) -> Sample {
    let gpu = |index: usize| Gpu {
        name: Some("NVIDIA GeForce RTX 4090".into()),
        uuid: Some(format!("GPU-{index}")),
        peak_bandwidth_gb_s: Some(1008.0),
        vram_used_bytes: Some((6 + 9 * index as u64) << 30),
        vram_total_bytes: Some(24 << 30),
        vram_ours_bytes: (index == 0).then_some(512 << 20),
        busy: Some(0.8 / (1 + index) as f32),
        temperature_c: Some(64),
        power_w: Some(212.0),
        power_limit_w: Some(450.0),
        clock_mhz: Some(2520),
        max_clock_mhz: Some(3105),
        memory_clock_mhz: Some(10501),
        ..Gpu::default()
    };
    Sample {
        resident_bytes: Some(452 << 20),
        peak_resident_bytes: Some(498 << 20),
        total_bytes: Some(16 << 30),
        available_bytes: Some(11 << 30),
        cores: vec![0.9, 1.0, 0.3, 0.1],
        own_cpu: Some(0.0),
        cpu: Cpu { name: Some("AMD Ryzen 3 3200G".into()), physical_cores: 4, ..Cpu::default() }.into(),
        gpus: if gpus == 0 {
            Gpus::Absent("no NVIDIA driver found".into())
        } else {
            Gpus::Found((0..gpus).map(gpu).collect())
        },
        ..Sample::default()
    }
}

pub fn pages() -> PageMap {
    use PageState::*;
    let runs = [(Kept, 0, 55), (Shared, 1, 30), (InUse, 1, 8)].into_iter();
    PageMap {
        pages: runs.flat_map(|(state, owner, count)| vec![Page { state, owner: Some(owner) }; count]).collect(),
        budget_pages: 512,
        page_tokens: 32,
        page_bytes: 1280 << 10,
        page_vram_bytes: 0,
        owners: vec![String::new(), "sql".into()],
        prompt_tokens: 663,
        cached_tokens: 636,
        evicted_pages: 3,
        ..PageMap::default()
    }
}

impl Chat {
    /// Two answers are done, the second by `sql`, and a third is streaming.
    pub fn measured(gpus: usize) -> Self {
        let (mut chat, mut half_seconds) = (Self::stocked(), 0);
        let resident = Resident {
            path: SMOL.into(),
            name: model().name,
            bytes: 378 << 20,
            weight_bytes: 369 << 20,
            adapter_bytes: 4 << 20,
            scratch: Some(Scratch { bytes: 5 << 20, buffers: 12, passes: 1204, regrown: 0 }),
            ..Resident::default()
        };
        let usage =
            CacheUsage { active_tokens: 1204, held_tokens: 2964, budget_tokens: 16384, committed_bytes: 47 << 20 };
        chat.engine(Engine::Resident(vec![resident])).engine(Pages(pages())).engine(Cache(usage));
        chat.event(Event::Bandwidth(Ok(28.0)));
        let mut sample = |chat: &mut Self, load: f32| {
            half_seconds += 1;
            let mut sample = machine(gpus);
            sample.cores.iter_mut().for_each(|core| *core *= load);
            if let Gpus::Found(gpus) = &mut sample.gpus {
                gpus[0].energy_j = Some(f64::from(half_seconds) * 106.0);
            }
            chat.sample(sample);
        };
        for turn in 0..3 {
            for _ in 0..10 {
                chat.now += Duration::from_millis(500);
                sample(&mut chat, 0.1);
            }
            let done = answer("Done.", StopReason::End);
            let prefill = Prefill { cached_tokens: [0, 212, 100][turn], ..done.prefill };
            chat.send("Total sales per month?").engine(Prefilled(prefill));
            for step in 0..24 {
                chat.decode(15 + step % 5 + turn as u64, 30);
                chat.engine(Engine::Profile(Profile {
                    drafts: Drafts { drafted: 10, accepted: 6 },
                    ..Profile::default()
                }));
                sample(&mut chat, 1.0);
            }
            if turn < 2 {
                chat.engine(Done(Answer { prefill, drafts: Drafts { drafted: 20, accepted: 12 }, ..done }));
            }
            if turn == 0 {
                chat.adapter(&["sql"]).settle();
            }
        }
        chat
    }

    pub fn sample(&mut self, sample: Sample) -> &mut Self {
        self.event(Event::Sample(sample, self.now))
    }

    /// Lets `steps` steps of `gap_ms` each go by.
    pub fn decode(&mut self, gap_ms: u64, steps: u32) -> &mut Self {
        let gap = Duration::from_millis(gap_ms);
        let part = |permille: u32| gap * steps * permille / 1000;
        let bytes = |mib: u64| (mib << 20) * u64::from(steps);
        for step in 0..steps {
            self.token(if step == 0 { "month, " } else { "" }, gap_ms);
        }
        self.engine(Engine::Profile(Profile {
            gaps: vec![gap; steps as usize],
            split: Split {
                attention: part(240),
                feed_forward: part(580),
                adapter: part(40),
                head: part(120),
                sampling: part(10),
                drafting: part(1),
            },
            layers: (0..32).map(|layer| part(24 + layer * 5 % 7)).collect(),
            read: Traffic { weight_bytes: bytes(366), adapter_bytes: bytes(4), kv_bytes: bytes(9), draft_bytes: 0 },
            ..Profile::default()
        }))
    }
}
