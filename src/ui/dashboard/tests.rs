use std::time::Duration;

use crate::app::testing::{Chat, machine};
use crate::engine::protocol::Event::{Cache, Pages};
use crate::engine::protocol::{CacheUsage, Page, PageMap, PageState};
use crate::monitor::{Gpu, Gpus, Sample};
use crate::theme::Theme;

const SIZES: [(u16, u16); 3] = [(80, 24), (120, 36), (200, 60)];

#[test]
fn the_dashboard_fills_each_size_with_and_without_gpus() {
    for (name, gpus) in [("no_gpu", 0), ("two_gpus", 2)] {
        let mut chat = Chat::measured(gpus);
        chat.press("F2");
        for (columns, rows) in SIZES {
            insta::assert_snapshot!(format!("{name}_{columns}x{rows}"), chat.resize(columns, rows).screen());
        }
    }
}

#[test]
fn before_any_measurement_no_figure_is_made_up() {
    insta::assert_snapshot!("empty", Chat::offering().press("F2").resize(120, 36).screen());
}

#[test]
fn each_panel_can_have_all_the_room() {
    let mut chat = Chat::measured(2);
    chat.press("F2");
    for panel in ["speed", "why", "cache", "cpu", "memory", "answers", "gpu"] {
        insta::assert_snapshot!(format!("zoom_{panel}"), chat.press("Tab").screen());
    }
}

#[test]
fn every_panel_is_drawn_at_any_size() {
    let mut chat = Chat::measured(3);
    chat.sample(Sample { cores: vec![0.5; 24], swapping: true, ..machine(3) }).press("F2");
    for _ in 0..8 {
        for columns in (1..14).chain([19, 33, 48, 69, 70, 101]) {
            for rows in (1..16).chain([18, 21, 23, 33]) {
                crate::ui::draw(chat.resize(columns, rows), &Theme::default());
            }
        }
        chat.press("Tab");
    }
}

#[test]
fn every_core_has_a_place_from_2_to_256() {
    let mut chat = Chat::measured(0);
    chat.press("F2");
    for cores in [2, 3, 12, 64, 256] {
        chat.sample(Sample { cores: vec![0.45; cores], ..machine(0) });
        for (columns, rows) in SIZES {
            chat.resize(columns, rows).shows("45%");
        }
        let screen = chat.press("Tab").press("Tab").press("Tab").press("Tab").screen();
        assert_eq!(screen.matches("45%").count(), 1 + cores, "{screen}");
        chat.press("Esc");
    }
}

#[test]
fn one_page_in_use_shows_among_far_more_pages_than_cells() {
    let mut pages = vec![Page { state: PageState::Kept, owner: Some(0) }; 50_000];
    pages[20_001].state = PageState::Shared;
    let map = PageMap { pages, budget_pages: 100_000, owners: vec!["a\x1b[2J".into()], ..PageMap::default() };
    let mut chat = Chat::ready();
    chat.engine(Pages(map)).engine(Cache(CacheUsage::default())).press("F2").resize(120, 36);
    chat.shows("□◆□").shows("·····").shows("a␛[2J 50,000");
}

#[test]
fn a_gpu_that_reports_nothing_or_is_lost_says_so() {
    let gpus = vec![Gpu::default(), Gpu { name: Some("Tesla T4".into()), lost: true, ..Gpu::default() }];
    let mut chat = Chat::ready();
    chat.now += Duration::from_secs(1);
    chat.sample(Sample { gpus: Gpus::Found(gpus), ..machine(0) }).press("F2").press("Shift+Tab");
    chat.shows("ours n/a").shows("energy n/a").shows("Tesla T4").shows("lost").shows("GPU 1 has stopped answering");
}
