use std::path::{Path, PathBuf};

use super::*;
use crate::engine::protocol::{Device, LoadOptions, Quantize, Sampling};

fn read(text: &str) -> Loaded {
    reading::lay_over(Settings::defaults().unwrap(), text, Path::new("/conf/c.toml"))
}

#[track_caller]
fn clean(text: &str) -> Settings {
    let Loaded { settings, mistakes, warnings } = read(text);
    assert_eq!([mistakes, warnings].concat(), [""; 0], "{text}");
    settings
}

fn load(bytes: impl AsRef<[u8]>) -> Loaded {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Settings::load(file.path()).unwrap()
}

#[test]
fn the_built_in_file_supplies_the_defaults_and_has_no_unknown_key() {
    let settings = Settings::defaults().unwrap();
    let Sampling { temperature, top_k, top_p, min_p, repeat_penalty } = settings.sampling;
    assert_eq!([temperature, top_p, min_p, repeat_penalty], [0.7, 0.95, 0.05, 1.0].map(Some));
    assert_eq!((top_k, settings.mouse, settings.threads, settings.max_tokens), (Some(40), true, None, None));
    assert!(settings.save_chats && settings.keys.is_empty());
    assert_eq!(settings.presets.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["precise", "balanced", "creative"]);
}

#[test]
fn the_file_of_the_first_start_changes_nothing_and_its_examples_work() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.toml");
    first_start::write_config(&path).unwrap();
    let text = std::fs::read_to_string(path).unwrap();
    assert_eq!(clean(&text), Settings::defaults().unwrap());

    let is_code = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let code: Vec<_> = text.lines().map(|line| line.trim_start_matches("# ")).filter(is_code).collect();
    let settings = clean(&code.join("\n"));
    assert_eq!(settings.keys[0].action, "find");
    assert_eq!(settings.models.tuning(Path::new("Qwen3-4B")).thinking, Some(false));
}

#[test]
fn no_break_spaces_are_spaces_except_in_quotes() {
    let settings = clean("\u{a0}system\u{a0}=\u{a0}'a\u{a0}b'\u{a0}\nmouse =\u{a0}False\n\u{a0}[engine]\u{a0}");
    assert_eq!((settings.system.as_str(), settings.mouse), ("a\u{a0}b", false));
}

#[test]
fn a_gpu_is_chosen_by_its_number_with_or_without_quotes() {
    let Settings { device, gpu_layers, vram_budget_bytes, .. } =
        clean("[engine]\ndevice = CUDA:1\ngpu_layers = 0\nvram_budget_mb = 512");
    assert_eq!((device, gpu_layers, vram_budget_bytes), (Device::Cuda(Some(1)), Some(0), Some(512 << 20)));
}

#[test]
fn other_spellings_of_keys_and_values_mean_the_same() {
    let plain = "mouse = false\n[engine]\ndevice = 'candle-cpu'\nthreads = 3\nkv_budget_mb = 1024\nquantize = 'q4'";
    let typed = "Mouse = False # no\r\n[ENGINE]\r\ndevice = Candle_CPU\r\nthreads = '3'\r\nKV-budget-MB = 1_024.0\r\n\
                 context = AUTO\r\nquantize = Q4\r\nread_ahead = On";
    let [plain, typed] = [plain, typed].map(clean);
    assert_eq!(plain, typed);
    assert_eq!((typed.mouse, typed.device, typed.kv_budget_bytes), (false, Device::CandleCpu, Some(1 << 30)));
}

#[test]
fn every_kind_of_mistake_is_named_with_its_line_and_costs_nothing_else() {
    for (fault, message) in [
        ("theme = \"open", "line 2: "),
        ("theme 'dark'", "line 2: "),
        ("system = \"C:\\dir\"", "backslashes in single quotes"),
        ("system = \"C:\\Users\"", "backslashes in single quotes"),
        ("system = '''\nnever closed,\nand so on", "line 2: "),
        ("theme = 3", "line 2: theme must be text in quotes, not 3."),
        ("mouse = true", "line 2: mouse is already set on line 1."),
        ("version = 0", "line 2: version must be 1, not 0."),
        ("engine.read_ahead = 'flase'", "not \"flase\". Did you mean false?"),
        ("[engine]\ndevice = 'cdua'", "Did you mean cuda?"),
        ("[engine]\nquantize = 'non'", "Did you mean none?"),
        ("[engine]\nspeculate = 'of'", "not \"of\". Did you mean off?"),
        ("[engine]\ncontext = 'atuo'", "Did you mean auto?"),
        ("[sampling]\ntop_p = 2", "line 3: top_p must be from 0 to 1"),
        ("[sampling", "line 2: a section's header is written [sampling]."),
        ("[models.qwen*]\ntop_k = 1", "line 2: this section's header cannot be read"),
        ("[keys]\nfind = 3", "line 3: keys.find must be a list of texts"),
        ("[keys]\nfind = ['a',\n  'b',", "line 3: "),
        ("[models.'a.b']\nseed = -1", "line 3: models.\"a.b\".seed must be a whole number"),
        ("[models.a]\npreset = 'Percise'", "line 3: there is no preset \"Percise\". Did you mean precise?"),
        ("[models.a]\ntemplate = 1", "line 3: models.a.template must be text"),
    ] {
        let Loaded { settings, mistakes, warnings } = read(&format!("mouse = false\n{fault}\n[engine]\nthreads = 3"));
        let [only] = mistakes.as_slice() else { panic!("{fault}: {mistakes:?}") };
        assert!(only.starts_with("/conf/c.toml, line") && only.contains(message) && warnings.is_empty(), "{only}");
        assert_eq!(settings.models.tuning(Path::new("qwen")), Tuning::default());
        let rest = Settings { models: PerModel::default(), ..settings };
        assert_eq!(rest, clean("mouse = false\n[engine]\nthreads = 3"), "{fault}");
    }
}

#[test]
fn all_mistakes_are_reported_at_once_in_the_order_of_their_lines() {
    let Loaded { settings, mistakes, .. } =
        read("[models.a]\ntop_k = x y\nseed = 'a'\n[sampling]\ntop_p = 7\nmin_p = 0.5\ntop_k = \"\ntemperature = -1");
    let lines: Vec<_> = mistakes.iter().map(|mistake| mistake.split([' ', ':']).nth(2).unwrap()).collect();
    assert_eq!(lines, ["2", "3", "5", "7", "8"]);
    assert_eq!(settings.sampling, Sampling { min_p: Some(0.5), ..Settings::defaults().unwrap().sampling });
}

#[test]
fn an_unknown_name_is_a_warning_with_the_nearest_one_and_its_place() {
    for (text, message) in [
        ("muose = true", "line 1: unknown setting muose is ignored. Did you mean mouse?"),
        ("temprature = 1", "Did you mean temperature? It belongs under [sampling]."),
        ("[engine]\ntheme = 'a'", "unknown setting engine.theme is ignored. It belongs above the first section."),
        ("[engine]\nturbo = 1", "line 2: unknown setting engine.turbo is ignored."),
        ("[sampling]\nseed = 1", "It belongs under [presets.NAME] or [models.\"NAME\"]."),
        ("\n[engien]\nthreads = 1\ncontext = 1", "line 2: unknown section [engien] is ignored. Did you mean engine?"),
        ("[preset.mine]\ntop_k = 1", "unknown section [preset.mine] is ignored. Did you mean presets?"),
        ("[xyzzy]", "The sections are engine, sampling, routing, keys, presets, models, servers."),
        ("[presets]\ntop_k = 1", "go under [presets.NAME]."),
        ("[presets.a]\nthink = true", "Did you mean thinking?"),
        ("[presets.a]\ncontext = 1", "It belongs under [engine]."),
        ("[models.a]\ntempalte = 'a'", "Did you mean template?"),
    ] {
        let Loaded { mistakes, warnings, .. } = read(text);
        assert!(mistakes.is_empty() && warnings.len() == 1 && warnings[0].ends_with(message), "{text}: {warnings:?}");
    }
}

#[test]
fn a_newer_or_unreadable_file_is_one_mistake_and_leaves_the_defaults() {
    for (bytes, message) in
        [(&b"mouse = false\nversion = 2\n?"[..], "newer sconce"), (b"mouse = false # \xe9", "UTF-8")]
    {
        let Loaded { settings, mistakes, .. } = load(bytes);
        assert!(mistakes.len() == 1 && mistakes[0].contains(message), "{mistakes:?}");
        assert_eq!(settings, Settings::defaults().unwrap());
    }
    assert_eq!(Settings::load(tempfile::tempdir().unwrap().path()).unwrap().mistakes.len(), 1);
}

#[test]
fn no_mistake_saves_the_chats_of_someone_who_meant_to_turn_that_off() {
    for text in [
        &b"save_chats = false"[..],
        b"save_chats = flase",
        b"save_chats = 0",
        b"Save Chats: \"never",
        b"save_chat = false",
        b"[sampling]\r\nsave_chats = false",
        b"save_chats = true\nsave_chats = false",
        b"version = 2\nsave_chats = false",
        b"# caf\xe9\nsave_chats = false",
    ] {
        let Loaded { settings, mistakes, warnings } = load(text);
        assert!(!settings.save_chats, "{}", text.escape_ascii());
        assert!(mistakes.is_empty() || warnings.concat().contains("no chat is saved"));
    }
    for text in ["# save_chats = false\n?", "save_chats = ture", "save_chats = on\n?", "system = '''\nsave chats no'''"]
    {
        assert!(load(text).settings.save_chats, "{text}");
    }
}

#[test]
fn keys_are_collected_with_their_places() {
    let keys = clean("[Keys]\nFind-Next = ctrl+N\nquit = [\n'ctrl+q', ' f10 ']\ncopy = ''\nhelp = []").keys;
    let shown: Vec<_> = keys.iter().map(|key| format!("{} {:?} {}", key.action, key.keys, key.place)).collect();
    let expected = [
        r#"find_next ["ctrl+N"] /conf/c.toml, line 2"#,
        r#"quit ["ctrl+q", "f10"] /conf/c.toml, line 3"#,
        "copy [] /conf/c.toml, line 5",
        "help [] /conf/c.toml, line 6",
    ];
    assert_eq!(shown, expected);
}

#[test]
fn a_users_presets_add_to_the_built_in_ones_or_replace_them_whole() {
    let settings = clean(
        "[presets.Precise]\nseed = 7\nmax_tokens = 'auto'\n[presets.'My-v1.5']\nthinking = off\n\
         [presets.creative]\n[presets.bare]",
    );
    let names: Vec<_> = settings.presets.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["precise", "balanced", "creative", "My-v1.5", "bare"]);
    let precise = Tuning { seed: Some(7), max_tokens: Some(Tuning::UNLIMITED), ..Tuning::default() };
    assert_eq!(settings.preset("PRECISE"), Ok(&precise));
    assert_eq!(settings.preset("my-v1.5").unwrap().thinking, Some(false));
    assert_eq!(settings.preset("creative").unwrap().sampling.temperature, Some(1.1));
}

#[test]
fn of_the_sections_that_match_a_model_the_later_wins_setting_by_setting() {
    let settings = clean(
        "[models.'*']\ntop_k = 1\nseed = 1\ncontext = 64\ngpu_layers = 2\ntemplate = '~/all.jinja'\n\
         [models.Qwen2.5-7B]\nsampling.top_k = 2\npreset = 'Mine'\ncontext = 'auto'\ntemplate = 't/q.jinja'\n\
         [models.'qwen2.5_7b']\nquantize = 'q4'\n\
         [presets.mine]\ntop_k = 3\nsystem = 'Hi'",
    );
    let (qwen, other) = (Path::new("/m/qwen2.5-7b.gguf"), Path::new("/m/other"));
    let Tuning { system, sampling, seed, .. } = settings.models.tuning(qwen);
    assert_eq!((system.as_deref(), sampling.top_k, seed), (Some("Hi"), Some(2), Some(1)));
    assert_eq!(settings.models.tuning(other).sampling.top_k, Some(1));

    let base = LoadOptions {
        path: PathBuf::new(),
        device: Device::Cpu,
        gpu_layers: None,
        vram_budget_bytes: None,
        threads: Some(3),
        context: Some(32),
        quantize: Quantize::Q8,
        kv: Default::default(),
        attending: Default::default(),
        kv_budget_bytes: None,
        memory_budget_bytes: None,
        template: None,
        needs_template: true,
        cache_dir: PathBuf::new(),
    };
    let wanted = |path: &Path, context, template: &str| {
        let template = Some(expand_home(Path::new(template)));
        LoadOptions { path: path.to_owned(), context, template, gpu_layers: Some(2), ..base.clone() }
    };
    assert_eq!(settings.models.load_options(&base, qwen), wanted(qwen, None, "/conf/t/q.jinja"));
    assert_eq!(settings.models.load_options(&base, other), wanted(other, Some(64), "~/all.jinja"));
}
